"""A match whose asks are pulled and answered, for a caller that has a loop of its own."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, Self

from envs.core.game import Seat
from envs.core.tasks import cancel_all
from envs.training.episodes import Episode
from proxy.callables import Ask, Policy, Sampled
from proxy.errors import SetupError


class _OpenAsk(NamedTuple):
    """An ask, and the future that its match waits on."""

    ask: Ask
    reply: asyncio.Future[Sampled | str]


class SteppedMatch:
    """One match, played for as long as its asks are answered. Leaving it early abandons it."""

    def __init__(self, start: Callable[[Policy], asyncio.Task[Episode]]) -> None:
        self._start = start
        self._playing: asyncio.Task[Episode] | None = None
        self._open: list[_OpenAsk] = []
        # Those of them that the caller has seen, and so may answer.
        self._handed_out: dict[Seat, _OpenAsk] = {}
        self._changed = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def asks(self) -> dict[Seat, Ask]:
        """The asks that wait for an answer, by seat, once there are any. It is empty when the match is over."""
        if self._playing is None:
            self._playing = self._start(self._wait_for_answer)
            self._playing.add_done_callback(lambda _: self._changed.set())
        while True:
            self._open = [each for each in self._open if not each.reply.done()]
            self._handed_out = {}
            for each in self._open:
                # An outside harness may have several open for one seat. They come one after another.
                self._handed_out.setdefault(each.ask.seat, each)
            if self._handed_out:
                return {seat: each.ask for seat, each in self._handed_out.items()}
            if self._playing.done():
                if not self._playing.cancelled():
                    self._playing.result()
                return {}
            self._changed.clear()
            await self._changed.wait()

    def answer(self, seat: Seat, reply: Sampled | str) -> None:
        """Answer a seat's ask. If the match has become void since it was asked, nothing happens."""
        if (found := self._handed_out.pop(seat, None)) is None:
            due = ", ".join(self._handed_out) or "none"
            raise SetupError(f"{seat!r} is not due. Answer each seat of match.asks() once. Still to answer: {due}.")
        if not found.reply.done():
            found.reply.set_result(reply)

    @property
    def episode(self) -> Episode:
        if not (self._playing and self._playing.done()) or self._playing.cancelled():
            raise SetupError("This match was not played to its end. Answer until match.asks() is empty.")
        return self._playing.result()

    async def aclose(self) -> None:
        """Abandon the match, unless it is over. A saved record of it ends as `stopped`."""
        await cancel_all([self._playing] if self._playing else [])

    async def _wait_for_answer(self, ask: Ask) -> Sampled | str:
        self._open.append(waiting := _OpenAsk(ask, asyncio.get_running_loop().create_future()))
        self._changed.set()
        return await waiting.reply
