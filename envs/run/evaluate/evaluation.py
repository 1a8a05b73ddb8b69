"""Playing one evaluation, from nothing or from where an earlier run left its folder."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from envs.core.config.schema import POLICY, Config, EnvConfig
from envs.core.record import Setup
from envs.core.tasks import gather_or_cancel
from envs.evaluation.folder import EvaluationFolder
from envs.evaluation.identity import differences, identity_of
from envs.evaluation.samples import Sample
from envs.run.evaluate.schedule import eval_lineups, eval_setups
from envs.run.models.model_set import ModelSet
from envs.run.monitor.results_report import metrics_of
from envs.run.play.executor import Executor, WorkerLost
from envs.run.play.jobs import Evaluated, MatchJob
from envs.run.play.runner import MatchRunner
from envs.training.metrics import Ratios
from proxy.routing.budget import Budget

log = logging.getLogger(__name__)


class Evaluation:
    def __init__(self, runner: MatchRunner, config: Config[EnvConfig], folder: EvaluationFolder | None) -> None:
        spec, prompts_hash = runner.spec, runner.prompts.hash
        self._runner = runner
        self._config = config
        self._folder = folder
        self._began = time.monotonic()
        self.identity = identity_of(spec, config, eval_lineups(spec, config.env), prompts_hash)
        if folder:
            self.identity = folder.take_over(spec, self.identity)
        self._setups = list(eval_setups(spec, config, self.identity.episodes, prompts_hash))
        self._samples: dict[str, Sample] = {}
        self._weight_versions: dict[str, None] = {}
        self.conduct = Ratios()
        self.spent_before = 0.0
        # Where fewer episodes are asked for than before, those beyond stay if they are finished, and are not played.
        asked = sum(1 for _ in eval_setups(spec, config, config.env.eval_episodes, prompts_hash))
        finished = [self._has_finished(setup) for setup in self._setups]
        self.to_play = deque(setup for setup, done in zip(self._setups[:asked], finished, strict=False) if not done)
        self._setups = [setup for at, setup in enumerate(self._setups) if at < asked or finished[at]]

    @property
    def scheduled(self) -> int:
        return len(self._setups)

    @property
    def samples(self) -> list[Sample]:
        return [self._samples[setup.match_id] for setup in self._setups if setup.match_id in self._samples]

    async def play(
        self, executor: Executor, model_set: ModelSet, budget: Budget, on_match: Callable[[], None] = lambda: None
    ) -> None:
        self._begin(model_set)

        async def work() -> None:
            while self.to_play and not budget.exhausted:
                setup = self.to_play.popleft()
                if evaluated := await self._play(setup, executor, model_set):
                    self._keep(setup, evaluated)
                    if self._folder:
                        self._folder.add_sample(evaluated.sample)
                    on_match()

        await gather_or_cancel(work() for _ in range(min(len(self.to_play), self._config.env.max_eval_workers)))

    def conclude(self, steps: tuple[int, int] | None = None) -> dict[str, Any]:
        """The contents of metrics.json, saved if there is a folder. It takes seconds."""
        extra = {
            "steps": steps,
            "weight_versions": list(self._weight_versions),
            "models": {name.removeprefix("models/"): value for name, value in self.conduct.values().items()},
        }
        seconds = time.monotonic() - self._began
        metrics = metrics_of(self.identity, self.samples, scheduled=self.scheduled, seconds=seconds, extra=extra)
        if self._folder:
            self._folder.write_samples(self.samples)
            self._folder.write_metrics(metrics)
        return metrics

    def _begin(self, model_set: ModelSet) -> None:
        policy, before = model_set.by_name.get(POLICY), self.identity.transcript
        transcript = policy and (self._config.env.transcript if policy.template else "fresh")
        self.identity = self.identity.model_copy(update={"transcript": transcript})
        if self._folder:
            if before and before != transcript:
                raise self._folder.holds_another([*differences("the policy's transcript", before, transcript)])
            self._folder.begin(self.identity, self._config.public())
            self._folder.write_samples(self.samples)

    def _has_finished(self, setup: Setup) -> bool:
        """A match that was void counts as unfinished: its endpoint may be back."""
        for attempt in (setup, setup.again()):
            if record := self._folder and self._folder.earlier_record(attempt):
                self.spent_before += sum(call.cost for call in record.calls)
                if record.finished:
                    self._keep(setup, Evaluated.of(record))
                    return True
        return False

    async def _play(self, setup: Setup, executor: Executor, model_set: ModelSet) -> Evaluated | None:
        folder, again = self._folder, setup.again()
        for attempt in (again,) if folder and folder.record_path(again).exists() else (setup, again):
            evaluated = await self._attempt(attempt, executor, model_set)
            if not (evaluated and evaluated.sample.status == "void"):
                break
        return evaluated

    async def _attempt(self, setup: Setup, executor: Executor, model_set: ModelSet) -> Evaluated | None:
        folder = self._folder
        while True:
            path, earlier = (folder.record_path(setup), folder.earlier_record(setup)) if folder else (None, None)
            if path and earlier and self._runner.spec.driver:
                # A program from outside cannot be put back where it was.
                path.rename(path.with_suffix(f".{time.time_ns()}.abandoned"))
                earlier = None
            with suppress(WorkerLost):
                return await executor.play(MatchJob(setup, path, earlier), model_set)

    def _keep(self, setup: Setup, evaluated: Evaluated) -> None:
        self.conduct.merge(evaluated.conduct)
        self._weight_versions |= dict.fromkeys(evaluated.weight_versions)
        self._samples[setup.match_id] = evaluated.sample
