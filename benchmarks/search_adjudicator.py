"""Checks the search's adjudicator against `Position` on seeded scenarios.

    python -m benchmarks.search_adjudicator [--scenarios N] [--seed N]

Exits non-zero if they differ in any unit's place or any dislodged unit's retreats.
"""

import argparse
import itertools
import sys
from collections import Counter

from envs.diplomacy.rules.results import Outcome
from tests.diplomacy.search.scenarios import adjudicated, resolved, scenarios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scenarios", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    counts = Counter()
    for position, orders in itertools.islice(scenarios(options.seed), options.scenarios):
        expected, results = resolved(position, orders)
        if adjudicated(position, orders) != expected:
            counts["differ"] += 1
            print(position.to_state()["units"], [str(order) for own in orders.values() for order in own])
        sailings = [result for own in results.values() for result in own if result.order.via]
        counts["with an army carried"] += any(result.outcome is Outcome.OK for result in sailings)
        counts["with a convoy disrupted"] += any(result.outcome is Outcome.DISRUPTED for result in sailings)
        counts["with a unit dislodged"] += any(result.dislodged for own in results.values() for result in own)
    differ = counts.pop("differ", 0)
    print(
        f"{differ} of {options.scenarios} scenarios differ; " + ", ".join(f"{n} {what}" for what, n in counts.items())
    )
    return int(differ > 0)


if __name__ == "__main__":
    sys.exit(main())
