"""One server of a model: reaching it, making sure of what it serves, and sampling from it."""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from proxy.backends.base import Backend
from proxy.backends.detect import open_backend
from proxy.calls import UNLABELLED_WEIGHTS, Message, Reply, Request
from proxy.endpoint import Endpoint
from proxy.errors import (
    Billed,
    CallError,
    Down,
    LimitLowered,
    PromptTooLong,
    SetupError,
    TextOnly,
    TimedOut,
    WrongModel,
)
from proxy.routing.budget import cost_of
from proxy.routing.expected import Expected
from proxy.routing.tokenizer_check import check_reply, compare_tokenizers

log = logging.getLogger(__name__)

_PROBE_SECONDS = 20
# Any vocabulary has these ids; the least reply limit that OpenAI's reasoning models take is 16.
_PROBE_IDS = (100, 101, 102)
_PROBE_TEXT_TOKENS = 16
# Atropos's trainer looks each 2 s whether a server that it has restarted is up, and only then loads its adapter.
_ADAPTER_SECONDS = 6


def weights_label(reply: Reply) -> str | None:
    """The version of a reply's last weights, if a trainer has labelled them."""
    return next((label for label in reply.weight_versions[-1:] if label != UNLABELLED_WEIGHTS), None)


@asynccontextmanager
async def _within(seconds: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TimedOut(f"no answer within {seconds:g} s") from None


class Server:
    """A model's server behind its backend, held to what is `expected` of it. `Replica` adds its slots and health."""

    def __init__(self, endpoint: Endpoint, *, wants_ids: bool, expected: Expected) -> None:
        self.endpoint = endpoint
        self.label = endpoint.label
        self.wants_ids = wants_ids
        self.expected = expected
        self.backend: Backend | None = None
        # Whether it has told its type and model.
        self.described = False
        # The last label that it gave its weights.
        self.weight_version: str | None = None
        # Loading a local model may mean downloading it first.
        self.probe_seconds = None if endpoint.server_type == "local" else min(_PROBE_SECONDS, endpoint.timeout)
        # Hears what each probe has cost.
        self.bill: Callable[[float], None] = lambda cost: None
        self._reply_cap: int | None = None
        # By the length at which it cut a reply off below our limit, the length of that prompt.
        self._lowered_at: dict[int, int] = {}
        self._origin: str | None = None
        self._probe_seeds = itertools.count()

    @property
    def uses_ids(self) -> bool:
        assert self.backend
        return self.wants_ids or not self.backend.takes_text

    async def connect(self) -> None:
        """Find the server's type and model, check them, and sample a token. Raises what stands in the way."""
        is_back = self.described
        async with _within(self.probe_seconds):
            self.backend = self.backend or await open_backend(self.endpoint)
            if self.wants_ids and not self.backend.takes_ids:
                await self._refuse_as_text_only(self.backend)
            await self.describe(joins=True)
        if is_back and self.backend.has_global_adapter and self.expected.trainer_step:
            await self._wait_for_a_first_adapter(self.backend)
        await self.check_tokenizer()
        await self.probe(self.probe_request())

    async def describe(self, *, joins: bool = False) -> None:
        """Learn what it serves now, and from which adapter to sample. Raises if that is not what is expected."""
        assert self.backend
        async with _within(self.probe_seconds):
            await self.backend.describe()
        self.described = True
        self.expected.check_context(self.backend)
        self.expected.check_origin(self._origin, self.backend.origin)
        self._origin = self._origin or self.backend.origin
        if joins:
            self.expected.note_earlier_adapters(self.backend)
        self.backend.adapter = self.expected.adapter_for(self.backend)

    async def check_tokenizer(self) -> None:
        """Raise SetupError if it is to be sent the ids of another tokenizer than its own."""
        assert self.backend
        if not self.expected.template or self.endpoint.server_type == "local":
            return
        async with _within(self.probe_seconds):
            if await compare_tokenizers(self.backend, self.expected.template):
                return
        # On any other server the first real reply will show it, with no harm done.
        if self.backend.dies_of_unknown_ids or not self.backend.takes_text:
            await self.check_a_reply()

    async def check_a_reply(self) -> None:
        """Sample from ids that any vocabulary has. Raises SetupError if it reads the reply otherwise than we do."""
        try:
            await self.probe(self.probe_request()._replace(max_tokens=_PROBE_TEXT_TOKENS))
        except WrongModel as error:
            raise SetupError(str(error)) from None
        except PromptTooLong:
            pass  # It has a lower limit of its own, which real calls will tell of.

    def probe_request(self) -> Request:
        if self.uses_ids:
            return Request(1, self.endpoint.sampling, seed=next(self._probe_seeds), ids=_PROBE_IDS)
        hello = [Message(role="user", content="Say OK.")]
        return Request(_PROBE_TEXT_TOKENS, self.endpoint.sampling, seed=0, messages=hello)

    async def probe(self, request: Request) -> Reply:
        """A call beside the queue, which takes no slot and has no bearing on the replica's health."""
        try:
            async with _within(self.probe_seconds):
                reply = await self._sample(request)
        except Billed as error:
            self.bill(error.cost)
            raise
        self.bill(cost_of(self.endpoint, request, reply))
        return reply

    async def attempt(self, request: Request) -> Reply:
        """Make one attempt at a call, from the weights that are expected. The reply says which those were."""
        assert self.backend
        step = self.expected.trainer_step
        if request.ids:
            request = request._replace(cache_salt=f"{self.expected.cache_salt}{self.weight_version or ''}"[:100])
        async with _within(self.endpoint.timeout):
            if self.backend.has_global_adapter and self.expected.adapter_steps:
                await self.describe()
            reply = await self._sample_within_cap(request)
        if label := weights_label(reply):
            self.weight_version = label
        elif step is not None:
            reply = reply._replace(weight_versions=(f"trainer_step_{step}",))
        return reply

    async def close(self) -> None:
        if self.backend:
            await self.backend.close()

    async def _sample_within_cap(self, request: Request) -> Reply:
        """As `_sample`. A server that cuts off prompts of two lengths alike has a cap, and no lack of room."""
        if self._reply_cap and request.max_tokens > self._reply_cap:
            request = request._replace(max_tokens=self._reply_cap)
        try:
            return await self._sample(request)
        except LimitLowered as error:
            if self._lowered_at.setdefault(error.sampled, error.prompt_tokens) == error.prompt_tokens:
                raise
            if self._reply_cap != error.sampled:
                log.warning("%s cuts every reply off at %d tokens, below max_reply_tokens.", self.label, error.sampled)
            self._reply_cap = error.sampled
            self.bill(error.cost)
        return await self._sample_within_cap(request)

    async def _sample(self, request: Request) -> Reply:
        assert self.backend
        adapter = self.backend.adapter
        reply = await (self.backend.generate(request) if request.ids else self.backend.chat(request))
        if reply.ids and self.expected.template:
            check_reply(reply, self.expected.template)
        return reply._replace(weight_versions=(adapter,)) if adapter else reply

    async def _refuse_as_text_only(self, backend: Backend) -> None:
        """Raise TextOnly; or, where a wrong key kept the server from showing its type, that."""
        self.backend = None
        try:
            if not self.endpoint.server_type:
                await backend.chat(Request(1, self.endpoint.sampling, 0, messages=[Message(role="user", content="?")]))
        except (CallError, PromptTooLong) as error:
            if isinstance(error, Down) and error.status in (401, 403):
                raise
        finally:
            await backend.close()
        raise TextOnly(
            "it is a text-only endpoint, and training needs the sampled ids and logprobs; "
            "serve the policy with server_type vllm, sglang, llamacpp or local"
        )

    async def _wait_for_a_first_adapter(self, backend: Backend) -> None:
        """Give a trainer that has restarted the server a moment to load one. It may also train with none."""
        deadline = time.monotonic() + _ADAPTER_SECONDS
        while not backend.adapter and time.monotonic() < deadline:
            await asyncio.sleep(0.25)
            await self.describe()
