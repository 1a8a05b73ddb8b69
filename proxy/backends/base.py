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
    # How to pause it for a weight update without losing the replies that are under way.
    pause_advice: ClassVar[str] = "update them less often"
    # Whether a prompt id beyond its vocabulary ends the server.
    dies_of_unknown_ids: ClassVar[bool] = False
    # Whether a trainer sets one LoRA adapter for all requests, which a restart takes away with no sign in a reply.
    has_global_adapter: ClassVar[bool] = False

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.model_name = endpoint.model_name
        # The LoRA adapter that is sampled from, if any.
        self.adapter: str | None = None
        # The rest is what `describe` finds: the adapters that are loaded, and the one to use if none is newer.
        self.adapters: list[str] = []
        self.default_adapter: str | None = None
        # What the model was loaded from, if the server tells.
        self.origin: str | None = None
        self.context_length: int | None = None

    async def describe(self) -> None:
        """Learn the context length and the adapters. Raises SetupError if the server lacks the model."""

    async def tokenize(self, text: str) -> list[int]:
        """The server's own ids for a text, perhaps after a start token."""
        raise Refused(f"a server of type {self.kind} does not tell its ids for a text")

    async def generate(self, request: Request) -> Reply:
        """Sample from `request.ids`, and return ids and logprobs."""
        raise Refused(f"a server of type {self.kind} takes no token ids")

    async def chat(self, request: Request) -> Reply:
        """Sample from `request.messages`, and return text."""
        raise Refused(f"a server of type {self.kind} takes no chat messages")

    async def close(self) -> None:
        pass
