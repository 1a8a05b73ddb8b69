"""What the proxy needs of a kind of server."""

from typing import ClassVar

from proxy.calls import Reply, Request
from proxy.endpoint import Endpoint
from proxy.errors import Refused


class Backend:
    """The base of every backend: the code that samples from one kind of model server, by token ids or by chat."""

    kind: ClassVar[str]
    takes_ids: ClassVar[bool] = True
    takes_text: ClassVar[bool] = True
    # How to get logprobs from after the temperature is applied; None where they already are.
    temperature_fix: ClassVar[str | None] = None

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.model_name = endpoint.model_name
        # The LoRA adapter that is sampled from, if any.
        self.adapter: str | None = None
        self.context_length: int | None = None

    async def describe(self) -> None:
        """Learn the context length and the adapter. Raises SetupError if the server lacks the model."""

    async def generate(self, request: Request) -> Reply:
        """Sample from `request.ids`, and return ids and logprobs."""
        raise Refused(f"a server of type {self.kind} takes no token ids")

    async def chat(self, request: Request) -> Reply:
        """Sample from `request.messages`, and return text."""
        raise Refused(f"a server of type {self.kind} takes no chat messages")

    async def close(self) -> None:
        pass
