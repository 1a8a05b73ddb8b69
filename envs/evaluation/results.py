"""Samples to results: overall, by seat and by line-up."""

from collections.abc import Sequence

from envs.evaluation.intervals import bootstrap, wilson
from envs.evaluation.samples import Sample

Metrics = dict[str, float | None]

# The means that are known to lie between 0 and 1, in every game.
_SHARES = ("invalid_share", "rejected_share")


def results_of(samples: Sequence[Sample]) -> dict[str, Metrics]:
    slices: dict[str, list[Sample]] = {"all": list(samples)}
    for kind in ("seat", "lineup"):
        for sample in samples:
            slices.setdefault(f"{kind}:{getattr(sample, kind)}", []).append(sample)
    return {name: _metrics(own) for name, own in slices.items()}


def _metrics(samples: Sequence[Sample]) -> Metrics:
    finished = [sample for sample in samples if sample.status == "finished"]
    metrics: Metrics = {"num_completed": len(finished), "num_void": len(samples) - len(finished)}
    names = dict.fromkeys(["avg_score", "win_rate", *(name for sample in finished for name in sample.measures)])
    if not all("rejected_share" in sample.measures for sample in finished):
        names.pop("rejected_share", None)  # Some were played before it was counted.
    for name in names:
        values = [sample.measures.get(name, 0.0) for sample in finished]
        if not values:
            estimate: Sequence[float | None] = (None, None, None)
        elif all(isinstance(value, bool) for value in values):
            estimate = wilson([bool(value) for value in values])
        else:
            estimate = mean, low, high = bootstrap(values, [sample.seed for sample in finished])
            if name in _SHARES and low is not None and high is not None:
                estimate = mean, max(0.0, low), min(1.0, high)
        metrics |= dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
    return metrics
