"""The replicas of one model behind one queue, with the proxy's only retry layer."""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from proxy.backends.base import Backend
from proxy.calls import SEED_RANGE, Caller, FailedCall, Request, Served
from proxy.endpoint import Endpoint
from proxy.errors import (
    Aborted,
    CallError,
    Failed,
    Filtered,
    GaveUp,
    Misaligned,
    PromptTooLong,
    Refused,
)
from proxy.routing.budget import Budget, cost_of
from proxy.routing.expected import Expected
from proxy.routing.queue import SlotQueue
from proxy.routing.replica import Replica

log = logging.getLogger(__name__)

ATTEMPTS = 6
# A filter that has stopped a prompt twice will do so again, and each try may be billed.
_FILTERED_ATTEMPTS = 2
_ABORTS_TO_WARN = 3
_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 10
_JITTER = random.SystemRandom()


class CallFailed(GaveUp):
    """A call to a pool failed for good."""

    call: FailedCall


@dataclass(slots=True)
class _Failures:
    """The failed attempts of one call so far."""

    count: int = 0
    attempts_spent: int = 0
    aborts: int = 0
    filtered: int = 0
    cost: float = 0
    causes: tuple[str, ...] = ()
    first_at: float = 0
    last_replica: Replica | None = None

    def backoff(self) -> float:
        doubled = _FIRST_BACKOFF_SECONDS * 2 ** min(self.count - 1, 16)
        return _JITTER.uniform(0, min(doubled, _LONGEST_BACKOFF_SECONDS))


class Pool:
    """The sampler over one model's replicas: it finds each call a slot, retries it, and counts its cost."""

    def __init__(
        self,
        name: str,
        replicas: list[Replica],
        patience: float,
        budget: Budget | None = None,
        counts: Counter[str] | None = None,
    ) -> None:
        """The pools of a run share its `budget`, and its `counts` of training calls and their tokens."""
        self.name = name
        self.queue = SlotQueue(name, replicas, patience)
        self._counts = Counter[str]() if counts is None else counts
        self._patience = patience
        self._budget = budget or Budget()
        self._leaving: list[Replica] = []
        for replica in replicas:
            replica.bill = self._budget.add

    @property
    def replicas(self) -> list[Replica]:
        return self.queue.replicas

    @property
    def expected(self) -> Expected:
        return self.replicas[0].expected

    @property
    def backends(self) -> list[Backend]:
        return [replica.backend for replica in self.replicas if replica.backend and not replica.resting]

    @property
    def is_stalled(self) -> bool:
        return self.queue.outage_start() is not None or any(replica.is_silent for replica in self.replicas)

    async def call(self, request: Request, caller: Caller) -> Served:
        """Draw one reply, with retries.

        They do not go through tenacity, whose state is a cycle that keeps each prompt in memory until a full
        collection.
        """
        failures = _Failures()
        try:
            return await self._call(request, caller, failures)
        except GaveUp as cause:
            error = CallFailed(str(cause))
            error.call, error.cost, error.filtered = FailedCall(self.name, request), failures.cost, failures.filtered
            raise error from None

    async def _call(self, request: Request, caller: Caller, failures: _Failures) -> Served:
        began = time.monotonic()
        while True:
            replica = await self.queue.acquire(caller, since=began, avoid=failures.last_replica)
            try:
                await self._budget.admit()
                reply = await replica.sample(request)
            except PromptTooLong as error:
                self._budget.add(error.cost)
                raise
            except CallError as error:
                caller.failed_attempts += 1
                self._budget.add(error.cost)
                if caller.lane == "train":
                    self._counts.update(retries=1, filtered=int(isinstance(error, Filtered)))
                self._note(failures, replica, error)
                if isinstance(error, Misaligned | Filtered):
                    # The same seed would draw the same unusable reply.
                    request = request._replace(seed=(request.seed + 1) % SEED_RANGE)
            else:
                cost = cost_of(replica.endpoint, request, reply)
                self._budget.add(cost)
                if caller.lane == "train":
                    self._counts.update(calls=1, prompt_tokens=reply.prompt_tokens, reply_tokens=reply.reply_tokens)
                cost += failures.cost
                return Served(
                    reply, replica.label, request.seed, failures.count, cost, failures.filtered, failures.causes
                )
            finally:
                self.queue.release(replica, caller.lane)
            await asyncio.sleep(failures.backoff())

    def _note(self, failures: _Failures, replica: Replica, error: CallError) -> None:
        """Count a failed attempt. Raises GaveUp if there is to be no further attempt."""
        spends_attempt, now = isinstance(error, Failed | Refused), time.monotonic()
        failures.count += 1
        failures.attempts_spent += spends_attempt
        failures.aborts += isinstance(error, Aborted)
        failures.filtered += isinstance(error, Filtered)
        failures.cost += error.cost
        failures.causes = tuple(dict.fromkeys([*failures.causes, str(error)]))[:ATTEMPTS]
        failures.last_replica, failures.first_at = replica, failures.first_at or now
        if failures.aborts == _ABORTS_TO_WARN and isinstance(error, Aborted):
            log.warning(
                "A call to %s was aborted %d times. If weight updates come faster than a reply, %s.",
                *(self.name, failures.aborts, replica.backend and replica.backend.pause_advice),
            )
        if failures.filtered == _FILTERED_ATTEMPTS:
            raise GaveUp(f"{self.name} at {replica.label} filtered or refused a call: {error}") from None
        # The queue ends an outage. This ends a call that fails on and on while others get through.
        out_of_patience = not spends_attempt and failures.count >= ATTEMPTS and now - failures.first_at > self._patience
        if failures.attempts_spent == ATTEMPTS or out_of_patience:
            raise GaveUp(f"{self.name} at {replica.label}: {error}") from None

    def kept_and_added(self, endpoints: Sequence[Endpoint]) -> tuple[list[Replica], list[Endpoint]]:
        """The replicas that are among `endpoints`, and the endpoints that have none yet."""
        kept, added = [], list(endpoints)
        for replica in self.replicas:
            if replica.endpoint in added:
                added.remove(replica.endpoint)
                kept.append(replica)
        return kept, added

    def set_replicas(self, replicas: list[Replica]) -> None:
        """Replace the replicas.

        Calls in flight finish where they are; `close_idle` then closes the replicas that left.
        """
        self._leaving += [replica for replica in self.replicas if replica not in replicas]
        self.queue.set_replicas(replicas)
        for replica in replicas:
            replica.bill = self._budget.add

    async def close_idle(self) -> None:
        for replica in [replica for replica in self._leaving if not replica.busy.total()]:
            self._leaving.remove(replica)
            await replica.close()

    async def close(self) -> None:
        self.queue.close()
        await close_all([*self.replicas, *self._leaving])


async def close_all(replicas: Sequence[Replica]) -> None:
    await asyncio.gather(*(replica.close() for replica in replicas))
