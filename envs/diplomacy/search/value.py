"""What a position is worth to a power, in thousandths of a centre: a sum of entries from fitted tables.

It is the power's centres at the coming counts, each year's weighing three quarters of the one before.
"""

import json
import math
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from envs.core.compiled import compiled, count_bits
from envs.diplomacy.rules.board import SOLO_CENTERS
from envs.diplomacy.rules.position import Position
from envs.diplomacy.search.board import Board
from envs.diplomacy.search.tables import (
    ALL_CENTERS,
    AROUND,
    AT,
    CENTERS_WITHIN,
    FARTHEST,
    HOMES,
    IS_FLEET,
    NO_NODE,
    POWERS,
)

# By stage, and then by entry.
Weights = NDArray[np.int32]

CENTER = 1000
WEIGHTS_FILE = Path(__file__).with_name("weights.json")

# What has just been played. In a match's last year, only the final count is worth anything.
STAGE_NAMES = ("spring", "autumn", "winter", "last spring", "last autumn")
SPRING, AUTUMN, WINTER, LAST_SPRING, LAST_AUTUMN = range(len(STAGE_NAMES))

# Counts of adjacent units stop at 3. "Foes" are those of the one other power that has most.
TABLES = {
    # For each centre that is owned, occupied or adjacent: its owner (own home, own, none, another),
    # its occupant (none, own, another's), adjacent friends, and adjacent foes.
    "center": (4, 3, 4, 4),
    # For each unit: whether it is on a centre, adjacent friends, and adjacent foes.
    "contact": (2, 4, 4),
    # For each army or fleet: moves to the nearest centre that is not its own; and such centres within two moves.
    "distance": (2, FARTHEST + 1),
    "targets": (2, 8),
    "node": (NO_NODE,),
    # Centres of its own, and of the largest other power.
    "centers": (SOLO_CENTERS + 1,),
    "leader": (SOLO_CENTERS + 1,),
    # Builds that it has room for, builds that it has none for, and removals.
    "builds": (5,),
    "blocked": (5,),
    "removals": (5,),
}
(_CENTER, _CONTACT, _DISTANCE, _TARGETS, _NODE, _CENTERS, _LEADER, _BUILDS, _BLOCKED, _REMOVALS, ENTRIES) = accumulate(
    map(math.prod, TABLES.values()), initial=0
)


@dataclass(frozen=True, eq=False)
class Tables:
    """One fit of the value. It is compared by identity, so that a cache can be keyed by it."""

    weights: Weights


@cache
def shipped_tables(fit: Literal["search", "plain"] = "search") -> Tables:
    """What a position is worth depends on who plays on from it: search bots, or plain players such as DumbBot."""
    stages = json.loads(WEIGHTS_FILE.read_text())[fit]
    rows = [[entry for name in TABLES for entry in stages[stage][name]] for stage in STAGE_NAMES]
    return Tables(np.array(rows, np.int32))


def stage_after(position: Position, last_year: int | None) -> int:
    """The stage that the phase in play leads to, with its retreats."""
    if position.season == "W":
        return WINTER
    if position.year == last_year:
        return LAST_SPRING if position.season == "S" else LAST_AUTUMN
    return SPRING if position.season == "S" else AUTUMN


@compiled
def value_of(board: Board, power: int, stage: int, weights: Weights) -> int:
    """The value of the board's `after`."""
    total = 0
    for at in range(list_entries(board, power, stage)):
        total += weights[stage, board.entries[at]]
    return total


@compiled
def _cover(board: Board, power: int, word: int) -> tuple[int, int, int, int]:
    """In one word of provinces: where a power's units stand, and what at least one, two and three of them touch."""
    held = once = twice = thrice = 0
    for at in range(board.first[power], board.first[power + 1]):
        node = board.after[board.units[at]]
        held |= AT[node, word]
        thrice |= twice & AROUND[node, word]
        twice |= once & AROUND[node, word]
        once |= AROUND[node, word]
    return held, once, twice, thrice


@compiled
def _foes_cover(board: Board, power: int, word: int) -> tuple[int, int, int, int]:
    held = once = twice = thrice = 0
    for foe in range(POWERS):
        if foe != power:
            cover = _cover(board, foe, word)
            held, once, twice, thrice = held | cover[0], once | cover[1], twice | cover[2], thrice | cover[3]
    return held, once, twice, thrice


@compiled
def _adjacent(cover: tuple[int, int, int, int], bit: int) -> int:
    return (cover[1] & bit != 0) + (cover[2] & bit != 0) + (cover[3] & bit != 0)


@compiled
def list_entries(board: Board, power: int, stage: int) -> int:
    """Fill the board's `entries` with those that hold for a power, and return how many they are."""
    friends, foes = _cover(board, power, 0), _foes_cover(board, power, 0)
    other_friends, other_foes = _cover(board, power, 1), _foes_cover(board, power, 1)
    own = foreign = leader = 0
    for each in range(POWERS):
        centers = board.owned[each]
        if stage in (AUTUMN, LAST_AUTUMN):
            centers = centers & ~(friends[0] | foes[0]) | _cover(board, each, 0)[0]
        if each == power:
            own = centers
        else:
            foreign, leader = foreign | centers, max(leader, count_bits(centers))

    entries, count = board.entries, 0
    remaining = own | friends[0] | friends[1]
    while remaining:
        bit = remaining & -remaining
        remaining ^= bit
        owner = 2 + (foreign & bit != 0) - (own & bit != 0) - (own & HOMES[power] & bit != 0)
        occupant = (friends[0] & bit != 0) + 2 * (foes[0] & bit != 0)
        entries[count] = _CENTER + ((owner * 3 + occupant) * 4 + _adjacent(friends, bit)) * 4 + _adjacent(foes, bit)
        count += 1

    wanted, surplus = ALL_CENTERS & ~own, count_bits(own)
    for at in range(board.first[power], board.first[power + 1]):
        node = board.after[board.units[at]]
        if node == NO_NODE:
            continue
        center, other = AT[node, 0], AT[node, 1]
        beside = _adjacent(friends, center) + _adjacent(other_friends, other)
        against = _adjacent(foes, center) + _adjacent(other_foes, other)
        distance = 0
        for moves in range(FARTHEST):
            distance += CENTERS_WITHIN[node, moves] & wanted == 0
        entries[count] = _CONTACT + ((center != 0) * 4 + beside) * 4 + against
        entries[count + 1] = _DISTANCE + IS_FLEET[node] * (FARTHEST + 1) + distance
        entries[count + 2] = _TARGETS + IS_FLEET[node] * 8 + min(7, count_bits(CENTERS_WITHIN[node, 2] & wanted))
        entries[count + 3] = _NODE + node
        count += 4
        surplus -= 1

    builds = max(0, min(surplus, count_bits(own & HOMES[power] & ~(friends[0] | foes[0]))))
    entries[count] = _CENTERS + min(SOLO_CENTERS, count_bits(own))
    entries[count + 1] = _LEADER + min(SOLO_CENTERS, leader)
    entries[count + 2] = _BUILDS + builds
    entries[count + 3] = _BLOCKED + min(4, max(0, surplus) - builds)
    entries[count + 4] = _REMOVALS + min(4, max(0, -surplus))
    return count + 5
