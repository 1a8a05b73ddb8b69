"""An arena for a trainer that has no event loop, and samples whole batches."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from envs.core.tasks import gather_or_cancel
from envs.run.arena import Arena
from envs.training.episodes import Episode
from proxy.callables import Ask, Sampled
from proxy.errors import SetupError

Result = TypeVar("Result")
BatchSampler = Callable[[list[Ask]], Sequence[Sampled | str]]
_Waiting = tuple[Ask, asyncio.Future[Sampled | str]]


class BatchedArena:
    """An arena that plays in a thread of its own, while its caller's thread samples. Use it with `with`."""

    def __init__(self, arena: Arena) -> None:
        self._arena = arena

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="arena", daemon=True)
        self._thread.start()
        try:
            self._start(self._arena.open()).result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._start(self._arena.aclose()).result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def cohorts(self, count: int, sample: BatchSampler) -> list[list[Episode]]:
        """Play so many cohorts at once. `sample` gets all the asks that wait, and whatever it raises passes through."""
        # None ends it.
        batches: SimpleQueue[list[_Waiting] | None] = SimpleQueue()
        gathering: list[_Waiting] = []

        def hand_over() -> None:
            batches.put(gathering.copy())
            gathering.clear()

        async def policy(ask: Ask) -> Sampled | str:
            if not gathering:
                self._loop.call_soon(hand_over)
            reply: asyncio.Future[Sampled | str] = self._loop.create_future()
            gathering.append((ask, reply))
            return await reply

        playing = self._start(gather_or_cancel(self._arena.cohort(policy) for _ in range(count)))
        playing.add_done_callback(lambda _: batches.put(None))
        try:
            while (batch := batches.get()) is not None:
                while not batches.empty():
                    batch += batches.get() or ()
                if playing.done():
                    break
                replies = list(sample([ask for ask, _ in batch]))
                if len(replies) != len(batch):
                    raise SetupError(f"The sampler gave {len(replies)} replies to {len(batch)} asks. Give one each.")
                self._loop.call_soon_threadsafe(_answer, batch, replies)
            return playing.result()
        finally:
            playing.cancel()

    def _start(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)


def _answer(batch: list[_Waiting], replies: list[Sampled | str]) -> None:
    for (_, waiting), reply in zip(batch, replies, strict=True):
        if not waiting.done():
            waiting.set_result(reply)
