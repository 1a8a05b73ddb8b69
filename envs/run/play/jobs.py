"""What is played, as plain data that any process can take up. Each job gives back plain data too."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from envs.core.disk import Disk
from envs.core.record import Record, Setup
from envs.core.recorder import Recorder
from envs.evaluation.samples import Sample, sample_of
from envs.run.models.model_set import ModelSet
from envs.run.play.cohort_result import CohortResult, result_of
from envs.run.play.record_store import record_path
from envs.run.play.runner import MatchRunner
from envs.training.metrics import Ratios, add_model_conduct

Result = TypeVar("Result", covariant=True)


class Job(Protocol[Result]):
    @property
    def name(self) -> str: ...

    async def run(self, runner: MatchRunner, model_set: ModelSet, disk: Disk) -> Result: ...


@dataclass(frozen=True)
class CohortJob:
    setups: list[Setup]
    # For the records. None: they are not saved.
    folder: Path | None

    @property
    def name(self) -> str:
        return self.setups[0].cohort_id

    async def run(self, runner: MatchRunner, model_set: ModelSet, disk: Disk) -> CohortResult:
        """Once all its matches have finished it cannot be cancelled, so that a run that stops still sends it."""
        last_attempts: dict[int, Recorder] = {}

        def recorder_for(setup: Setup) -> Recorder:
            last_attempts[setup.index] = Recorder(setup, self.folder and record_path(self.folder, setup), disk=disk)
            return last_attempts[setup.index]

        async def harvest() -> CohortResult:
            async with runner.unpacking:
                return await result_of([last_attempts[setup.index] for setup in self.setups], model_set)

        try:
            await runner.play_cohort(self.setups, model_set, recorder_for, repeat=True)
        except asyncio.CancelledError:
            if sum(recorder.status == "finished" for recorder in last_attempts.values()) < len(self.setups):
                raise
        harvesting = asyncio.create_task(harvest())
        with suppress(asyncio.CancelledError):
            await asyncio.shield(harvesting)
        return await harvesting


@dataclass(frozen=True)
class Evaluated:
    """What an evaluation takes from a match that is finished or void."""

    sample: Sample
    conduct: Ratios
    weight_versions: list[str]

    @classmethod
    def of(cls, record: Record) -> "Evaluated":
        conduct, versions = Ratios(), []
        if record.finished:
            add_model_conduct(conduct, record)
            versions = [version for call in record.policy_calls for version in call.weight_versions]
        return cls(sample_of(record), conduct, list(dict.fromkeys(versions)))


@dataclass(frozen=True)
class MatchJob:
    """One attempt at a match of an evaluation. It gives None where the spending cap stopped it."""

    setup: Setup
    path: Path | None
    earlier: Record | None

    @property
    def name(self) -> str:
        return self.setup.match_id

    async def run(self, runner: MatchRunner, model_set: ModelSet, disk: Disk) -> Evaluated | None:
        recorder = Recorder(self.setup, self.path, self.earlier, disk)
        end = await runner.play_match(recorder, model_set)
        return None if end.status == "stopped" else Evaluated.of(recorder.record)
