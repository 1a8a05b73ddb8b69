"""Hill-climbing: improving one power's orders against fixed draws of the others'."""

import numpy as np
from numpy.typing import NDArray

from envs.core.compiled import compiled, draw_below
from envs.diplomacy.search.adjudicator import adjudicate, retreat
from envs.diplomacy.search.board import (
    CONVOY,
    HOLD,
    SAIL,
    SUPPORT,
    Board,
    Plan,
    comply,
    goal_of,
    heading,
    move_to,
    order_of,
    support_for,
    target_of,
    verb_of,
)
from envs.diplomacy.search.tables import ARMY, NO_NODE, PROVINCE, REACHES, SEA, STEP_COUNT, STEPS
from envs.diplomacy.search.value import Weights, value_of

# A change is given up once it is behind by this many thousandths of a centre, times the root of the draws so far.
_CLEAR_LOSS = 250


@compiled
def copy_orders(board: Board, power: int, source: Plan, plan: Plan) -> None:
    for at in range(board.first[power], board.first[power + 1]):
        plan[board.units[at]] = source[board.units[at]]


@compiled
def outcome_of(board: Board, power: int, own: Plan, draw: Plan, stage: int, weights: Weights) -> int:
    """The value of a power's orders against one draw of the others', into which they are written."""
    copy_orders(board, power, own, draw)
    adjudicate(board, draw)
    retreat(board)
    spite = value_of(board, board.foe - 1, stage, weights) if board.foe else 0
    return value_of(board, power, stage, weights) - spite


@compiled
def climb(
    board: Board,
    power: int,
    plans: Plan,
    draws: Plan,
    values: NDArray[np.int64],
    steps: int,
    stage: int,
    weights: Weights,
) -> None:
    """Improve `plans[0]`, in `steps` adjudications for each of the power's units.

    `plans[1]` is room for the change that is tried, and `values` has two rows with room for each draw.
    """
    best, trial = plans[0], plans[1]
    _keep_word(board, power, best)
    for draw in range(len(draws)):
        values[0, draw] = outcome_of(board, power, best, draws[draw], stage, weights)
    steps *= board.first[power + 1] - board.first[power]
    while steps > 0:
        copy_orders(board, power, best, trial)
        _mutate(board, power, trial)
        _keep_word(board, power, trial)
        if not _differ(board, power, best, trial):
            steps -= 1
            continue
        gain = 0
        # From a draw that varies, so that no one of them decides alone what is given up.
        first = draw_below(len(draws), board.dice)
        for tried in range(1, len(draws) + 1):
            draw = first + tried - len(draws) * (first + tried >= len(draws))
            values[1, draw] = outcome_of(board, power, trial, draws[draw], stage, weights)
            gain += values[1, draw] - values[0, draw]
            steps -= 1
            if gain < 0 and gain * gain > _CLEAR_LOSS**2 * tried:
                break
        if gain >= 0:
            copy_orders(board, power, trial, best)
            for draw in range(len(draws)):
                values[0, draw] = values[1, draw]


@compiled
def _keep_word(board: Board, power: int, plan: Plan) -> None:
    if board.is_bound[power]:
        comply(board, power, plan)
        _mend(board, power, plan)
        comply(board, power, plan)


@compiled
def _differ(board: Board, power: int, one: Plan, other: Plan) -> bool:
    differences = 0
    for at in range(board.first[power], board.first[power + 1]):
        differences += one[board.units[at]] != other[board.units[at]]
    return differences > 0


@compiled
def _mutate(board: Board, power: int, plan: Plan) -> None:
    """Change one unit's order, and those that must change with it. Every order stays legal."""
    first, last = board.first[power], board.first[power + 1]
    here = board.units[first + draw_below(last - first, board.dice)]
    choice = draw_below(8, board.dice)
    if choice < 2:
        plan[here] = HOLD if choice else _any_support(board, plan, here)
    elif choice < 4 and board.voyage_count[here]:
        _sail(board, plan, here)
    else:
        plan[here] = move_to(STEPS[board.node[here], draw_below(STEP_COUNT[board.node[here]], board.dice)])
    goal = heading(plan, here)
    if goal != here:
        _make_way(board, plan, here)
    if verb_of(plan[here]) != SUPPORT and draw_below(2, board.dice):
        for at in range(first, last):
            friend = board.units[at]
            is_free = friend != here and verb_of(plan[friend]) != CONVOY
            if is_free and REACHES[board.node[friend], goal] and draw_below(4, board.dice):
                plan[friend] = support_for(here, goal)
    _mend(board, power, plan)


@compiled
def _sail(board: Board, plan: Plan, army: int) -> None:
    voyage = draw_below(board.voyage_count[army], board.dice)
    shore, power = board.voyage_shore[army, voyage], board.power[army]
    plan[army] = order_of(SAIL, shore, ARMY[shore], 0)
    for at in range(board.first[power], board.first[power + 1]):
        if SEA[board.units[at]] & board.voyage_seas[army, voyage]:
            plan[board.units[at]] = order_of(CONVOY, shore, NO_NODE, army)


@compiled
def _make_way(board: Board, plan: Plan, mover: int) -> None:
    """Push on the friends that stand in a move's way, and mostly send elsewhere one that has the same goal."""
    power = board.power[mover]
    for _ in range(3):
        goal = goal_of(plan[mover])
        pushed = mover
        if board.power[goal] == power and heading(plan, goal) in (goal, mover):
            pushed = goal
        elif draw_below(4, board.dice):
            for at in range(board.first[power], board.first[power + 1]):
                if board.units[at] != mover and heading(plan, board.units[at]) == goal:
                    pushed = board.units[at]
        if pushed == mover:
            return
        node = STEPS[board.node[pushed], draw_below(STEP_COUNT[board.node[pushed]], board.dice)]
        if PROVINCE[node] == goal:
            plan[pushed] = support_for(mover, goal)
            return
        plan[pushed], mover = move_to(node), pushed


@compiled
def _any_support(board: Board, plan: Plan, here: int) -> int:
    """A support for what one of the unit's friends does, drawn evenly; or a hold, if it can help none."""
    order, found, power = HOLD, 0, board.power[here]
    for at in range(board.first[power], board.first[power + 1]):
        friend = board.units[at]
        if friend != here and _can_support(board, plan, here, friend):
            found += 1
            if draw_below(found, board.dice) == 0:
                order = support_for(friend, heading(plan, friend))
    return order


@compiled
def _can_support(board: Board, plan: Plan, here: int, friend: int) -> bool:
    return bool(REACHES[board.node[here], heading(plan, friend)])


@compiled
def _mend(board: Board, power: int, plan: Plan) -> None:
    """Call off the voyages that have lost a fleet, and find work for the units that hold or help in vain."""
    first, last = board.first[power], board.first[power + 1]
    for at in range(first, last):
        army = board.units[at]
        if verb_of(plan[army]) == SAIL and not _is_carried(board, plan, army):
            plan[army] = HOLD
    for at in range(first, last):
        here = board.units[at]
        verb, target = verb_of(plan[here]), target_of(plan[here])
        if verb >= SUPPORT and heading(plan, target) != goal_of(plan[here]):
            follows = verb == SUPPORT and _can_support(board, plan, here, target)
            plan[here] = support_for(target, heading(plan, target)) if follows else HOLD
        elif verb == CONVOY and verb_of(plan[target]) != SAIL:
            plan[here] = HOLD
        if plan[here] == HOLD:
            plan[here] = _any_support(board, plan, here)


@compiled
def _is_carried(board: Board, plan: Plan, army: int) -> bool:
    shore, power, seas = goal_of(plan[army]), board.power[army], 0
    for at in range(board.first[power], board.first[power + 1]):
        if plan[board.units[at]] == order_of(CONVOY, shore, NO_NODE, army):
            seas |= SEA[board.units[at]]
    for voyage in range(board.voyage_count[army]):
        if board.voyage_shore[army, voyage] == shore and board.voyage_seas[army, voyage] & ~seas == 0:
            return True
    return False
