"""Agreement between advantages and values. Arrays are by position, decision and playout."""

import numpy as np

_RESAMPLES = 4000


def lasting_covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each position, over its decisions. It pairs only different playouts, so that shared luck cannot count."""
    _, decisions, playouts = first.shape
    first, second = (values - values.mean(axis=1, keepdims=True) for values in (first, second))
    products = first.sum(axis=2) * second.sum(axis=2) - (first * second).sum(axis=2)
    return products.sum(axis=1) / ((decisions - 1) * playouts * (playouts - 1))


def resampled_means(by_position: np.ndarray) -> np.ndarray:
    """The mean, then its bootstrap. Every call draws the same positions, so that results can be combined."""
    count = len(by_position)
    draws = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    return np.append(by_position.mean(), by_position[draws].mean(axis=1))


def true_variance(values: np.ndarray) -> np.ndarray:
    """Between a position's decisions, had each been played out without end."""
    return resampled_means(lasting_covariance(values, values)).clip(min=1e-12)


def measured_variance(values: np.ndarray) -> np.ndarray:
    return resampled_means(values.mean(axis=2).var(axis=1, ddof=1))


def correlations(advantages: np.ndarray, finals: np.ndarray) -> list[np.ndarray]:
    """One advantage with the measured value; one with the true value; and the expected one with the true value."""
    covariance = resampled_means(lasting_covariance(advantages, finals))
    # Not centred by position: credit that a decision gets for its position is noise to a trainer.
    spread = resampled_means((advantages**2).mean(axis=(1, 2)))
    true = true_variance(finals)
    variances = (spread * measured_variance(finals), spread * true, true_variance(advantages) * true)
    # A correction for noise can overshoot.
    return [(covariance / np.sqrt(product)).clip(-1, 1) for product in variances]


def _interval(resampled: np.ndarray, sign: str = "") -> str:
    low, high = np.percentile(resampled[1:], [2.5, 97.5])
    return f"{resampled[0]:{sign}.2f} [{low:{sign}.2f}, {high:{sign}.2f}]"


def report(finals: np.ndarray, advantages: dict[str, np.ndarray], baseline: str) -> None:
    results = {name: correlations(own, finals) for name, own in advantages.items()}
    first = results[baseline][1]
    print(f"| Credit | With the measured value | With the true value | Less {baseline} | Ceiling |")
    print("|---" * 5 + "|")
    for name, (measured, true, ceiling) in results.items():
        gap = "" if true is first else _interval(true - first, "+")
        print(f"| {name} | {_interval(measured)} | {_interval(true)} | {gap} | {_interval(ceiling)} |")
    true, measured = true_variance(finals), measured_variance(finals)
    print("\n{} positions x {} decisions x {} playouts".format(*finals.shape))
    print(f"Standard deviation of true values at one position: {_interval(np.sqrt(true))}")
    print(f"Standard error of a measured value: {_interval(np.sqrt((measured - true).clip(min=0)))}")
    print(f"Share of the measured values' variance that is true: {_interval(true / measured)}")
