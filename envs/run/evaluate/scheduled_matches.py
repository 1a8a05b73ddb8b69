"""Playing a fixed list of matches, from nothing or from where an earlier run left their folder."""

import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from envs.core.failures import Failures
from envs.core.record import End, Record, Setup
from envs.core.tasks import gather_or_cancel
from envs.evaluation.match_folder import MatchFolder
from envs.run.assembly import Assembly
from envs.run.models.model_set import ModelSet
from envs.run.play.executor import WorkerLost
from envs.run.play.jobs import MatchJob

log = logging.getLogger(__name__)

VOIDS_TO_STOP = 8

Summary = TypeVar("Summary")


class ScheduledMatches(ABC, Generic[Summary]):
    """The base of an evaluation and a tournament. It resumes matches, repeats void ones, and stops at the cap.

    A subclass says which matches there are, and keeps a summary of each that is over.
    """

    def __init__(
        self, assembly: Assembly, folder: MatchFolder | None, at_once: int, summarise: Callable[[Record], Summary]
    ) -> None:
        """`summarise` runs where a match is played, so it must be a function that can be pickled."""
        self._assembly = assembly
        self._records = folder
        self._at_once = at_once
        self._summarise = summarise
        self._to_play: deque[Setup] = deque()
        self._spent_before = 0.0
        self._failures = Failures()
        # Why each match was void, since the last that finished.
        self._voids: list[str] = []
        # These do not count, or a few that are always void would keep every later sitting from going on.
        self._void_before: set[str] = set()

    @property
    @abstractmethod
    def scheduled(self) -> int:
        """How many matches there are in all."""

    @property
    def left(self) -> int:
        """How many matches are yet to begin or to go on."""
        return len(self._to_play)

    @property
    def players(self) -> list[str]:
        """Who plays in those."""
        names = (name for setup in self._to_play for name in (*setup.players.values(), *setup.opponents))
        return list(dict.fromkeys(names))

    def has_work(self) -> bool:
        """Whether matches remain that there is money for. What the folder has cost so far counts as spent."""
        budget = self._assembly.pools.budget
        budget.spent = max(budget.spent, self._spent_before)
        return bool(self._to_play) and not (budget.exhausted and self._spent_before)

    async def play(self, models: ModelSet, on_match: Callable[[], None] = lambda: None) -> None:
        self._begin(models)

        async def work() -> None:
            while self._may_go_on():
                setup = self._to_play.popleft()
                end, summary = await self._play(setup, models)
                if summary is None:
                    continue
                if end.status != "void":
                    self._voids.clear()
                elif setup.match_id not in self._void_before:
                    self._voids.append(end.reason)
                self._keep(setup, summary, is_new=True)
                on_match()
                if not end.game_failed:  # Those count among the voids.
                    self._failures.note([end])

        # Void matches end first, so those still in play may yet show that it is worth going on.
        while self._may_go_on():
            await gather_or_cancel(work() for _ in range(min(len(self._to_play), self._at_once)))
        if self._to_play and len(self._voids) >= VOIDS_TO_STOP:
            log.warning(
                "The %s stops, since its last %d matches were void. In the last, %s. Mend that.",
                *(self._records.noun if self._records else "evaluation", len(self._voids), self._voids[-1]),
            )

    @abstractmethod
    def _begin(self, models: ModelSet) -> None:
        """Write down what is played, or raise SetupError if it does not go with what the folder holds."""

    @abstractmethod
    def _keep(self, setup: Setup, summary: Summary, *, is_new: bool) -> None:
        """Take in a match that is finished or void. Unless it `is_new`, an earlier run played it."""

    def _has_finished(self, setup: Setup) -> bool:
        """Whether the folder holds this match finished. If so it is kept, and in any case its cost counts.

        A match that was void counts as unfinished: its endpoint may be back.
        """
        for attempt in (setup, setup.again()):
            if record := self._records and self._records.earlier_record(attempt):
                self._spent_before += record.cost
                if record.void:
                    self._void_before.add(setup.match_id)
                if record.finished:
                    self._keep(setup, self._summarise(record), is_new=False)
                    return True
        return False

    def _may_go_on(self) -> bool:
        return bool(self._to_play) and not self._assembly.pools.budget.exhausted and len(self._voids) < VOIDS_TO_STOP

    async def _play(self, setup: Setup, models: ModelSet) -> tuple[End, Summary | None]:
        """Play a match, with a second attempt if it is void. It has no summary where the spending cap stopped it."""
        folder, again = self._records, setup.again()
        for attempt in (again,) if folder and folder.record_path(again).exists() else (setup, again):
            end, summary = await self._attempt(attempt, models)
            if not end.is_worth_repeating:
                break
        return end, summary

    async def _attempt(self, setup: Setup, models: ModelSet) -> tuple[End, Summary | None]:
        """Play one attempt, from where any earlier record of it ends, and again if its worker is lost."""
        folder = self._records
        while True:
            path, earlier = (folder.record_path(setup), folder.earlier_record(setup)) if folder else (None, None)
            if path and earlier and self._assembly.spec.driver:
                # A program from outside cannot be put back where it was.
                path.rename(path.with_suffix(f".{time.time_ns()}.abandoned"))
                earlier = None
            with suppress(WorkerLost):
                return await self._assembly.executor.play(MatchJob(setup, path, earlier, self._summarise), models)
