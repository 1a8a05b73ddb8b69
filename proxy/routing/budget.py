"""What calls cost, and the cap on it."""

from dataclasses import dataclass

from proxy.calls import Reply, Request
from proxy.endpoint import Endpoint
from proxy.errors import CapReached

# For a server that reports no usage. It errs on the high side for English and for orders.
_CHARACTERS_A_TOKEN = 2


@dataclass
class Budget:
    """What a run has spent on calls, and the cap on it."""

    cap: float | None = None
    spent: float = 0.0

    @property
    def exhausted(self) -> bool:
        return self.cap is not None and self.spent >= self.cap

    def add(self, cost: float) -> None:
        self.spent += cost

    async def admit(self) -> None:
        """Return once a call may start. Raises CapReached if none may."""
        if self.exhausted:
            raise CapReached


def cost_of(endpoint: Endpoint, request: Request, reply: Reply) -> float:
    read = reply.prompt_tokens or sum(len(message["content"]) for message in request.messages) / _CHARACTERS_A_TOKEN
    written = reply.reply_tokens or len(reply.text + (reply.reasoning or "")) / _CHARACTERS_A_TOKEN
    return endpoint.price_of(read, reply.cached_tokens, written)
