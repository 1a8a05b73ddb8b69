"""Sharing one event loop among many matches."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

# For a match whose engine or judge is slow, a batch of asks is held no longer than this.
_LONGEST_HOLD_SECONDS = 1
# The most rounds of the event loop between a match and the task that asks one of its seats.
_HOPS = 4


class Pacer:
    """The pacer of the matches on one event loop: it has them step in turn, and holds their asks to make a batch.

    It knows which matches are *stepping*, that is, in play and not waiting for a slow player.
    """

    def __init__(self) -> None:
        self._one_at_a_time = asyncio.Lock()
        # By a match's task. Each future is done when that match stops stepping.
        self._stepping: dict[asyncio.Task[object] | None, asyncio.Future[None]] = {}
        self._batch: asyncio.Event | None = None

    async def next_step(self) -> None:
        """Let matches step one at a time, with a look at the sockets after each.

        A thousand matches that are ready at once would otherwise all step before any reply is read.
        """
        async with self._one_at_a_time:
            await asyncio.sleep(0)

    @contextmanager
    def playing(self) -> Iterator[None]:
        """Count this task's match as stepping."""
        self._start_stepping()
        try:
            yield
        finally:
            self._stop_stepping()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Inside `playing`: count the match as waiting."""
        self._stop_stepping()
        yield
        self._start_stepping()

    async def gather_asks(self) -> None:
        """Hold an ask until the matches that are stepping now have made theirs, and let all go in one round."""
        if self._batch:
            await self._batch.wait()
            return
        self._batch = batch = asyncio.Event()
        try:
            await _hop()
            if self._stepping:
                await asyncio.wait([*self._stepping.values()], timeout=_LONGEST_HOLD_SECONDS)
            await _hop()
        finally:
            self._batch = None
            batch.set()
        await asyncio.sleep(0)

    def _start_stepping(self) -> None:
        if (task := asyncio.current_task()) not in self._stepping:
            self._stepping[task] = asyncio.get_running_loop().create_future()

    def _stop_stepping(self) -> None:
        if stepping := self._stepping.pop(asyncio.current_task(), None):
            stepping.set_result(None)


async def _hop() -> None:
    for _ in range(_HOPS):
        await asyncio.sleep(0)
