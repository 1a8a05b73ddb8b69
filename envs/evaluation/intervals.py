"""95% intervals."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

# scipy renamed it in 1.15.
_RNG_ARGUMENT = "rng" if "rng" in inspect.signature(stats.bootstrap).parameters else "random_state"
_RESAMPLES = 4000
_VALUES_AT_ONCE = 500_000


class Estimate(NamedTuple):
    """A mean with its 95% interval. With under two values there is no interval for a mean."""

    mean: float
    low: float | None
    high: float | None


def wilson(outcomes: Sequence[bool]) -> Estimate:
    """A rate with its Wilson score interval."""
    interval = stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    return Estimate(sum(outcomes) / len(outcomes), float(interval.low), float(interval.high))


def bootstrap(values: Sequence[float], seeds: Sequence[int]) -> Estimate:
    """A mean with its bootstrap interval. Matches with one seed are not independent, so they are drawn together."""
    mean = math.fsum(values) / len(values)
    _, cluster = np.unique(seeds, return_inverse=True)
    sums, sizes = np.bincount(cluster, weights=values), np.bincount(cluster)
    count = len(sums)
    if count < 2:
        return Estimate(mean, None, None)
    if min(values) == max(values):
        return Estimate(mean, mean, mean)
    # A plain percentile interval is too narrow for few values. This widens it as Student's t widens a normal one.
    t = float(stats.t.ppf(0.975, count - 1))
    level = 1 - 2 * stats.norm.sf(math.sqrt(count / (count - 1)) * t)
    seeded: dict[str, Any] = {_RNG_ARGUMENT: np.random.default_rng(0)}
    interval = stats.bootstrap(
        (sums, sizes),
        lambda total, size, axis: total.sum(axis) / size.sum(axis),
        paired=True,
        confidence_level=min(float(level), 1 - 1e-9),
        n_resamples=_RESAMPLES,
        batch=max(1, _VALUES_AT_ONCE // count),
        method="percentile",
        **seeded,
    ).confidence_interval
    # No resample can pass the least or the greatest value, so with very few the t interval is the wider.
    margin = t * math.sqrt(float(((sums - mean * sizes) ** 2).sum()) * count / (count - 1)) / len(values)
    return Estimate(mean, min(float(interval.low), mean - margin), max(float(interval.high), mean + margin))


def paired_rates(gaps: Sequence[float]) -> Estimate:
    """The difference of two paired rates, from gaps of -1, 0 and 1, with Bonett and Price's interval.

    Unlike a bootstrap's, it has width when all gaps are 0.
    """
    count = len(gaps) + 2
    up, down = ((gaps.count(sign) + 1) / count for sign in (1, -1))
    margin = 1.96 * math.sqrt((up + down - (up - down) ** 2) / count)
    return Estimate(sum(gaps) / len(gaps), max(-1.0, up - down - margin), min(1.0, up - down + margin))
