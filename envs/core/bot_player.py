"""A bot as a player. However long it thinks, the other matches go on."""

import asyncio
import inspect
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from envs.core.game import Bot, Decision, Reading
from envs.core.players import Place, Play
from envs.core.search_bot import SearchBot

_SLOW_SECONDS = 0.02
# How many quick calls in a row bring a bot onto the event loop: at first, and after a slow one.
_FIRST_TRIAL = 8
_LATER_TRIAL = 200
_MOST_THREADS = 256


class BotPlayer:
    """A bot as a player. One object serves all the bot's seats in all matches.

    A quick bot is called on the event loop, since a thread would cost more than the bot. A new or slow one is called in
    a thread, as a search bot always is, and an async one is awaited.
    """

    def __init__(self, bot: Bot, *, is_thread_safe: bool = False) -> None:
        """Unless it `is_thread_safe`, the bot is never called twice at once: it may keep a position, or a pipe."""
        self.is_slow = isinstance(bot, SearchBot)
        self._bot = bot
        self._is_thread_safe = is_thread_safe
        self._calls_on_trial = _FIRST_TRIAL
        # Calls overlap only where the bot waits on something. Python that computes gains nothing by more threads,
        # and each would take its turn at the interpreter's lock ahead of the event loop.
        self._may_overlap = False
        self._one_at_a_time = asyncio.Lock()
        self._threads = ThreadPoolExecutor(_MOST_THREADS if is_thread_safe else 1, "bot")

    def at(self, _place: Place) -> "BotPlayer":
        """The player for a seat, which for a bot is always this one."""
        return self

    async def act(self, decision: Decision[Any], turn: str, seed: int) -> Play:
        return Play(Reading(await self.choose(decision.view, random.Random(seed))))

    async def choose(self, view: object, rng: random.Random) -> Any:
        """The bot's action."""
        if isinstance(self._bot, SearchBot):
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._bot, view, rng)
        action = await self._call(view, rng) if self._calls_on_trial else self._on_the_loop(view, rng)
        if inspect.iscoroutine(action):
            self.is_slow, self._calls_on_trial = True, 0
            return await action
        return action

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _call(self, view: object, rng: random.Random) -> Any:
        if not self._may_overlap:
            async with self._one_at_a_time:
                if self._calls_on_trial and not self._may_overlap:
                    return await self._in_a_thread(view, rng)
        return await self._in_a_thread(view, rng) if self._calls_on_trial else self._on_the_loop(view, rng)

    def _on_the_loop(self, view: object, rng: random.Random) -> Any:
        began = time.perf_counter()
        action = self._bot(view, rng)
        if time.perf_counter() - began > _SLOW_SECONDS:
            self.is_slow, self._calls_on_trial, self._may_overlap = True, _LATER_TRIAL, False
        return action

    async def _in_a_thread(self, view: object, rng: random.Random) -> Any:
        def timed() -> tuple[Any, float, float]:
            began, cpu = time.perf_counter(), time.thread_time()
            return self._bot(view, rng), time.perf_counter() - began, time.thread_time() - cpu

        untouched = rng.getstate()
        try:
            action, seconds, cpu_seconds = await asyncio.get_running_loop().run_in_executor(self._threads, timed)
        except Exception:  # It may hold something that belongs to this thread, such as an SQLite connection.
            rng.setstate(untouched)
            self.is_slow, self._calls_on_trial = False, 0
            return self._on_the_loop(view, rng)
        if seconds > _SLOW_SECONDS:
            self.is_slow, self._calls_on_trial = True, _LATER_TRIAL
            self._may_overlap = self._is_thread_safe and cpu_seconds < _SLOW_SECONDS / 2
        elif self._calls_on_trial:
            self._calls_on_trial -= 1
            self.is_slow &= self._calls_on_trial > 0
        return action
