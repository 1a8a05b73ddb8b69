"""A tournament's schedule and its ratings, apart from any game."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.ratings import SEAT_SPREAD, TRUTH, covered, simulated
from envs.evaluation.tournament.ratings import Placing, rate
from envs.evaluation.tournament.tables import more_tables, rotations


@given(st.integers(2, 12), st.integers(2, 7), st.integers(1, 60), st.integers(0, 99))
def test_each_entrant_has_its_matches_and_each_seat_equally_often(count, seats, matches, seed):
    names = [f"e{number}" for number in range(count)]
    tables = more_tables([], names, seats=seats, matches=matches, seed=seed)
    seatings = [seating for table in tables for seating in rotations(table)]
    for name in names:
        by_seat = Counter(seat for seating in seatings for seat, sitter in enumerate(seating) if sitter == name)
        assert len(by_seat) == seats and len(set(by_seat.values())) == 1
        assert sum(name in seating for seating in seatings) >= matches
    assert all(len(set(table)) == min(count, seats) for table in tables)
    linked = {names[0]}
    for table in tables * count:
        linked |= set(table) if linked & set(table) else set()
    assert linked == set(names)


@pytest.mark.parametrize(("count", "seats"), [(6, 2), (9, 4), (3, 7), (12, 7)])
def test_each_two_entrants_meet_about_equally_often(count, seats):
    tables = more_tables([], list("abcdefghijkl"[:count]), seats=seats, matches=40 * seats, seed=0)
    met = Counter(pair for table in tables for pair in itertools.combinations(sorted(table), 2) if pair[0] != pair[1])
    assert len(met) == math.comb(count, 2) and max(met.values()) <= 1.2 * min(met.values())


def test_a_newcomer_sits_at_every_further_table_and_meets_everyone():
    earlier = [(table, 2) for table in more_tables([], list("abcd"), seats=2, matches=12, seed=0)]
    added = more_tables(earlier, list("abcde"), seats=2, matches=12, seed=0)
    assert len(added) == 6 and all("e" in table for table in added) and set().union(*added) == set("abcde")


@pytest.mark.parametrize(("seats", "matches", "same_luck"), [(2, 40, False), (7, 20, False), (4, 80, True)])
def test_the_intervals_cover_the_truth_about_95_times_in_100(seats, matches, same_luck):
    hits = [list(covered(seed, seats, matches, same_luck=same_luck).values()) for seed in range(50)]
    assert 0.91 <= np.mean(hits) <= 0.99


def test_many_matches_find_the_strengths_and_the_seats_though_the_strong_sat_best():
    matches = [m for m in simulated(0, 2, 3000) if m.entrants[0] == "strong" or "strong" not in m.entrants.values()]
    ratings = rate(matches, "anchor")
    assert {name: own.mean for name, own in ratings.entrants.items()} == pytest.approx(TRUTH, abs=30)
    assert ratings.seats[0] - ratings.seats[1] == pytest.approx(SEAT_SPREAD, abs=20)


def test_the_anchor_only_shifts_the_scale():
    matches = list(simulated(1, 4, 20))
    one, other = (rate(matches, anchor).entrants for anchor in ("anchor", "weak"))
    shift = one["weak"].mean - 1000
    assert {name: own.mean + shift for name, own in other.items()} == pytest.approx(
        {name: own.mean for name, own in one.items()}, abs=0.1
    )


def test_one_who_never_loses_has_a_finite_rating_and_ties_tell_nothing():
    def duel(first, second):
        orders = [{"white": "a", "black": "b"}, {"white": "b", "black": "a"}] * 10
        scores = {"a": first, "b": second}
        matches = [Placing(n, o, {seat: scores[name] for seat, name in o.items()}) for n, o in enumerate(orders)]
        return rate(matches, "a").entrants["b"]

    unbeaten, tied = duel(0, 1), duel(1, 1)
    assert 1300 < unbeaten.low < unbeaten.mean < unbeaten.high < 5000
    assert tied.low < tied.mean == pytest.approx(1000) and tied.high - 1000 == pytest.approx(1000 - tied.low, abs=1)
