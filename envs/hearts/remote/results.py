"""The results of the deals that a folder holds, with how much of them was the policy's own play."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from envs.cli.tables import print_results, print_table
from envs.core.config.schema import Config, EnvConfig
from envs.core.disk import CannotWrite
from envs.core.record import Record, weight_versions_of
from envs.evaluation.folder import EvaluationFolder
from envs.evaluation.identity import Identity
from envs.evaluation.samples import Sample, sample_of
from envs.hearts.cards import SEATS
from envs.hearts.remote.deal import CARD_KINDS
from envs.run.evaluate.metrics import metrics_of
from envs.run.monitor.report import conduct_warnings
from envs.run.monitor.results_report import log_as_a_run, log_metrics
from envs.training.metrics import Ratios, add_model_conduct

log = logging.getLogger(__name__)

_PLACES = range(1, len(SEATS) + 1)


class Results:
    """The results of the deals in one folder.

    A server deals afresh each time, so a second visit adds to a folder and does not resume it.
    """

    def __init__(self, folder: EvaluationFolder, identity: Identity, config: Config[EnvConfig]) -> None:
        self._folder = folder
        self._identity = identity
        self._config = config
        self._began = time.monotonic()
        self._conduct = Ratios()
        self._weight_versions: dict[str, None] = {}
        self._is_file_behind = False
        # Why the results are not in the folder, where `conclude` could not save them.
        self.unsaved: CannotWrite | None = None
        self.samples = folder.samples()
        self.earlier = len(self.samples)

    def begin(self) -> None:
        self._folder.begin(self._identity, self._config.public())
        self._folder.write_samples(self.samples)
        if self.earlier:
            log.info("%s already holds %d deals, and these are added to them.", self._folder.path, self.earlier)

    def add(self, record: Record) -> None:
        if record.finished:
            add_model_conduct(self._conduct, record)
            self._weight_versions |= dict.fromkeys(weight_versions_of(record.calls))
        if record.finished or record.void:
            self.samples.append(sample_of(record))
            self._append(self.samples[-1])

    def conclude(self, deals_due: int | None, *, complete: bool) -> dict[str, Any]:
        """The contents of metrics.json, saved if the disk allows. It takes seconds."""
        extra = {
            "complete": complete,
            "weight_versions": list(self._weight_versions),
            "models": {name.removeprefix("models/"): value for name, value in self._conduct.values().items()},
        }
        scheduled = max(len(self.samples), self.earlier + (deals_due or 0))
        seconds = time.monotonic() - self._began
        metrics = metrics_of(self._identity, self.samples, scheduled=scheduled, seconds=seconds, extra=extra)
        metrics["results"]["all"] |= _totals(self.samples)
        try:
            # The file may lack some, or have been deleted.
            self._folder.write_samples(self.samples)
            self._folder.write_metrics(metrics)
        except CannotWrite as error:
            self.unsaved = error
        return metrics

    def show(self, metrics: dict[str, Any]) -> None:
        overall = metrics["results"]["all"]
        if overall["num_completed"]:
            print_results(metrics)
            header = [*(f"place {place}" for place in _PLACES), "total penalty"]
            counts = [*(overall[f"num_place_{place}"] for place in _PLACES), overall["total_penalty"]]
            print_table("Places and penalties", header, [list(map(str, counts))])
        for warning in conduct_warnings(self._conduct).values():
            log.warning("%s", warning)
        if overall["policy_share"] is not None:
            chosen, invalid, late, failed = (overall[f"num_{kind}_cards"] for kind in CARD_KINDS)
            decisions = chosen + invalid + late + failed
            print(f"THE POLICY ITSELF PLAYED {overall['policy_share']:.1%} OF ITS CARDS: {chosen} of {decisions}.")
            if chosen < decisions:
                print(f"duck played {late} for late replies and {failed} for failed calls; {invalid} were invalid.")
            if late:
                log.warning("These scores are partly duck's. Lower max_reply_tokens, or play fewer deals at once.")
        if not self.unsaved:
            print(f"Results and records: {self._folder.path}")

    def log_to_wandb(self, name: str, metrics: dict[str, Any], prompts_hash: str) -> None:
        log_it = partial(log_metrics, metrics=metrics, samples=self.samples, step=self._config.env.checkpoint_step or 0)
        log_as_a_run(name, self._config, "evaluate", prompts_hash, log_it)

    def _append(self, sample: Sample) -> None:
        if self._is_file_behind:
            return
        try:
            self._folder.add_sample(sample)
        except CannotWrite as error:
            self._is_file_behind = True
            log.warning("%s We play on, and try again when we leave.", error)


def _totals(samples: Sequence[Sample]) -> dict[str, float | None]:
    finished = [sample.measures for sample in samples if sample.status == "finished"]
    cards = {kind: round(sum(measures[f"avg_{kind}_cards"] for measures in finished)) for kind in CARD_KINDS}
    places = Counter(round(measures["avg_place"]) for measures in finished)
    return {
        "policy_share": cards["chosen"] / sum(cards.values()) if any(cards.values()) else None,
        **{f"num_{kind}_cards": count for kind, count in cards.items()},
        **{f"num_place_{place}": places[place] for place in _PLACES},
        "total_penalty": round(sum(measures["avg_penalty"] for measures in finished)),
    }
