"""The measure and the table of `benchmarks.credit`."""

from statistics import fmean

import numpy as np
from scipy import stats

from benchmarks.forks import Match
from envs.core.seeds import derive_seed
from envs.diplomacy import Position, read_orders
from envs.evaluation.intervals import bootstrap

PLAYOUTS = 12
MEASURES = ("Centres gained", "Share of orders illegal")


def worth(record):
    """Of a record's first decision: the centres that it leads to, less those held; and its share of illegal orders.

    DumbBots play every power on from it, to the end of the next year. No fitted value has a part in this.
    """
    (seat,), position = record.setup.policy_seats, Position.from_state(record.start.frame["state"])
    here, orders = Match(seat, 0, position), read_orders(record.steps[0].moves[seat].action, position, seat).orders
    seeds = [derive_seed(record.setup.seed, "playout", number) for number in range(PLAYOUTS)]
    ends = [here.after([*orders], seed).until_year(here.elapsed + 2, seed).position for seed in seeds]
    return fmean(len(end.centers[seat]) for end in ends) - len(position.centers[seat]), record.outcomes[
        seat
    ].invalid_share


def _row(title, by_position):
    estimates = (bootstrap([*column], range(len(column))) for column in by_position.T)
    print(f"| {title} |", *("{:+.3f} [{:+.3f}, {:+.3f}] |".format(*each) for each in estimates))


def report(results, arms, seeds, samples):
    means = {
        name: np.reshape(own["decisions"], (-1, samples, len(MEASURES))).mean(axis=1) for name, own in results.items()
    }
    print("\n| |", *(f"{title} |" for title in MEASURES), "\n" + "|---" * len(MEASURES) + "|---|")
    _row("Before", means["before"])
    by_arm = {arm: np.stack([means[f"{arm}-{seed}"] - means["before"] for seed in seeds]) for arm in arms}
    for arm, changes in by_arm.items():
        for seed, change in zip(seeds, changes, strict=True):
            _row(f"Change, {arm}, seed {seed}", change)
        _row(f"Change, {arm}, pooled", changes.mean(axis=0))
    first, second = by_arm.values()
    _row(" less ".join(arms).capitalize(), (first - second).mean(axis=0))
    if len(seeds) > 1:
        interval = stats.ttest_ind(*(own[..., 0].mean(axis=1) for own in (first, second))).confidence_interval()
        print(f"\nThat gap in centres, with an interval over the runs: [{interval.low:+.3f}, {interval.high:+.3f}]")
    for name, own in results.items():
        print(
            f"{name}: {own.get('tokens', 0)} tokens in {own.get('rows', 0)} rows; {own['seconds'] / 60:.1f} CPU-minutes"
        )
