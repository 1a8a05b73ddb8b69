"""What kind of player each power is, judged from its past orders by naive Bayes."""

import json
import math
import random
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from envs.core.compiled import compiled
from envs.diplomacy.memory import Given
from envs.diplomacy.search.board import (
    HOLD,
    SUPPORT,
    Board,
    Plan,
    goal_of,
    heading,
    new_board,
    new_plans,
    target_of,
    verb_of,
    write_orders,
)
from envs.diplomacy.search.dumbbot_model import appraise, draw_dumbbot
from envs.diplomacy.search.tables import POWERS
from envs.diplomacy.search.value import WEIGHTS_FILE

# For each power, each kind's chance out of CERTAIN.
Beliefs = tuple[tuple[int, ...], ...]

KINDS = ("search", "dumbbot", "hold", "random")
SEARCHER, DUMBBOT, HOLDER, WANDERER = range(len(KINDS))
CERTAIN = 16
_PRIOR = (12, 4, 1, 1)

# What an order shows: it helps a unit that does something else; DumbBot would not give it, and it is a hold or not;
# DumbBot might give it; DumbBot often would.
SIGNS = 5
_VAIN_HELP, _ODD_HOLD, _ODD_ORDER, _RARE, _USUAL = range(SIGNS)
_DUMBBOT_DRAWS = 16


def judge(past: Sequence[Given]) -> Beliefs:
    signs = sum(map(signs_in, past), np.zeros((POWERS, SIGNS), np.int64))
    return tuple(_belief(tuple(own)) for own in signs.tolist())


@lru_cache(maxsize=4096)
def _belief(signs: tuple[int, ...]) -> tuple[int, ...]:
    # A power's orders are not independent, so each counts for half.
    odds = [
        prior * math.isqrt(math.prod(map(pow, rates, signs))) for prior, rates in zip(_PRIOR, _rates(), strict=True)
    ]
    chances = [(2 * CERTAIN * own + sum(odds)) // (2 * sum(odds)) for own in odds]
    chances[odds.index(max(odds))] += CERTAIN - sum(chances)
    return tuple(chances)


@cache
def _rates() -> list[list[int]]:
    """For each kind, how many of a thousand of its orders show each sign."""
    rates = json.loads(WEIGHTS_FILE.read_text())["signs"]
    return [rates[kind] for kind in KINDS]


@lru_cache(maxsize=4096)
def signs_in(given: Given) -> NDArray[np.int64]:
    """How many of each power's orders in one phase show each sign."""
    position, orders = given.unpacked()
    board, signs = new_board(position, random.Random(0)), np.zeros((POWERS, SIGNS), np.int64)
    appraise(board, position.season == "F")
    _count_signs(board, write_orders(new_plans(), orders), new_plans(_DUMBBOT_DRAWS), signs)
    return signs


@compiled
def _count_signs(board: Board, plan: Plan, draws: Plan, signs: NDArray[np.int64]) -> None:
    for power in range(POWERS):
        for draw in draws:
            draw_dumbbot(board, power, draw)
        for at in range(board.first[power], board.first[power + 1]):
            here = board.units[at]
            order, alike = plan[here], 0
            for draw in draws:
                alike += draw[here] == order
            if verb_of(order) >= SUPPORT and goal_of(order) != heading(plan, target_of(order)):
                signs[power, _VAIN_HELP] += 1
            elif alike:
                signs[power, _USUAL if 4 * alike >= len(draws) else _RARE] += 1
            else:
                signs[power, _ODD_HOLD if order == HOLD else _ODD_ORDER] += 1
