"""A reward of the user's own: a plain function, or an async one such as a judge model."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Mapping

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from envs.core.game import Seat
from envs.core.importing import code_digest, import_function
from envs.core.record import Record
from envs.core.tasks import gather_or_cancel
from proxy.errors import GaveUp, SetupError

Parts = dict[str, float]
RewardValue = float | Mapping[str, float]
Reward = Callable[[Record, Seat], RewardValue | Awaitable[RewardValue]]

PENALTY_PART = "invalid"
LENGTH_PART = "length_penalty"
ATTEMPTS = 4
_ATTEMPT_SECONDS = 600
_FIRST_BACKOFF_SECONDS = 1


class RewardFailed(GaveUp):
    """An async reward failed on every attempt. Its match is void, and is not played again."""


class UserReward:
    """The user's reward function, with the checks on what it returns."""

    def __init__(self, name: str, function: Reward) -> None:
        self._name = name
        self._function = function
        self.code = code_digest(function)
        self.is_async = inspect.iscoroutinefunction(function)

    @classmethod
    def named_by(cls, scoring: str) -> "UserReward | None":
        """The reward that `scoring` names, or None where that is one of the game's systems."""
        return cls(scoring, import_function("scoring", scoring)) if ":" in scoring else None

    async def parts(self, record: Record) -> dict[Seat, Parts]:
        """The named parts of each seat's score. An async reward is asked only about the policy's seats, if any."""
        if not self.is_async and (parts := self._plain(record)) is not None:
            return parts
        seats = record.setup.policy_seats or tuple(record.outcomes)
        return dict(zip(seats, await gather_or_cancel(self._awaited(record, seat) for seat in seats), strict=True))

    def _plain(self, record: Record) -> dict[Seat, Parts] | None:
        """Every seat's parts; or None if it turns out to be async, as a lambda around an async function does."""
        parts = {}
        for seat in record.outcomes:
            try:
                if inspect.isawaitable(value := self._function(record, seat)):
                    asyncio.ensure_future(value).cancel()
                    self.is_async = True
                    return None
                parts[seat] = _as_parts(value)
            except Exception as error:  # A broken reward would break every match, so it stops the run.
                raise SetupError(
                    f"scoring: {self._failure(record, seat, error)}. "
                    "It should take (record, seat) and return a number, or a dict of named numbers."
                ) from None
        return parts

    async def _awaited(self, record: Record, seat: Seat) -> Parts:
        """One seat's parts from an async reward, with retries. Raises RewardFailed once they run out."""

        async def attempt() -> Parts:
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                value = self._function(record, seat)
                try:
                    return _as_parts(await value if isinstance(value, Awaitable) else value)
                except asyncio.CancelledError:
                    if (task := asyncio.current_task()) and task.cancelling():
                        raise
                    raise RuntimeError("something that it waited for was cancelled") from None

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Exception),
            wait=wait_random_exponential(multiplier=_FIRST_BACKOFF_SECONDS),
            stop=stop_after_attempt(ATTEMPTS),
            reraise=True,
        )
        try:
            return await retrying(attempt)
        except Exception as error:
            raise RewardFailed(f"the reward {self._failure(record, seat, error)}, {ATTEMPTS} times") from None

    def _failure(self, record: Record, seat: Seat, error: Exception) -> str:
        return f"{self._name} failed for {seat} in match {record.setup.match_id} ({repr(error)[:300]})"


def _as_parts(value: RewardValue) -> Parts:
    named = value if isinstance(value, Mapping) else {"reward": value}
    parts = {str(name): float(part) for name, part in named.items()}
    if not all(map(math.isfinite, parts.values())) or PENALTY_PART in parts:
        raise ValueError(
            f"it returned {parts}. Return finite numbers, and no part named {PENALTY_PART}: "
            "invalid_penalty adds that one"
        )
    return parts
