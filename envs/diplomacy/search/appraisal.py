"""The value of orders that somebody else has chosen, in centres: for `credit: value`, and for move quality."""

import itertools
import random
from collections.abc import Iterable, Mapping
from functools import cache

from envs.diplomacy.memory import Given
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.rules.orders import Order
from envs.diplomacy.rules.position import Position
from envs.diplomacy.search.adjudicator import adjudicate, retreat
from envs.diplomacy.search.board import Board, new_board, new_plans, write_orders
from envs.diplomacy.search.bot import EFFORTS, Situation, search
from envs.diplomacy.search.forecast import total_outcome
from envs.diplomacy.search.tables import POWER_NUMBERS
from envs.diplomacy.search.value import (
    AUTUMN,
    CENTER,
    LAST_AUTUMN,
    LAST_SPRING,
    SPRING,
    WINTER,
    Tables,
    shipped_tables,
    value_of,
)

_STAGE_BEFORE = {SPRING: WINTER, AUTUMN: SPRING, WINTER: AUTUMN, LAST_SPRING: WINTER, LAST_AUTUMN: LAST_SPRING}
_REVIEW_DRAWS = 128


def values_before(situation: Situation, tables: Tables) -> dict[str, float]:
    """Each power's value as the phase begins. A dislodged unit counts as lost until it has retreated."""
    position, stage = situation.position, situation.stage
    return _values(position, _board_of(position), stage if position.phase == "R" else _STAGE_BEFORE[stage], tables)


def values_after(situation: Situation, orders: Mapping[str, Iterable[Order]], tables: Tables) -> dict[str, float]:
    """Each power's value once these orders are played. After moves, the dislodged retreat by a rule of thumb."""
    position = situation.position
    if position.phase != "M":
        return _values(position, _board_of(position.adjudicate(orders)), situation.stage, tables)
    board = _board_of(position)
    adjudicate(board, write_orders(new_plans(), itertools.chain(*orders.values())))
    retreat(board)
    return _values(position, board, situation.stage, tables)


def expected_value(situation: Situation, power: str, orders: Iterable[Order], seed: int) -> float:
    """A power's mean value after its orders, against what `search3` expects of the others."""
    tables = shipped_tables()
    if situation.position.phase != "M":
        return values_after(situation, {power: orders}, tables)[power]
    board, draws = situation.forecast(EFFORTS["search3"], tables).draws(_REVIEW_DRAWS, random.Random(seed))
    own = write_orders(new_plans(), orders)
    return total_outcome(board, POWER_NUMBERS[power], own, draws, situation.stage, tables.weights) / len(draws) / CENTER


@cache
def prepare() -> None:
    """Compile all of the search, or load it from an earlier compilation."""
    opening = Position.opening()
    situation = Situation(opening, (Given.of(opening, opening.resolve({}).results),))
    orders = search(situation, POWERS[0], EFFORTS["search2"], 0, shipped_tables())
    values_after(situation, {POWERS[0]: orders}, shipped_tables())
    expected_value(situation, POWERS[0], orders, 0)


def _board_of(position: Position) -> Board:
    return new_board(position, random.Random(0))


def _values(position: Position, board: Board, stage: int, tables: Tables) -> dict[str, float]:
    """A power that was out in `position` is worth nothing."""
    return {
        power: value_of(board, number, stage, tables.weights) / CENTER if position.centers[power] else 0.0
        for number, power in enumerate(POWERS)
    }
