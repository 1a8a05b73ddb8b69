"""An evaluation's samples as metrics.json, whoever played the matches."""

from collections.abc import Mapping, Sequence
from typing import Any

from envs.evaluation.identity import Identity
from envs.evaluation.samples import Sample

_WORST_KEPT = 10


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
        "num_filtered": 0,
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
        **({"worst_decisions": _worst_decisions(samples)} if identity.expert else {}),
    }


def _worst_decisions(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    every = [{"match_id": s.match_id, **review.model_dump()} for s in samples for review in s.worst_decisions or ()]
    return sorted(every, key=lambda each: (-each["loss"], each["match_id"]))[:_WORST_KEPT]
