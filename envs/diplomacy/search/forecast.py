"""What the powers are likely to order, and the best answer to that.

Powers that search are forecast by self-play: in each round, each climbs against draws from all the earlier
rounds, as in fictitious play. Rounds answer each other in cycles, so several chains of them forecast better than one.
"""

import random
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from envs.core.compiled import compiled, draw_below, new_dice
from envs.core.seeds import derive_seed
from envs.diplomacy.deals.terms import Term
from envs.diplomacy.rules.position import Position
from envs.diplomacy.search.board import HOLD, Board, Plan, bind, comply, move_to, new_board, new_plans
from envs.diplomacy.search.climbing import climb, copy_orders, outcome_of
from envs.diplomacy.search.dumbbot_model import appraise, draw_dumbbot
from envs.diplomacy.search.judging import CERTAIN, DUMBBOT, SEARCHER, WANDERER, Beliefs
from envs.diplomacy.search.tables import POWER_NUMBERS, POWERS, STEP_COUNT, STEPS
from envs.diplomacy.search.value import Tables, Weights


class Climb(NamedTuple):
    """The size of one climb: how many draws of the others' orders it answers, and its adjudications for each unit."""

    draws: int
    steps: int


class Effort(NamedTuple):
    """How hard a bot searches: its chains of self-play, each power's climb in a round, and its own last climb."""

    chains: int
    rounds: int
    in_a_round: Climb
    last: Climb


class Stance(NamedTuple):
    """What is private to one search: the terms that it takes to hold, and a power whose loss counts as its gain."""

    terms: frozenset[Term] = frozenset()
    foe: str | None = None


FREE = Stance()


class Answer(NamedTuple):
    """A power's best orders, with their mean value against the draws that they answer."""

    board: Board
    plan: Plan
    value: float


@dataclass(frozen=True)
class Forecast:
    """Each power's likely orders in one position. It holds only what all can see, so a match's bots share it."""

    _position: Position
    _board: Board
    _stage: int
    _weights: Weights
    _beliefs: NDArray[np.int64]
    # The rounds of self-play; or, with none, one draw of DumbBots.
    _pool: Plan

    def best_answer(self, power: int, size: Climb, rng: random.Random, stance: Stance = FREE) -> Answer:
        board, draws = self.draws(size.draws, rng, stance)
        plans, values = new_plans(2), np.empty((2, size.draws), np.int64)
        _best_of(board, power, self._pool, draws, plans[0], self._stage, self._weights)
        climb(board, power, plans, draws, values, size.steps, self._stage, self._weights)
        return Answer(board, plans[0], int(values[0].sum()) / size.draws)

    def draws(self, count: int, rng: random.Random, stance: Stance = FREE) -> tuple[Board, Plan]:
        """A board of one's own, and so many draws of every power's orders."""
        board, draws = self._board.copy(), new_plans(count)
        board["dice"], board["foe"] = new_dice(rng), POWER_NUMBERS[stance.foe] + 1 if stance.foe else 0
        bind(board, self._position, stance.terms)
        _draw(board, self._beliefs, self._pool, draws)
        return board, draws


@lru_cache(maxsize=128)
def forecast(position: Position, stage: int, beliefs: Beliefs, effort: Effort, tables: Tables) -> Forecast:
    # Seeded by the effort too, or one tier would know the very draws that another answers.
    board = new_board(position, random.Random(derive_seed(position.name, str(effort), str(position.units))))
    appraise(board, position.season == "F")
    chances, chains, size = np.array(beliefs), new_plans(effort.chains, effort.rounds + 1), effort.in_a_round
    draws, values = new_plans(size.draws), np.empty((2, size.draws), np.int64)
    for chain in chains:
        _self_play(board, chances, chain, new_plans(2), draws, values, size.steps, stage, tables.weights)
    return Forecast(position, board, stage, tables.weights, chances, np.concatenate(chains[:, min(1, effort.rounds) :]))


@compiled
def _self_play(
    board: Board,
    beliefs: NDArray[np.int64],
    pool: Plan,
    plans: Plan,
    draws: Plan,
    values: NDArray[np.int64],
    steps: int,
    stage: int,
    weights: Weights,
) -> None:
    """Fill the pool with rounds. The first is DumbBots' play, which only the second answers."""
    for power in range(POWERS):
        draw_dumbbot(board, power, pool[0])
    for played in range(1, len(pool)):
        for power in range(POWERS):
            copy_orders(board, power, pool[played - 1], plans[0])
            if beliefs[power, SEARCHER]:
                _draw(board, beliefs, pool[min(1, played - 1) : played], draws)
                climb(board, power, plans, draws, values, steps, stage, weights)
            copy_orders(board, power, plans[0], pool[played])


@compiled
def _draw(board: Board, beliefs: NDArray[np.int64], pool: Plan, draws: Plan) -> None:
    for power in range(POWERS):
        for draw in draws:
            kind, lot = 0, draw_below(CERTAIN, board.dice)
            while lot >= beliefs[power, kind]:
                kind, lot = kind + 1, lot - beliefs[power, kind]
            if kind == SEARCHER:
                copy_orders(board, power, pool[draw_below(len(pool), board.dice)], draw)
            elif kind == DUMBBOT:
                draw_dumbbot(board, power, draw)
            else:
                _draw_idler(board, power, draw, kind == WANDERER)
            comply(board, power, draw)


@compiled
def _draw_idler(board: Board, power: int, plan: Plan, wanders: bool) -> None:
    """Most random orders are supports in vain, which come to the same as holds."""
    for at in range(board.first[power], board.first[power + 1]):
        here = board.units[at]
        step = STEPS[board.node[here], draw_below(STEP_COUNT[board.node[here]], board.dice)]
        plan[here] = move_to(step) if wanders and draw_below(5, board.dice) < 2 else HOLD


@compiled
def total_outcome(board: Board, power: int, own: Plan, draws: Plan, stage: int, weights: Weights) -> int:
    total = 0
    for draw in draws:
        total += outcome_of(board, power, own, draw, stage, weights)
    return total


@compiled
def _best_of(board: Board, power: int, pool: Plan, draws: Plan, best: Plan, stage: int, weights: Weights) -> None:
    most = -(1 << 62)
    for plan in pool:
        total = total_outcome(board, power, plan, draws, stage, weights)
        if total > most:
            most = total
            copy_orders(board, power, plan, best)
