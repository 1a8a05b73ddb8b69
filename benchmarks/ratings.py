"""How often a tournament's intervals hold the true rating, in simulated matches with unequal seats.

    python -m benchmarks.ratings [--tournaments N]

Exits non-zero if a kind of tournament covers the truth under 93% of the time.
"""

import argparse
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from envs.evaluation.tournament.ratings import ANCHOR_RATING, Placing, rate
from envs.evaluation.tournament.tables import more_tables, rotations

TRUTH = {"anchor": 1000, "copy": 1000, "weak": 850, "good": 1100, "strong": 1300}
LEAST_COVERAGE = 0.93
# Seats, and matches for each entrant.
KINDS = ((2, 20), (2, 100), (4, 20), (4, 100), (7, 20), (7, 100))
SEAT_SPREAD = 300
ELO = 400 / math.log(10)


def simulated(seed, seats, matches, *, same_luck=False):
    """A tournament's matches, on its real schedule. With Gumbel noise, each two seats meet at exactly Elo's odds.

    With `same_luck`, a table's matches share each entrant's luck, so they tell less than their number suggests.
    """
    rng, advantages = np.random.default_rng(seed), np.linspace(SEAT_SPREAD / 2, -SEAT_SPREAD / 2, seats)
    for number, table in enumerate(more_tables([], list(TRUTH), seats=seats, matches=matches, seed=seed)):
        luck = rng.gumbel(size=seats)
        for shift, names in enumerate(rotations(table)):
            noise = np.roll(luck, shift) if same_luck else rng.gumbel(size=seats)
            scores = (np.array([TRUTH[name] - ANCHOR_RATING for name in names]) + advantages) / ELO + noise
            match_seed = number if same_luck else number * seats + shift
            yield Placing(match_seed, dict(enumerate(names)), dict(enumerate(scores)))


def covered(seed, seats, matches, *, same_luck=False):
    """For each entrant but the anchor, whether its interval holds its true rating."""
    ratings = rate(list(simulated(seed, seats, matches, same_luck=same_luck)), "anchor").entrants
    return {name: own.low <= TRUTH[name] <= own.high for name, own in ratings.items() if name != "anchor"}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tournaments", type=int, default=250, help="of each kind")
    seeds, misses = range(parser.parse_args().tournaments), []
    print("| Seats | Matches each | Luck | Truth covered | Copy told from the anchor |\n|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for seats, matches, same_luck in [*((*kind, False) for kind in KINDS), (4, 100, True)]:
            every = list(pool.map(partial(covered, seats=seats, matches=matches, same_luck=same_luck), seeds))
            share = np.mean([list(each.values()) for each in every])
            told = np.mean([not each["copy"] for each in every])
            luck = "a table's" if same_luck else "a match's"
            print(f"| {seats} | {matches} | {luck} | {share:.1%} | {told:.1%} |", flush=True)
            if share < LEAST_COVERAGE:
                misses.append(f"{seats} seats and {matches} matches cover {share:.1%}")
    return "; ".join(misses) or None


if __name__ == "__main__":
    sys.exit(main())
