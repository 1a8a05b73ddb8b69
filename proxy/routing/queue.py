"""The queue in front of a model's replicas. A call is woken when a slot is free; nothing polls."""

import asyncio
import heapq
import itertools
import logging
import time
from dataclasses import dataclass, field
from typing import get_args

from proxy.calls import Caller, Lane
from proxy.errors import GaveUp
from proxy.routing.replica import Replica

log = logging.getLogger(__name__)

# A seat leaves its replica once that has this much more to do than the idlest one.
_OVERLOAD_RATIO = 1.25
_OVERLOAD_CALLS = 8
_FIRST_WARNING_SECONDS = 2
_WARNING_SECONDS = 30


@dataclass(order=True, slots=True)
class _Waiter:
    """A call that waits for a slot. Waiters sort by priority, and then by arrival."""

    priority: int
    arrival: int
    caller: Caller = field(compare=False)
    avoid: Replica | None = field(compare=False)
    since: float = field(compare=False)
    granted: asyncio.Future[Replica] = field(compare=False)


class SlotQueue:
    """The calls that wait for a slot on any replica of one model, in a priority queue for each lane."""

    def __init__(self, name: str, replicas: list[Replica], patience: float) -> None:
        self._name = name
        self._patience = patience
        self._waiting: dict[Lane, list[_Waiter]] = {lane: [] for lane in get_args(Lane)}
        self._arrivals = itertools.count()
        self._checked_at = 0.0
        self._last_served: Lane = "train"
        self._alarm: asyncio.TimerHandle | None = None
        self._watch: asyncio.Task[None] | None = None
        self.set_replicas(replicas)

    def set_replicas(self, replicas: list[Replica]) -> None:
        self.replicas = replicas
        for replica in replicas:
            replica.on_recovery = self._dispatch
            replica.has_stand_in = lambda: any(each.is_serving for each in self.replicas)
        self._dispatch()

    def depth(self) -> int:
        """How many calls are waiting."""
        return sum(not waiter.granted.done() for lane in self._waiting.values() for waiter in lane)

    def outage_start(self) -> float | None:
        """Since when no replica has been serving, if none is."""
        starts = [replica.trouble_since for replica in self.replicas if replica.trouble_since is not None]
        return max(starts) if len(starts) == len(self.replicas) else None

    async def acquire(self, caller: Caller, *, since: float, avoid: Replica | None = None) -> Replica:
        """A replica with a slot taken for a call that began at `since`; not `avoid`, if another is up."""
        granted: asyncio.Future[Replica] = asyncio.get_running_loop().create_future()
        waiter = _Waiter(caller.priority, next(self._arrivals), caller, avoid, since, granted)
        heapq.heappush(self._waiting[caller.lane], waiter)
        self._dispatch()
        try:
            return await granted
        except asyncio.CancelledError:
            if granted.done() and not granted.cancelled() and granted.exception() is None:
                self.release(granted.result(), caller.lane)
            raise

    def release(self, replica: Replica, lane: Lane) -> None:
        replica.busy[lane] -= 1
        self._dispatch()

    def close(self) -> None:
        for pending in (self._alarm, self._watch):
            if pending:
                pending.cancel()

    def _dispatch(self) -> None:
        """Give the free slots to waiting calls."""
        # The lanes share a replica's requests_per_minute, so the one that was served last goes last.
        for lane, waiting in sorted(self._waiting.items(), key=lambda item: item[0] == self._last_served):
            passed_over = []
            while waiting and (free := self._free_replicas(lane)):
                waiter = heapq.heappop(waiting)
                if waiter.granted.done():
                    continue
                replica = self._choose(waiter, free)
                if replica is None:
                    passed_over.append(waiter)
                    continue
                replica.take(lane)
                self._last_served = lane
                waiter.caller.home = replica
                waiter.granted.set_result(replica)
            for waiter in passed_over:
                heapq.heappush(waiting, waiter)
        if any(self._waiting.values()):
            self._set_alarm()
            if self.outage_start() is not None and (self._watch is None or self._watch.done()):
                self._watch = asyncio.create_task(self._wait_out_outage())

    def _free_replicas(self, lane: Lane) -> list[Replica]:
        self._checked_at = now = time.monotonic()
        return [r for r in self.replicas if not r.resting and r.ready_at <= now and r.load(lane) < 1]

    def _choose(self, waiter: _Waiter, free: list[Replica]) -> Replica | None:
        """A call's replica: the one that served its seat last, unless that is overloaded, or else the idlest."""
        lane = waiter.caller.lane
        if waiter.avoid and any(r is not waiter.avoid and r.trouble_since is None for r in self.replicas):
            free = [replica for replica in free if replica is not waiter.avoid]
        if not free:
            return None
        idlest = min(free, key=lambda replica: (replica.load(lane), replica.calls))
        if home := next((replica for replica in free if replica is waiter.caller.home), None):
            fair_share = idlest.load(lane) * home.slots[lane]
            if home.busy[lane] <= _OVERLOAD_RATIO * fair_share + _OVERLOAD_CALLS:
                return home
        return idlest

    def _set_alarm(self) -> None:
        """Wake when the next replica that is being paced may be called again."""
        if self._alarm:
            self._alarm.cancel()
        if later := [replica.ready_at for replica in self.replicas if replica.ready_at > self._checked_at]:
            self._alarm = asyncio.get_running_loop().call_later(min(later) - time.monotonic(), self._dispatch)

    async def _wait_out_outage(self) -> None:
        """While no replica serves, warn now and then, and fail each call whose patience runs out."""
        warn_after = _FIRST_WARNING_SECONDS
        while (start := self.outage_start()) is not None:
            now = time.monotonic()
            causes = "; ".join(f"{replica.label}: {replica.trouble}" for replica in self.replicas)
            if now - start >= warn_after:
                warn_after += _WARNING_SECONDS
                log.warning(
                    "No replica of %s has served for %.0f s (%s). Its matches wait, each for up to %g s.",
                    *(self._name, now - start, causes, self._patience),
                )
            for waiter in itertools.chain(*self._waiting.values()):
                if not waiter.granted.done() and now - max(start, waiter.since) >= self._patience:
                    cause = f"{self._name} was down for endpoint_patience, {self._patience:g} s ({causes})"
                    waiter.granted.set_exception(GaveUp(cause))
            for waiting in self._waiting.values():
                waiting[:] = sorted(waiter for waiter in waiting if not waiter.granted.done())
            await asyncio.sleep(min(1.0, max(self._patience / 4, 0.01)))
