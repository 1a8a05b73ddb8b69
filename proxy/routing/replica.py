"""A server as one of a model's replicas: its slots, its pace and its health."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from proxy.calls import Lane, Reply, Request
from proxy.endpoint import Endpoint
from proxy.errors import (
    Aborted,
    CallError,
    Down,
    Failed,
    Filtered,
    LacksAdapter,
    Misaligned,
    PromptTooLong,
    RateLimited,
    Refused,
    SetupError,
    WrongModel,
)
from proxy.routing.expected import Expected
from proxy.routing.server import Server

log = logging.getLogger(__name__)

_FAILURES_BEFORE_REST = 3
# A refusal or a bad logprob may be the fault of one prompt, so this is more than one call's attempts.
_UNUSABLE_BEFORE_REST = 12
SILENCE_SECONDS = 20.0
_FIRST_REST_SECONDS = 0.25
_LONGEST_REST_SECONDS = 10
_LONGEST_RELAPSE_SECONDS = 60


class Replica(Server):
    """One server of a model, with its slots and its health. When it is down, it *rests*."""

    def __init__(self, endpoint: Endpoint, *, wants_ids: bool, expected: Expected) -> None:
        super().__init__(endpoint, wants_ids=wants_ids, expected=expected)
        self.slots: dict[Lane, int] = {"train": endpoint.slots, "eval": endpoint.num_requests_for_eval}
        self.busy: Counter[Lane] = Counter()
        self.calls = 0
        self.resting = False
        # No call starts before this time, for the sake of requests_per_minute or Retry-After.
        self.ready_at = 0.0
        # Since when it has been resting or refusing for rate, and the last thing that went wrong.
        self.trouble_since: float | None = None
        self.trouble = ""
        self.on_recovery: Callable[[], None] = lambda: None
        self.has_stand_in: Callable[[], bool] = lambda: False
        # Each of these counts since it last served a call.
        self._failures = self._unusable = self._rests = 0
        self._heard_at = 0.0
        self._longest_silence = SILENCE_SECONDS
        self._silence_check: asyncio.TimerHandle | None = None
        self._prober: asyncio.Task[None] | None = None

    def load(self, lane: Lane) -> float:
        """The share of a lane's slots that are taken."""
        return self.busy[lane] / self.slots[lane]

    @property
    def is_serving(self) -> bool:
        """Whether nothing has made it rest since its last call."""
        return not (self.resting or self._rests)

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

    async def follow_adapter(self) -> None:
        """Look for a newer adapter of the trainer's, and sample from that. It rests if the last one is gone."""
        backend = self.backend
        if backend and (self.endpoint.adapter or backend.has_global_adapter) and not self.resting:
            before = backend.adapter
            try:
                await self.describe()
            except (Down, SetupError) as error:
                self.rest(error)
            except CallError:
                pass  # If the server is failing, the calls will find that out.
            if backend.adapter != before:
                log.info("%s now samples from %s.", self.label, backend.adapter or "the base model")

    async def sample(self, request: Request) -> Reply:
        """Make one attempt at a call, and note what it shows of the replica's health."""
        try:
            reply = await self.attempt(request)
        except CallError as error:
            if isinstance(error, Down) and error.status == 403 and await self._takes_the_key():
                raise Filtered("HTTP 403 for this prompt, though it answers others", status=403) from None
            self._note(error)
            raise
        now = time.monotonic()
        # One long pause is no reason to stay quiet about the next, so a reply can at most double this.
        self._longest_silence = max(self._longest_silence, 2 * min(now - self._heard_at, self._longest_silence))
        self._heard_at = now
        if not self.resting:
            if self._rests > 1:
                log.info("%s serves again.", self.label)
            self.trouble_since, self._failures, self._unusable, self._rests = None, 0, 0, 0
        return reply

    def rest(self, cause: Exception) -> None:
        """Take no calls until a probe gets through."""
        if not self.resting:
            self.resting = True
            self.trouble, self.trouble_since = str(cause), self.trouble_since or time.monotonic()
            self._rests += 1
            if self._rests == 1:
                log.warning("Resting %s until it answers a probe: %s", self.label, cause)
            elif self._rests.bit_count() == 1:
                log.warning(
                    "%s answers probes, but has served no call over %d rests: %s", self.label, self._rests, cause
                )
            self._prober = asyncio.create_task(self._probe_back_in())

    async def close(self) -> None:
        self.resting = True  # So that a call which fails late starts no prober.
        for pending in (self._prober, self._silence_check):
            if pending:
                pending.cancel()
        await super().close()

    async def _takes_the_key(self) -> bool:
        """Whether it answers a probe. Some hosts give one status for a wrong key and for a prompt that they dislike."""
        with suppress(CallError, PromptTooLong):
            return not self.resting and bool(await self.probe(self.probe_request()))
        return False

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
        elif isinstance(error, Misaligned | Refused):
            self._unusable += 1
        elif isinstance(error, Failed):
            self._failures += 1
        fails_on = self._failures >= _FAILURES_BEFORE_REST or self._unusable >= _UNUSABLE_BEFORE_REST
        if isinstance(error, Down | WrongModel) or (fails_on and isinstance(error, Failed | Refused)):
            self.rest(error)

    async def _probe_back_in(self) -> None:
        # One that passes probes and fails calls stays out ever longer, while another can take its calls.
        relapses = min(self._rests - 1, 16) if self.has_stand_in() else 0
        await asyncio.sleep(min(_FIRST_REST_SECONDS * 2**relapses, _LONGEST_RELAPSE_SECONDS))
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type((CallError, SetupError, PromptTooLong)),
            wait=wait_random_exponential(multiplier=0.5, min=0.25, max=_LONGEST_REST_SECONDS),
        ):
            with attempt:
                await asyncio.sleep(self.ready_at - time.monotonic())
                try:
                    await self.connect()
                except (CallError, SetupError) as error:
                    # It samples, and the fault lay in that one reply.
                    is_chance = isinstance(error, Misaligned) and self._unusable < _UNUSABLE_BEFORE_REST
                    if not (is_chance or isinstance(error, Aborted)):
                        self._stay_out(error)
                        raise
        self.resting, self.trouble_since, self._failures = False, None, 0
        if self._rests == 1:
            log.info("%s is back.", self.label)
        self.on_recovery()

    def _stay_out(self, error: CallError | SetupError) -> None:
        answers = isinstance(error, SetupError | LacksAdapter)
        if answers and str(error) != self.trouble:
            log.warning("%s answers, but goes on resting: %s", self.label, error)
        self.trouble = str(error)
        if isinstance(error, CallError) and error.retry_after:
            self.ready_at = time.monotonic() + error.retry_after
