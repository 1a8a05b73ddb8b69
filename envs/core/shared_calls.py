"""Asking an opponent model once for what several matches of a cohort want of it."""

import asyncio
import copy
import hashlib
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from pydantic_core import to_json

from envs.core.record import Call
from envs.core.tasks import cancel_all
from proxy.errors import CallableFailed, GaveUp

Result = TypeVar("Result")

# What a call took stands in the match that made it.
_AS_SHARED = {"shared": True, "cost": 0.0, "retries": 0, "retry_causes": (), "filtered": 0}


class SharedCalls:
    """One cohort's calls to opponent models. A call that several of its matches would make is made once."""

    def __init__(self, matches: int = 1) -> None:
        self._matches = matches
        # By seed, the keys that were asked for.
        self._asked: dict[int, list[bytes]] = defaultdict(list)
        self._open: set[asyncio.Task[Any]] = set()
        self._calls: dict[Hashable, asyncio.Task[Any]] = {}
        # The players of seats that became known only when they were called.
        self.seating: dict[str, str] = {}

    async def ask(self, seed: int, question: object, sample: Callable[[], Coroutine[Any, Any, Call]]) -> Call:
        """The call for `question`: another match's, or else a new one from `sample`.

        `seed` stands for the seat and the turn, and so for the model.
        """
        key = hashlib.blake2b(to_json([seed, question]), digest_size=16).digest()
        try:
            call, first = await self.once(key, sample)
        finally:
            self._forget_the_unshared(seed, key)
        return call if first else call.model_copy(update=_AS_SHARED)

    async def once(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Result]]) -> tuple[Result, bool]:
        """What `work` gives, unless another match has begun it under that key; and whether this one was first."""
        task = self._calls.get(key)
        first = task is None or (task.done() and task.exception() is not None)
        if task is None or first:
            task = self._calls[key] = asyncio.create_task(work())
            self._open.add(task)
            task.add_done_callback(self._open.discard)
        # Shielded, since the match that asked first may end while others still wait.
        try:
            return await asyncio.shield(task), first
        except CallableFailed:
            if first:
                raise
            # Nothing has tried it again, and one bad answer must not make the whole cohort void.
            return await self.once(key, work)
        except GaveUp as error:
            if first:
                raise
            shared = copy.copy(error)
            shared.cost, shared.filtered = 0, 0
            raise shared from None

    async def aclose(self) -> None:
        await cancel_all({*self._open, *self._calls.values()})

    def _forget_the_unshared(self, seed: int, key: bytes) -> None:
        """Note an ask, and once every match has made its own, drop the calls that only one of them wanted.

        After that only a second attempt can ask, and it comes only where the matches were alike.
        """
        (keys := self._asked[seed]).append(key)
        if len(keys) == self._matches > 1:
            for each in self._asked.pop(seed):
                if keys.count(each) == 1:
                    self._calls.pop(each, None)
