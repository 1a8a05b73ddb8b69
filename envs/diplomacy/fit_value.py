"""Fits the value to search bots' play and to plain play, and the signs by which a search tells players apart.

    python -m envs.diplomacy.fit_value [--rounds N] [--games N] [--seed N] [--out FILE]

Each fit starts from rules of thumb. Each round plays games with the last round's value, and fits the next by ridge
regression toward the rules of thumb, on TD(lambda) targets from all the games so far.
"""

import argparse
import itertools
import json
import math
import random
from collections import deque
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from envs.core.seeds import derive_seed
from envs.diplomacy.bots import BOTS
from envs.diplomacy.memory import PHASES_KEPT, Given
from envs.diplomacy.rules.board import FIRST_YEAR, POWERS, SOLO_CENTERS
from envs.diplomacy.rules.position import Position
from envs.diplomacy.search import judging
from envs.diplomacy.search.appraisal import prepare
from envs.diplomacy.search.board import new_board
from envs.diplomacy.search.bot import EFFORTS, Situation, search
from envs.diplomacy.search.rules_of_thumb import rules_of_thumb
from envs.diplomacy.search.value import (
    AUTUMN,
    CENTER,
    ENTRIES,
    LAST_SPRING,
    SPRING,
    STAGE_NAMES,
    TABLES,
    WEIGHTS_FILE,
    WINTER,
    Tables,
    list_entries,
)

_YEARS = 12
_DISCOUNT = 0.75
_LAMBDA = 0.7
_RIDGE = 100
# One game in four seats a mix, so that the value knows the positions that weak players make.
_MIX = ("search2", "search2", "search1", "dumbbot", "dumbbot", "dumbbot", "hold", "random")


class Moment(NamedTuple):
    """One power at the end of one season."""

    stage: int
    entries: NDArray[np.int16]
    centers: int


class Game(NamedTuple):
    """The training data from one game."""

    # Of each power whose play is fitted: its seasons, and whether the last of them ended its game.
    courses: list[tuple[list[Moment], bool]]
    # For each kind of player, how many of its orders showed each sign (see search/judging.py).
    signs: NDArray[np.int64]


def play(seed: int, tables: Tables, is_plain: bool) -> Game:
    rng, position = random.Random(seed), Position.opening()
    players = rng.choices(_MIX, k=len(POWERS)) if rng.random() < 0.25 else ["search2"] * len(POWERS)
    players = ["dumbbot"] * len(POWERS) if is_plain else players
    kinds = [judging.KINDS.index(name.rstrip("12")) for name in players]
    moments: dict[int, list[Moment]] = {power: [] for power, name in enumerate(players) if is_plain or name in EFFORTS}
    past, signs = deque[Given](maxlen=PHASES_KEPT), np.zeros((len(judging.KINDS), judging.SIGNS), np.int64)
    while not position.completed and position.year < FIRST_YEAR + _YEARS:
        before, situation = position, Situation(position, tuple(past))
        position, results = before.resolve(
            {
                power: search(situation, power, EFFORTS[name], rng.getrandbits(63), tables)
                if name in EFFORTS
                else BOTS[name](before, power, rng)
                for power, name in zip(POWERS, players, strict=True)
            }
        )
        if before.phase == "M":
            past.append(Given.of(before, results))
            np.add.at(signs, kinds, judging.signs_in(past[-1]))
        if position.phase != "R":
            # A winter in which nobody owes an order is passed over, but its value is fitted all the same.
            stages = {"SF": [SPRING], "FW": [AUTUMN], "FS": [AUTUMN, WINTER], "WS": [WINTER]}
            board = new_board(position, rng)
            for stage, (power, own) in itertools.product(stages[before.season + position.season], moments.items()):
                if not own or own[-1].centers:
                    entries = board["entries"][: list_entries(board, power, stage)].copy()
                    own.append(Moment(stage, entries, min(SOLO_CENTERS, len(position.centers[POWERS[power]]))))
    return Game([(own, position.completed or not own[-1].centers) for own in moments.values()], signs)


def refit(games: list[Game], tables: Tables) -> Tables:
    rows: dict[int, list[tuple[NDArray[np.int16], float]]] = {SPRING: [], AUTUMN: [], WINTER: [], LAST_SPRING: []}
    for moments, is_over in (course for game in games for course in game.courses):
        values = [tables.weights[moment.stage, moment.entries].sum() for moment in moments]
        if is_over:
            values[-1] = CENTER * moments[-1].centers
            rows[AUTUMN].append((moments[-1].entries, values[-1]))
        target = values[-1]
        for at in reversed(range(len(moments) - 1)):
            stage, entries, centers = moments[at]
            target = _LAMBDA * target + (1 - _LAMBDA) * values[at + 1]
            if stage == AUTUMN:
                target = (1 - _DISCOUNT) * CENTER * centers + _DISCOUNT * target
            rows[stage].append((entries, target))
            if stage == SPRING:
                rows[LAST_SPRING].append((entries, CENTER * moments[at + 1].centers))
    weights = rules_of_thumb().weights
    for stage, own in rows.items():
        entries_by_row, targets = zip(*own, strict=True)
        columns, starts = np.concatenate(entries_by_row), np.cumsum([0, *map(len, entries_by_row)])
        counts = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(own), ENTRIES))
        normal = (counts.T @ counts).toarray() + _RIDGE * np.eye(ENTRIES)
        change = np.linalg.solve(normal, counts.T @ (targets - counts @ weights[stage]))
        weights[stage] += change.round().astype(np.int32)
    return Tables(weights)


def fit(pool: Executor, options: argparse.Namespace, *, is_plain: bool) -> tuple[Tables, list[Game]]:
    tables, games = rules_of_thumb(), list[Game]()
    for number in range(options.rounds):
        seeds = [derive_seed("fit", options.seed, number, game) for game in range(options.games)]
        games += pool.map(partial(play, tables=tables, is_plain=is_plain), seeds, chunksize=4)
        # Each fit moves the targets, so it is repeated until they settle.
        for _ in range(4):
            tables = refit(games, tables)
        print(f"Fitted to {len(games)} games of {'DumbBots' if is_plain else 'search bots'}.", flush=True)
    return tables, games


def by_name(tables: Tables) -> dict[str, dict[str, list[int]]]:
    ends = np.cumsum([math.prod(shape) for shape in TABLES.values()])[:-1]
    return {
        stage: dict(zip(TABLES, (table.tolist() for table in np.split(row, ends)), strict=True))
        for stage, row in zip(STAGE_NAMES, tables.weights, strict=True)
    }


def sign_rates(games: list[Game]) -> dict[str, list[int]]:
    signs = np.sum([game.signs for game in games], axis=0)
    rates = (1000 * signs // signs.sum(axis=1, keepdims=True).clip(min=1)).clip(min=5)
    return dict(zip(judging.KINDS, rates.tolist(), strict=True))


def with_a_line_a_table(weights: object) -> str:
    return json.dumps(weights).replace('], "', '],\n"').replace("}, ", "},\n") + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--games", type=int, default=200, help="in each round")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE, help="by default, the file that the bots read")
    options = parser.parse_args()
    if min(options.rounds, options.games) < 1:
        parser.error("--rounds and --games must be at least 1")
    prepare()
    with ProcessPoolExecutor() as pool:
        (searched, games), (plain, _) = (fit(pool, options, is_plain=is_plain) for is_plain in (False, True))
    weights = {"signs": sign_rates(games), "search": by_name(searched), "plain": by_name(plain)}
    options.out.write_text(with_a_line_a_table(weights))


if __name__ == "__main__":
    main()
