"""The clicks that the page is told of, against the rules."""

import random

from envs.diplomacy.controls.clicks import clicks_by_order
from envs.diplomacy.reader import read_orders
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.rules.position import Position
from tests.diplomacy.coordinated_play import crowded_position, play

RARE_CLICKS = {"North coast", "South coast", "East coast", "By land", "By convoy", "Build fleet, north coast"}


def positions():
    for seed in range(6):
        rng = random.Random(seed)
        start = crowded_position(rng) if seed % 2 else Position.opening()
        yield from (position for position, *_ in play(start, rng, 14))


def test_each_legal_order_and_no_other_has_clicks_of_its_own():
    seen, rng = set(), random.Random(0)
    for position in positions():
        for power in POWERS:
            clicks = clicks_by_order(position, power)
            assert sorted(clicks) == sorted(set(position.legal_orders(power)) - {"WAIVE"})
            beginnings = {each[:length] for each in clicks.values() for length in range(len(each))}
            assert len(set(clicks.values()) - beginnings) == len(clicks)
            for order in rng.sample(sorted(clicks), min(len(clicks), 10)):
                assert [*map(str, read_orders(f"<orders>{order}</orders>", position, power).orders)] == [order]
            seen |= {(position.phase, click) for each in clicks.values() for click in each}
    assert {click for _, click in seen} >= RARE_CLICKS
    assert seen >= {("M", "Convoy"), ("M", "Support"), ("R", "Disband"), ("A", "Disband"), ("A", "Build army")}
