"""DumbBot's movement orders in compiled code, as a search expects them. It draws as the real one does, near enough."""

import numpy as np
from numpy.typing import NDArray

from envs.core.compiled import compiled, count_bits, draw_below
from envs.diplomacy.dumbbot_weights import ATTACK_AND_DEFENCE, LOCAL_WEIGHT, PROXIMITY_WEIGHTS, SPREAD
from envs.diplomacy.search.board import HOLD, Board, Plan, is_move, move_to, support_for
from envs.diplomacy.search.tables import (
    CENTERS,
    NO_NODE,
    NODES,
    NOWHERE,
    PLACES,
    POWERS,
    PROVINCE,
    REACHES,
    STEP_COUNT,
    STEPS,
)

# For spring, and for autumn.
_ATTACK_AND_DEFENCE = np.array([ATTACK_AND_DEFENCE[season] for season in "SF"])
_PROXIMITY = np.array([PROXIMITY_WEIGHTS[season] for season in "SF"])
# Marks, in place of an order, for a unit that is yet to choose and for one that waits on another.
_UNORDERED, _WAITING = -1, -2


def appraise(board: Board, is_autumn: bool) -> None:
    """Fill in the board's `appeal` and `competition`, which `draw_dumbbot` reads."""
    _appraise(board, int(is_autumn), np.zeros((POWERS, PLACES), np.int64), np.zeros((2, NODES, POWERS + 1), np.int64))


@compiled
def _size(centers: int) -> int:
    return centers * centers + 4 * centers + 16


@compiled
def _appraise(board: Board, season: int, entrants: NDArray[np.int64], pull: NDArray[np.int64]) -> None:
    for at in range(board.first[POWERS]):
        here = board.units[at]
        for province in range(NOWHERE):
            entrants[board.power[here], province] += REACHES[board.node[here], province]
    for power in range(POWERS):
        for province in range(NOWHERE):
            board.competition[power, province] = 0
            for foe in range(POWERS):
                if foe != power:
                    board.competition[power, province] = max(
                        board.competition[power, province], entrants[foe, province]
                    )
        for node in range(NO_NODE):
            province = PROVINCE[node]
            board.appeal[power, node] = LOCAL_WEIGHT * (entrants[power, province] - board.competition[power, province])
            pull[0, node, power] = _pull(board, power, province, season, entrants) if province < CENTERS else 0
    for moves in range(_PROXIMITY.shape[1]):
        now, further = pull[moves % 2], pull[1 - moves % 2]
        for node in range(NO_NODE):
            for power in range(POWERS):
                board.appeal[power, node] += _PROXIMITY[season, moves] * now[node, power]
                total = now[node, power]
                for step in range(STEP_COUNT[node]):
                    total += now[STEPS[node, step], power]
                further[node, power] = total // SPREAD


@compiled
def _pull(board: Board, power: int, center: int, season: int, entrants: NDArray[np.int64]) -> int:
    neutral, worth, threat = CENTERS, 0, 0
    for each in range(POWERS):
        centers = count_bits(board.owned[each])
        neutral -= centers
        if board.owned[each] >> center & 1:
            worth = _size(centers)
        if each != power and entrants[each, center]:
            threat = max(threat, _size(centers))
    if board.owned[power] >> center & 1:
        return int(_ATTACK_AND_DEFENCE[season, 1] * threat)
    return int(_ATTACK_AND_DEFENCE[season, 0] * (worth or _size(neutral)))


@compiled
def draw_dumbbot(board: Board, power: int, plan: Plan) -> None:
    """Write one draw of a power's orders into the plan. It takes the board's `movers` and `winner` for its notes."""
    first, last = board.first[power], board.first[power + 1]
    # The units that are yet to choose, the next one last; and the unit that is sent into each province.
    stack, height = board.movers, last - first
    board.winner[:] = NOWHERE
    for at in range(height):
        plan[board.units[first + at]] = _UNORDERED
        place = draw_below(at + 1, board.dice)
        stack[at] = stack[place]
        stack[place] = board.units[first + at]
    while height:
        here = stack[height - 1]
        blocker = _order_or_wait(board, power, plan, here) if plan[here] < 0 else NOWHERE
        if blocker == NOWHERE:
            height -= 1
        else:
            plan[here], stack[height] = _WAITING, blocker
            height += 1
    for at in range(first, last):
        here = board.units[at]
        if plan[here] == HOLD:
            best = -(1 << 62)
            for step in range(STEP_COUNT[board.node[here]]):
                node = STEPS[board.node[here], step]
                support = _support(board, power, plan, PROVINCE[node])
                if support != HOLD and board.appeal[power, node] > best:
                    best, plan[here] = board.appeal[power, node], support


@compiled
def _order_or_wait(board: Board, power: int, plan: Plan, here: int) -> int:
    """Give the unit an order, or return the unit that has to be ordered first."""
    origin = board.node[here]
    # A bit for each step, and one more for staying.
    choices = 1 << STEP_COUNT[origin]
    for step in range(STEP_COUNT[origin]):
        province = PROVINCE[STEPS[origin, step]]
        choices |= (board.power[province] != power or plan[province] != _WAITING) << step
    for _ in range(STEP_COUNT[origin]):
        step = _pick(board, power, origin, choices)
        if step == STEP_COUNT[origin]:
            break
        province = PROVINCE[STEPS[origin, step]]
        if board.power[province] == power and plan[province] == _UNORDERED:
            return int(province)
        if not _stays(board, power, plan, province) and board.winner[province] == NOWHERE:
            board.winner[province], plan[here] = here, move_to(STEPS[origin, step])
            return NOWHERE
        support = _support(board, power, plan, province)
        if support != HOLD:
            plan[here] = support
            return NOWHERE
        choices ^= 1 << step
    plan[here] = HOLD
    return NOWHERE


@compiled
def _pick(board: Board, power: int, origin: int, choices: int) -> int:
    """The best of the choices, or by chance a later one if their values are close."""
    step, appeal = _best(board, power, origin, choices)
    while choices != 1 << step:
        choices ^= 1 << step
        next_step, next_appeal = _best(board, power, origin, choices)
        chance = draw_below(1024, board.dice)
        if not (5 * 1024 * abs(appeal - next_appeal) <= chance * abs(appeal) and chance < 512):
            break
        step, appeal = next_step, next_appeal
    return step


@compiled
def _best(board: Board, power: int, origin: int, choices: int) -> tuple[int, int]:
    best, most = 0, -(1 << 62)
    for step in range(STEP_COUNT[origin] + 1):
        appeal = board.appeal[power, STEPS[origin, step] if step < STEP_COUNT[origin] else origin]
        if choices >> step & 1 and appeal > most:
            best, most = step, appeal
    return best, most


@compiled
def _stays(board: Board, power: int, plan: Plan, province: int) -> bool:
    return bool(board.power[province] == power and not is_move(plan[province]))


@compiled
def _support(board: Board, power: int, plan: Plan, province: int) -> int:
    """A support for the unit that stays in or enters a province, if foes make it worth giving; or else HOLD."""
    if _stays(board, power, plan, province) and board.competition[power, province] > 1:
        return support_for(province, province)
    if board.winner[province] != NOWHERE and board.competition[power, province] > 0:
        return support_for(board.winner[province], province)
    return HOLD
