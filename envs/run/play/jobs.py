"""What is played, as plain data that any process can take up. Each job gives back plain data too."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from envs.core.disk import Disk
from envs.core.record import End, Record, Setup
from envs.core.recorder import Recorder
from envs.run.models.model_set import ModelSet
from envs.run.play.cohort_result import CohortResult, Encoder, Item, result_of
from envs.run.play.record_store import record_path
from envs.run.play.runner import MatchRunner

Result = TypeVar("Result", covariant=True)


class Job(Protocol[Result]):
    """Matches to play, as one unit of an executor's work."""

    @property
    def name(self) -> str: ...

    async def run(self, runner: MatchRunner, models: ModelSet, disk: Disk) -> Result: ...


@dataclass(frozen=True)
class CohortJob(Generic[Item]):
    """The job of playing one cohort's matches, and encoding them for a sink."""

    setups: list[Setup]
    # Where the records go. None: they are not saved.
    folder: Path | None
    encode: Encoder[Item]
    # Whether a void match gets a second attempt.
    repeat: bool = True

    @property
    def name(self) -> str:
        return self.setups[0].cohort_id

    async def run(self, runner: MatchRunner, models: ModelSet, disk: Disk) -> CohortResult[Item]:
        """Play the cohort. Once all its matches have finished it cannot be cancelled, so a run that stops sends it."""
        last_attempts: dict[int, Recorder] = {}

        def recorder_for(setup: Setup) -> Recorder:
            last_attempts[setup.index] = Recorder(setup, self.folder and record_path(self.folder, setup), disk=disk)
            return last_attempts[setup.index]

        async def conclude() -> CohortResult[Item]:
            async with runner.unpacking:
                return await result_of([last_attempts[index] for index in sorted(last_attempts)], models, self.encode)

        try:
            await runner.play_cohort(self.setups, models, recorder_for, repeat=self.repeat)
        except asyncio.CancelledError:
            if sum(recorder.status == "finished" for recorder in last_attempts.values()) < len(self.setups):
                raise
        concluding = asyncio.create_task(conclude())
        with suppress(asyncio.CancelledError):
            await asyncio.shield(concluding)
        return await concluding


@dataclass(frozen=True)
class MatchJob(Generic[Result]):
    """The job of one attempt at a scheduled match. It gives the match's end, and its summary unless it was stopped."""

    setup: Setup
    path: Path | None
    earlier: Record | None
    summarise: Callable[[Record], Result]

    @property
    def name(self) -> str:
        return self.setup.match_id

    async def run(self, runner: MatchRunner, models: ModelSet, disk: Disk) -> tuple[End, Result | None]:
        recorder = Recorder(self.setup, self.path, self.earlier, disk)
        end = await runner.play_match(recorder, models)
        return end, None if end.status == "stopped" else self.summarise(recorder.record)
