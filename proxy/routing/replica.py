"""One server of a model: its slots, its pace and its health."""

import asyncio
import itertools
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from proxy.backends.base import Backend
from proxy.backends.detect import open_backend
from proxy.calls import Lane, Message, Reply, Request
from proxy.endpoint import Endpoint
from proxy.errors import (
    Aborted,
    CallError,
    Down,
    Failed,
    Misaligned,
    PromptTooLong,
    RateLimited,
    SetupError,
    TextOnly,
    TimedOut,
)

log = logging.getLogger(__name__)


_FAILURES_BEFORE_REST = 3
_PROBE_SECONDS = 20
SILENCE_SECONDS = 20.0
_LONGEST_REST_SECONDS = 10
# Any vocabulary has these ids; the least reply limit that OpenAI's reasoning models take is 16.
_PROBE_IDS = (100, 101, 102)
_PROBE_TEXT_TOKENS = 16


@asynccontextmanager
async def _within(seconds: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TimedOut(f"no answer within {seconds:g} s") from None


class Replica:
    """One server of a model, with its backend, its slots and its health. When it is down, it *rests*."""

    def __init__(self, endpoint: Endpoint, *, wants_ids: bool, context_needed: int = 0) -> None:
        self.endpoint = endpoint
        self.label = endpoint.label
        self.wants_ids = wants_ids
        self.slots: dict[Lane, int] = {"train": endpoint.slots, "eval": endpoint.num_requests_for_eval}
        self.busy: Counter[Lane] = Counter()
        self.calls = 0
        self.backend: Backend | None = None
        self.described = False
        self.resting = False
        # No call starts before this time, for the sake of requests_per_minute or Retry-After.
        self.ready_at = 0.0
        # Since when it has been resting or refusing for rate, and the last thing that went wrong.
        self.trouble_since: float | None = None
        self.trouble = ""
        self.weight_version: str | None = None
        self.context_needed = context_needed
        self.on_recovery: Callable[[], None] = lambda: None
        self._failures = 0
        self._heard_at = 0.0
        self._longest_silence = SILENCE_SECONDS
        self._silence_check: asyncio.TimerHandle | None = None
        self._probe_seeds = itertools.count()
        self._prober: asyncio.Task[None] | None = None

    @property
    def uses_ids(self) -> bool:
        assert self.backend
        return self.wants_ids or not self.backend.takes_text

    def load(self, lane: Lane) -> float:
        """The share of a lane's slots that are taken."""
        return self.busy[lane] / self.slots[lane]

    @property
    def is_silent(self) -> bool:
        """Whether it holds calls and has gone unusually long without a reply, as a paused SGLang does."""
        return bool(self.busy.total()) and time.monotonic() - self._heard_at >= self._longest_silence

    def take(self, lane: Lane) -> None:
        """Take a slot for a call."""
        if not self.busy.total():
            self._heard_at = time.monotonic()
        if self._silence_check is None:
            self._check_silence()
        self.busy[lane] += 1
        self.calls += 1
        if self.endpoint.requests_per_minute:
            self.ready_at = time.monotonic() + 60 / self.endpoint.requests_per_minute

    async def connect(self) -> None:
        """Find the server's type and model, and sample a token. Raises what stands in the way."""
        async with _within(self._probe_seconds):
            self.backend = self.backend or await open_backend(self.endpoint)
            if self.wants_ids and not self.backend.takes_ids:
                raise TextOnly(
                    "it is a text-only endpoint, and training needs the sampled ids and logprobs; "
                    "serve the policy with server_type vllm, sglang, llamacpp or local"
                )
            await self.backend.describe()
            self.described = True
            if (length := self.backend.context_length) and length < self.context_needed:
                raise SetupError(f"its context of {length} is below this run's {self.context_needed}")
            await self._sample(self.probe_request())

    async def probe(self, request: Request) -> Reply:
        """A call beside the queue, which takes no slot and has no bearing on the replica's health."""
        async with _within(self._probe_seconds):
            return await self._sample(request)

    async def follow_adapter(self) -> None:
        """With `adapter: newest`, look for a newer LoRA adapter and sample from that."""
        if self.endpoint.adapter and self.backend and not self.resting:
            before = self.backend.adapter
            # If the server is failing, the calls will find that out.
            with suppress(CallError, SetupError):
                async with _within(self._probe_seconds):
                    await self.backend.describe()
            if self.backend.adapter != before:
                log.info("%s now samples from the adapter %s.", self.label, self.backend.adapter)

    @property
    def _probe_seconds(self) -> float | None:
        # Loading a local model may mean downloading it first.
        return None if self.endpoint.server_type == "local" else min(_PROBE_SECONDS, self.endpoint.timeout)

    def probe_request(self) -> Request:
        if self.uses_ids:
            return Request(1, self.endpoint.sampling, seed=next(self._probe_seeds), ids=_PROBE_IDS)
        hello = [Message(role="user", content="Say OK.")]
        return Request(_PROBE_TEXT_TOKENS, self.endpoint.sampling, seed=0, messages=hello)

    async def sample(self, request: Request) -> Reply:
        """Make one attempt at a call, and note what it shows of the replica's health."""
        try:
            async with _within(self.endpoint.timeout):
                reply = await self._sample(request)
        except CallError as error:
            self._note(error)
            raise
        self._failures, now = 0, time.monotonic()
        # One long pause is no reason to stay quiet about the next, so a reply can at most double this.
        self._longest_silence = max(self._longest_silence, 2 * min(now - self._heard_at, self._longest_silence))
        self._heard_at = now
        if not self.resting:
            self.trouble_since = None
        if reply.weight_versions:
            self.weight_version = reply.weight_versions[-1]
        return reply

    def rest(self, cause: Exception) -> None:
        """Take no calls until a probe gets through."""
        if not self.resting:
            self.resting = True
            self.trouble, self.trouble_since = str(cause), self.trouble_since or time.monotonic()
            log.warning("Resting %s until it answers a probe: %s", self.label, cause)
            self._prober = asyncio.create_task(self._probe_back_in())

    async def close(self) -> None:
        self.resting = True  # So that a call which fails late starts no prober.
        for pending in (self._prober, self._silence_check):
            if pending:
                pending.cancel()
        if self.backend:
            await self.backend.close()

    async def _sample(self, request: Request) -> Reply:
        assert self.backend
        adapter = self.backend.adapter
        reply = await (self.backend.generate(request) if request.ids else self.backend.chat(request))
        return replace(reply, weight_versions=(adapter,)) if adapter else reply

    def _check_silence(self) -> None:
        if self.is_silent and self.endpoint.server_type != "local":
            log.warning(
                "%s holds %d calls and has answered none for %.0f s. If it is paused they wait, up to its timeout.",
                *(self.label, self.busy.total(), time.monotonic() - self._heard_at),
            )
        self._silence_check = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self._check_silence)

    def _note(self, error: CallError) -> None:
        self.trouble = str(error)
        now = time.monotonic()
        if isinstance(error, RateLimited | Down) and error.retry_after is not None:
            self.ready_at = max(self.ready_at, now + error.retry_after)
        if isinstance(error, RateLimited):
            self.trouble_since = self.trouble_since or now
            if error.retry_after is None:
                # As long again as the refusals have lasted, which is a backoff that needs no counter.
                pause = min(max(now - self.trouble_since, 0.1), _LONGEST_REST_SECONDS)
                self.ready_at = max(self.ready_at, now + pause)
        elif isinstance(error, Failed) and not isinstance(error, Misaligned):
            self._failures += 1
        if isinstance(error, Down) or self._failures >= _FAILURES_BEFORE_REST:
            self.rest(error)

    async def _probe_back_in(self) -> None:
        await asyncio.sleep(0.25)
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type((CallError, SetupError, PromptTooLong)),
            wait=wait_random_exponential(multiplier=0.5, min=0.25, max=_LONGEST_REST_SECONDS),
        ):
            with attempt:
                await asyncio.sleep(self.ready_at - time.monotonic())
                try:
                    await self.connect()
                except (Misaligned, Aborted):
                    pass  # It samples; the fault lay in that one reply.
                except (CallError, SetupError) as error:
                    self.trouble = str(error)
                    if isinstance(error, CallError) and error.retry_after:
                        self.ready_at = time.monotonic() + error.retry_after
                    raise
        self.resting, self.trouble_since, self._failures = False, None, 0
        log.info("%s is back.", self.label)
        self.on_recovery()
