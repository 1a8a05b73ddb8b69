"""What is played, as plain data that any process can take up. Each job gives back plain data too."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from envs.core.disk import Disk
from envs.core.record import End, Record, Setup
from envs.core.recorder import Recorder
from envs.evaluation.samples import Sample, sample_of
from envs.run.models.model_set import ModelSet
from envs.run.play.cohort_result import CohortResult, Encoder, Item, result_of
from envs.run.play.record_store import record_path
from envs.run.play.runner import MatchRunner
from envs.training.metrics import Ratios, add_model_conduct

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
class Evaluated:
    """What an evaluation takes from a match that is finished or void."""

    sample: Sample
    conduct: Ratios
    weight_versions: list[str]
    end: End
    # How many attempts at its calls a host's filter or a refusal stopped.
    filtered: int

    @classmethod
    def of(cls, record: Record) -> "Evaluated":
        assert record.end
        conduct, versions = Ratios(), []
        if record.finished:
            add_model_conduct(conduct, record)
            versions = [version for call in record.policy_calls for version in call.weight_versions]
        filtered = sum(call.filtered for call in record.calls) + record.end.filtered
        return cls(sample_of(record), conduct, list(dict.fromkeys(versions)), record.end, filtered)


@dataclass(frozen=True)
class MatchJob:
    """The job of one attempt at a match of an evaluation. It gives None where the spending cap stopped it."""

    setup: Setup
    path: Path | None
    earlier: Record | None

    @property
    def name(self) -> str:
        return self.setup.match_id

    async def run(self, runner: MatchRunner, models: ModelSet, disk: Disk) -> Evaluated | None:
        recorder = Recorder(self.setup, self.path, self.earlier, disk)
        end = await runner.play_match(recorder, models)
        return None if end.status == "stopped" else Evaluated.of(recorder.record)
