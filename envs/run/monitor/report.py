"""What a training run tells its user and W&B."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from envs.core.config.parts import POLICY
from envs.core.config.schema import EnvConfig
from envs.core.every import Every
from envs.run.monitor.console import StatusDisplay, as_line
from envs.run.monitor.tracker import Tracker
from envs.run.play.cohort_result import CohortResult, SampleTurn
from envs.training.metrics import Ratios

log = logging.getLogger(__name__)

_WANDB_SECONDS = 60
# W&B makes files of each table. So they come ever further apart: about 70 on the first day, and 110 in a month.
_TABLE_SECONDS = 10
_TABLE_SPACING = 1.1
_WARNING_SECONDS = 60
_CUT_OFF_ALARM = 0.2
_DEFAULT_ALARM = 0.5
_TIES_ALARM = 3
BOTTLENECKS = ("endpoints", "gate", "cpu", "max_num_workers", "max_cost", "rollout_server")


def conduct_warnings(conduct: Ratios) -> dict[str, str]:
    """By metric, a warning for each model whose replies are often cut off or unusable."""
    warnings = {}
    for key, rate in conduct.values().items():
        model, _, metric = key.removeprefix("models/").rpartition("/")
        if metric == "cut_off_rate" and rate > _CUT_OFF_ALARM:
            warnings[key] = (
                f"{rate:.0%} of the replies of {model} were cut off at its reply limit. "
                "Raise max_reply_tokens, or have it think less."
            )
        elif metric == "default_rate" and rate > _DEFAULT_ALARM and model != POLICY:
            warnings[key] = (
                f"The opponent {model} left {rate:.0%} of its choices to the default, so it is hardly playing. "
                "Read its replies in the records."
            )
    return warnings


class Report:
    """A training run's figures and warnings, gathered from its cohorts for the status, the log and W&B."""

    def __init__(self, game: str, env: EnvConfig, totals: Counter[str]) -> None:
        self.tracker = Tracker()
        self.totals = totals
        self.whole_run = Ratios()
        self._env = env
        self._prefix = f"{game}_train"
        self._display = StatusDisplay()
        # Since the last log to W&B, and since the last warnings.
        self._unlogged = Ratios()
        self._unlogged_games: Counter[str] = Counter()
        self._conduct = Ratios()
        self._turns: deque[SampleTurn] = deque(maxlen=env.num_rollouts_to_keep)
        self._ties_in_a_row = 0
        self._warnings = Every(_WARNING_SECONDS)
        self._wandb_clock = Every(_WANDB_SECONDS)
        self._tables = 0
        self._table_at = 0.0
        self._step: int | None = None
        self._bottleneck = ""
        self._began = self._seen_at = time.monotonic()
        self._rate_marks: dict[str, tuple[float, int]] = dict.fromkeys(("display", "wandb"), (self._seen_at, 0))

    def add_cohort(
        self, cohort_id: str, result: CohortResult[Any], prefixes: Sequence[str], steps_spanned: int
    ) -> None:
        self.totals.update(voids=result.voids, cohorts_dropped=int(result.dropped), calls_saved=result.calls_saved)
        if any(end.reward_failed for end in result.ends):
            self.totals["cohorts_unscored"] += 1
            log.warning("Cohort %s is dropped: the reward could not score a match of it.", cohort_id)
        elif result.dropped:
            log.warning("Cohort %s is dropped: a match of it was void twice.", cohort_id)
        if not result.whole:
            return
        if not result.policy_was_called and self._warnings.due("no rows"):
            log.warning("Cohort %s gave no rows: no call of the policy's was answered.", cohort_id)
        self.totals.update(cohorts=1, ties=int(result.encoded.tied), matches=len(result.ends))
        for ratios in (self._unlogged, self.whole_run, self._conduct):
            ratios.merge(result.metrics)
            ratios.add(f"{self._prefix}/steps_per_cohort", steps_spanned)
        self._unlogged_games.update(dict.fromkeys(prefixes, len(result.ends)))
        self._turns += result.turns
        self._warn(result.encoded.tied)

    def update(
        self, step: int, bottleneck: str, gauges: Mapping[str, float], more: Callable[[], dict[str, str]]
    ) -> None:
        """Note what holds the run back, and show a status or log to W&B if either is due. Call it often."""
        now = time.monotonic()
        for name in BOTTLENECKS:
            self._unlogged.add(
                f"held_by/{name}", (now - self._seen_at) * (name == self._bottleneck), now - self._seen_at
            )
        # The first look comes before any cohort has had time to start, and so tells nothing.
        self._seen_at, self._bottleneck = now, bottleneck if self._bottleneck else "-"
        if self._display.due():
            held_by = {"held back by": self._bottleneck.replace("_s", " s")}
            self._display.show(self._status(step, gauges) | held_by | more())
        if self._wandb_clock.due() or step != self._step:
            self._log(step, gauges)

    def close(self, step: int, gauges: Mapping[str, float]) -> None:
        self._display.close()
        self._warn_of_conduct()
        self._log(step, gauges, last=True)
        self._rate_marks["display"] = self._rate_marks["wandb"] = (self._began, 0)
        if gauges["calls"] or self.totals["cohorts"]:
            log.info("Done: %s", as_line(self._status(step, gauges)))
        self.tracker.finish()

    def _status(self, step: int, gauges: Mapping[str, float]) -> dict[str, str]:
        def mean(name: str, form: str) -> str:
            value = self.whole_run.get(name if "/" in name else f"{self._prefix}/{name}")
            return "-" if value is None else format(value, form)

        spans = f"{mean('steps_per_cohort', '.1f')} steps, {mean('weight_versions_per_cohort', '.1f')} versions"
        status = {
            "step": str(step),
            "cohorts": f"{self.totals['cohorts']} done, {gauges['cohorts_in_play']} in play",
            "groups sent": str(self.totals["groups_sent"]),
            "queue": f"{gauges['rows_queued']} rows",
            "calls": f"{gauges['calls_in_flight']} out, {gauges['calls_waiting']} waiting",
            "tokens/s": f"{self._tokens_per_second('display', gauges):.0f}",
            "score": mean("avg_score", ".2f"),
            "invalid": mean("invalid_share", ".0%"),
            "fillers": mean("filler_share", ".0%"),
            "ties": str(self.totals["ties"]),
            "retries": str(gauges["retries"]),
            "voids": str(self.totals["voids"]),
            "a cohort spans": spans,
        }
        if gauges["filtered"]:
            status["filtered"] = str(gauges["filtered"])
        if gauges["cost"]:
            status["cost"] = f"{gauges['cost']:.2f}"
        for key in self.whole_run.counts:
            if key.endswith("/cut_off_rate"):
                model = key.removesuffix("/cut_off_rate")
                rates = f"{mean(key, '.0%')} cut off, {mean(f'{model}/default_rate', '.0%')} defaults"
                status[model.removeprefix("models/")] = rates
        return status | {
            name.replace("_", " "): str(n)
            for name in ("calls_saved", "cohorts_replayed", "cohorts_unscored", "groups_unsure", "groups_lost")
            if (n := self.totals[name])
        }

    def _log(self, step: int, gauges: Mapping[str, float], *, last: bool = False) -> None:
        self._step = step
        metrics: dict[str, object] = {f"{prefix}/num_games": count for prefix, count in self._unlogged_games.items()}
        if self._unlogged_games and self._turns and (last or time.monotonic() >= self._table_at):
            self._table_at = time.monotonic() + _TABLE_SECONDS * _TABLE_SPACING**self._tables
            self._tables += 1
            metrics[f"{self._prefix}/sample_turns"] = self.tracker.table(SampleTurn._fields, self._turns)
        metrics |= self._unlogged.values()
        self._unlogged_games.clear()
        run = {**self.totals, **gauges, "tokens_per_second": self._tokens_per_second("wandb", gauges)}
        self.tracker.log(step, metrics | {f"run/{name}": value for name, value in run.items()})
        self._unlogged = Ratios()

    def _tokens_per_second(self, reader: str, gauges: Mapping[str, float]) -> float:
        then, tokens_then = self._rate_marks[reader]
        now, tokens = self._rate_marks[reader] = (time.monotonic(), int(gauges["reply_tokens"]))
        return (tokens - tokens_then) / max(now - then, 1e-3)

    def _warn(self, tied: bool) -> None:
        if self._warnings.due("conduct"):
            self._warn_of_conduct()
        self._ties_in_a_row = self._ties_in_a_row + 1 if tied else 0
        alarming = self._ties_in_a_row >= min(_TIES_ALARM, self.totals["cohorts"])
        if alarming and self._env.ensure_scores_are_not_same and self._warnings.due("ties"):
            log.warning(
                "Every match tied in the last %d cohort(s), so they sent no group: equal scores teach nothing. "
                "The policy's invalid share is %.0f%%. If it is high, mend the prompt or max_reply_tokens; "
                "else play longer games or raise group_size. ensure_scores_are_not_same: false sends ties.",
                self._ties_in_a_row,
                100 * (self.whole_run.get(f"{self._prefix}/invalid_share") or 0),
            )

    def _warn_of_conduct(self) -> None:
        for warning in conduct_warnings(self._conduct).values():
            log.warning("%s", warning)
        self._conduct = Ratios()
