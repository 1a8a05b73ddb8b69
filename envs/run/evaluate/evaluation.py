"""Playing one evaluation, from nothing or from where an earlier run left its folder."""

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.failures import Failures
from envs.core.record import Setup
from envs.core.tasks import gather_or_cancel
from envs.evaluation.corrections import REVISION
from envs.evaluation.folder import EvaluationFolder
from envs.evaluation.identity import Identity, identity_of
from envs.evaluation.samples import Sample
from envs.run.assembly import Assembly
from envs.run.evaluate.metrics import metrics_of
from envs.run.evaluate.schedule import eval_lineups, eval_setups
from envs.run.models.model_set import ModelSet
from envs.run.play.executor import WorkerLost
from envs.run.play.jobs import Evaluated, MatchJob
from envs.training.metrics import Ratios

log = logging.getLogger(__name__)

VOIDS_TO_STOP = 8


def as_played(identity: Identity, models: ModelSet) -> Identity:
    """The identity with what is known only once the policy is connected."""
    policy = models.by_name.get(POLICY)
    transcript = policy and (models.config.env.transcript if policy.template else "fresh")
    tokenizer = policy and policy.template and (policy.template.name or "unnamed")
    quirks = tuple(sorted(policy.template.quirks)) if policy and policy.template else ()
    played = {"transcript": transcript, "tokenizer": tokenizer, "template_quirks": quirks, "revision": REVISION}
    return identity.model_copy(update=played)


class Evaluation:
    """One evaluation: its schedule, the matches that are still to play, and the samples of those that are over."""

    def __init__(
        self,
        assembly: Assembly,
        config: Config[EnvConfig],
        folder: EvaluationFolder | None,
        origins: Mapping[str, str] | None = None,
    ) -> None:
        """`origins` has the name of the function behind each player that is one."""
        spec, prompts_hash = assembly.spec, assembly.runner.prompts.hash
        self._assembly = assembly
        self._failures = Failures()
        self._config = config
        self._folder = folder
        self._began = time.monotonic()
        self.identity = identity_of(spec, config, eval_lineups(spec, config.env), assembly.runner.styles, origins)
        if reward := assembly.runner.reward:
            self.identity = self.identity.model_copy(update={"reward_code": reward.code})
        if folder:
            self.identity = folder.take_over(spec, self.identity)
        self._setups = list(eval_setups(spec, config, self.identity.episodes, prompts_hash))
        self._samples: dict[str, Sample] = {}
        self._weight_versions: dict[str, None] = {}
        self.conduct = Ratios()
        self._spent_before = 0.0
        self._filtered = 0
        # Why each match was void, since the last that finished.
        self._voids: list[str] = []
        # These do not count, or a few that are always void would keep every later sitting from going on.
        self._void_before: set[str] = set()
        # Where fewer episodes are asked for than before, those beyond stay if they are finished, and are not played.
        asked = sum(1 for _ in eval_setups(spec, config, config.env.eval_episodes, prompts_hash))
        listed = folder.finished_samples() if folder else {}
        finished = [self._is_only_listed(setup, listed) or self._has_finished(setup) for setup in self._setups]
        self._to_play = deque(setup for setup, done in zip(self._setups[:asked], finished, strict=False) if not done)
        self._setups = [setup for at, setup in enumerate(self._setups) if at < asked or finished[at]]

    @property
    def scheduled(self) -> int:
        return len(self._setups)

    @property
    def samples(self) -> list[Sample]:
        return [self._samples[setup.match_id] for setup in self._setups if setup.match_id in self._samples]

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
                if evaluated := await self._play(setup, models):
                    self._keep(setup, evaluated)
                    if evaluated.end.status != "void":
                        self._voids.clear()
                    elif setup.match_id not in self._void_before:
                        self._voids.append(evaluated.end.reason)
                    if self._folder:
                        self._folder.add_sample(evaluated.sample)
                    on_match()
                    if not evaluated.end.game_failed:  # Those count among the voids.
                        self._failures.note([evaluated.end])

        # Void matches end first, so those still in play may yet show that it is worth going on.
        while self._may_go_on():
            await gather_or_cancel(work() for _ in range(min(len(self._to_play), self._config.env.max_eval_workers)))
        if self._to_play and len(self._voids) >= VOIDS_TO_STOP:
            log.warning(
                "The evaluation stops, since its last %d matches were void. In the last, %s. Mend that.",
                *(len(self._voids), self._voids[-1]),
            )

    def _may_go_on(self) -> bool:
        return bool(self._to_play) and not self._assembly.pools.budget.exhausted and len(self._voids) < VOIDS_TO_STOP

    def conclude(self, steps: tuple[int, int] | None = None) -> dict[str, Any]:
        """The contents of metrics.json, saved if there is a folder. It takes seconds."""
        metrics = self.metrics(steps)
        self.save(metrics)
        return metrics

    def metrics(self, steps: tuple[int, int] | None = None) -> dict[str, Any]:
        extra = {
            "steps": steps,
            "num_filtered": self._filtered,
            "weight_versions": list(self._weight_versions),
            "models": {name.removeprefix("models/"): value for name, value in self.conduct.values().items()},
        }
        seconds = time.monotonic() - self._began
        return metrics_of(self.identity, self.samples, scheduled=self.scheduled, seconds=seconds, extra=extra)

    def save(self, metrics: Mapping[str, Any]) -> None:
        if self._folder:
            self._folder.write_samples(self.samples)
            self._folder.write_metrics(metrics)

    def _begin(self, models: ModelSet) -> None:
        self.identity = as_played(self.identity, models)
        if self._folder:
            self._folder.check_played_alike(self.identity)
            self._folder.begin(self.identity, self._config.public())
            self._folder.write_samples(self.samples)

    def _is_only_listed(self, setup: Setup, listed: Mapping[str, Sample]) -> bool:
        """Whether this match has a result, though its record was lost. If so that is kept, and its cost counts."""
        for attempt in (setup, setup.again()):
            if self._folder and attempt.match_id in listed and not self._folder.record_path(attempt).exists():
                self._samples[setup.match_id] = sample = listed[attempt.match_id]
                self._spent_before += sample.measures.get("avg_cost", 0)
                return True
        return False

    def _has_finished(self, setup: Setup) -> bool:
        """Whether the folder holds this match finished. If so its sample is kept, and in any case its cost counts.

        A match that was void counts as unfinished: its endpoint may be back.
        """
        for attempt in (setup, setup.again()):
            if record := self._folder and self._folder.earlier_record(attempt):
                self._spent_before += record.cost
                if record.void:
                    self._void_before.add(setup.match_id)
                if record.finished:
                    self._keep(setup, Evaluated.of(record))
                    return True
        return False

    async def _play(self, setup: Setup, models: ModelSet) -> Evaluated | None:
        """Play a match, with a second attempt if it is void. Gives None where the spending cap stopped it."""
        folder, again = self._folder, setup.again()
        for attempt in (again,) if folder and folder.record_path(again).exists() else (setup, again):
            evaluated = await self._attempt(attempt, models)
            if not (evaluated and evaluated.end.is_worth_repeating):
                break
        return evaluated

    async def _attempt(self, setup: Setup, models: ModelSet) -> Evaluated | None:
        """Play one attempt, from where any earlier record of it ends, and again if its worker is lost."""
        folder = self._folder
        while True:
            path, earlier = (folder.record_path(setup), folder.earlier_record(setup)) if folder else (None, None)
            if path and earlier and self._assembly.spec.driver:
                # A program from outside cannot be put back where it was.
                path.rename(path.with_suffix(f".{time.time_ns()}.abandoned"))
                earlier = None
            with suppress(WorkerLost):
                return await self._assembly.executor.play(MatchJob(setup, path, earlier), models)

    def _keep(self, setup: Setup, evaluated: Evaluated) -> None:
        self.conduct.merge(evaluated.conduct)
        self._filtered += evaluated.filtered
        self._weight_versions |= dict.fromkeys(evaluated.weight_versions)
        self._samples[setup.match_id] = evaluated.sample
