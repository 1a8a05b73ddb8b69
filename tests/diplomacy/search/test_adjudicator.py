"""The search's adjudicator gives what `Position` does."""

import itertools

from envs.diplomacy.rules.results import Outcome
from tests.diplomacy.search.scenarios import adjudicated, resolved, scenarios


def test_it_agrees_on_every_unit_s_place_and_every_retreat():
    outcomes = set()
    for position, orders in itertools.islice(scenarios(seed=1), 500):
        expected, results = resolved(position, orders)
        assert adjudicated(position, orders) == expected
        outcomes |= {result.outcome for own in results.values() for result in own if result.order.via}
    assert outcomes >= {Outcome.OK, Outcome.DISRUPTED}
