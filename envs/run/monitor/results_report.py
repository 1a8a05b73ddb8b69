"""An evaluation's results in W&B."""

from collections.abc import Mapping, Sequence
from typing import Any

from envs.core.config.schema import Config
from envs.evaluation.samples import Sample
from envs.run.monitor.tracker import CHECKPOINT, Tracker

_MATCH_COLUMNS = ("match_id", "seed", "seat", "lineup", "status", "score")


def log_metrics(tracker: Tracker, metrics: Mapping[str, Any], samples: Sequence[Sample], step: int) -> None:
    prefix = f"{metrics['game']}_eval"
    row: dict[str, Any] = {CHECKPOINT: step, f"{prefix}/complete": int(metrics["complete"])}
    for part, values in [*metrics["results"].items(), ("models", metrics["models"])]:
        place = prefix if part == "all" else f"{prefix}/{part.replace(':', '/', 1)}"
        row |= {f"{place}/{name}": value for name, value in values.items() if value is not None}
    if metrics["steps"]:
        row[f"{prefix}/first_step"], row[f"{prefix}/last_step"] = metrics["steps"]
    matches = [[*(getattr(s, name) for name in _MATCH_COLUMNS), s.measures.get("win_rate")] for s in samples]
    tracker.log(step, row | {f"{prefix}/matches": tracker.table((*_MATCH_COLUMNS, "won"), matches)})


def log_as_a_run(
    name: str, config: Config[Any], prompts_hash: str, metrics: Mapping[str, Any], samples: Sequence[Sample]
) -> bool:
    """Log an evaluation that stands by itself as a W&B run, and say if that worked. It blocks for seconds."""
    tracker = Tracker()
    tracker.start(config, name=name, job="evaluate", prompts_hash=prompts_hash)
    log_metrics(tracker, metrics, samples, config.env.checkpoint_step or 0)
    tracker.finish()
    return tracker.has_logged
