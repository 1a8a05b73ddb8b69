"""Playing one evaluation, and gathering its results."""

import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.record import Record, Setup, weight_versions_of
from envs.evaluation.corrections import REVISION
from envs.evaluation.folder import EvaluationFolder
from envs.evaluation.identity import Identity, identity_of
from envs.evaluation.samples import Sample, sample_of
from envs.run.assembly import Assembly
from envs.run.evaluate.metrics import metrics_of
from envs.run.evaluate.schedule import eval_lineups, eval_setups
from envs.run.evaluate.scheduled_matches import ScheduledMatches
from envs.run.models.model_set import ModelSet
from envs.training.metrics import Ratios, add_model_conduct


@dataclass(frozen=True)
class Evaluated:
    """What an evaluation takes from a match that is finished or void."""

    sample: Sample
    conduct: Ratios
    weight_versions: list[str]
    # How many attempts at its calls a host's filter or a refusal stopped.
    filtered: int

    @classmethod
    def of(cls, record: Record) -> "Evaluated":
        assert record.end
        conduct, versions = Ratios(), []
        if record.finished:
            add_model_conduct(conduct, record)
            versions = weight_versions_of(record.policy_calls)
        filtered = sum(call.filtered for call in record.calls) + record.end.filtered
        return cls(sample_of(record), conduct, versions, filtered)


def as_played(identity: Identity, models: ModelSet) -> Identity:
    """The identity with what is known only once the policy is connected."""
    policy = models.by_name.get(POLICY)
    transcript = policy and (models.config.env.transcript if policy.template else "fresh")
    tokenizer = policy and policy.template and (policy.template.name or "unnamed")
    quirks = tuple(sorted(policy.template.quirks)) if policy and policy.template else ()
    played = {"transcript": transcript, "tokenizer": tokenizer, "template_quirks": quirks, "revision": REVISION}
    return identity.model_copy(update=played)


class Evaluation(ScheduledMatches[Evaluated]):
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
        super().__init__(assembly, folder, config.env.max_eval_workers, Evaluated.of)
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
        self._filtered = 0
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

    def _keep(self, setup: Setup, evaluated: Evaluated, *, is_new: bool) -> None:
        self.conduct.merge(evaluated.conduct)
        self._filtered += evaluated.filtered
        self._weight_versions |= dict.fromkeys(evaluated.weight_versions)
        self._samples[setup.match_id] = evaluated.sample
        if is_new and self._folder:
            self._folder.add_sample(evaluated.sample)
