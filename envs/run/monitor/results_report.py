"""An evaluation's samples as metrics.json and as a row for W&B, whoever played the matches."""

from collections.abc import Mapping, Sequence
from typing import Any

from envs.core.config.schema import Config
from envs.evaluation.identity import Identity
from envs.evaluation.samples import Sample
from envs.run.monitor.tracker import CHECKPOINT, Tracker

_MATCH_COLUMNS = ("match_id", "seed", "seat", "lineup", "status", "score")


def metrics_of(
    identity: Identity, samples: Sequence[Sample], *, scheduled: int, seconds: float, extra: Mapping[str, Any]
) -> dict[str, Any]:
    """The contents of metrics.json, with `extra` at its top level. It takes seconds."""
    from envs.evaluation.results import results_of

    policy = identity.policy
    return {
        "format": identity.format,
        "version": identity.version,
        "game": identity.game,
        "complete": len(samples) >= scheduled,
        "num_scheduled": scheduled,
        "steps": None,
        "weight_versions": [],
        "models": {},
        **extra,
        "config_general": {
            "model_name": policy.get("bot") or policy["model_name"],
            "checkpoint_step": policy["checkpoint_step"],
            "transcript": identity.transcript,
            "total_evaluation_time_seconds": f"{seconds:.1f}",
        },
        "results": results_of(samples),
    }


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
) -> None:
    """For an evaluation that stands by itself. It blocks for seconds."""
    tracker = Tracker()
    tracker.start(config, name=name, job="evaluate", prompts_hash=prompts_hash)
    log_metrics(tracker, metrics, samples, config.env.checkpoint_step or 0)
    tracker.finish()
