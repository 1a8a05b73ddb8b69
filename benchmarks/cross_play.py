"""Plays each Diplomacy bot against six of each other one, and times their decisions.

    python -m benchmarks.cross_play [--games N] [--seed N] [--cost-only]

Scores are sum of squares after ten years, with the seat rotated. Exits non-zero if the ladder misses a bound.
"""

import argparse
import asyncio
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from statistics import fmean
from time import process_time

from envs.core.prompts import Prompts
from envs.core.seeds import derive_seed
from envs.diplomacy.bots.searching import TIERS, prepare
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.search.bot import search
from envs.diplomacy.search.forecast import forecast
from envs.diplomacy.search.judging import signs_in
from envs.diplomacy.spec import SPEC
from envs.evaluation.intervals import bootstrap

LADDER = ("hold", "random", "dumbbot", *TIERS)
LEAST_SCORES = {
    **dict.fromkeys(zip(TIERS, ("dumbbot", *TIERS), strict=False), 0.25),
    ("search2", "dumbbot"): 0.35,
    ("search3", "dumbbot"): 0.6,
}
MOST_COSTS = {"search1": 6, "search3": 60}
CONFIG = DiplomacyConfig(scoring="sum_of_squares")


@cache
def prompts():
    return Prompts(SPEC.prompts_dir, None)


async def _play(bots, seat, seed, on_view):
    game = Diplomacy(CONFIG, prompts())
    while (decisions := game.decisions()) and not game.standings()[seat].out:
        if seat in decisions:
            on_view(decisions[seat].view)
        rngs = {power: random.Random(derive_seed(seed, power, game.turn)) for power in decisions}
        await game.apply({power: bots[power](due.view, rngs[power]) for power, due in decisions.items()})
    return game.standings()[seat].parts["sum_of_squares"]


def play(number, bot, opponent, seed, on_view=lambda view: None):
    """The bot's score in one game."""
    seat = POWERS[number % len(POWERS)]
    bots = {power: SPEC.bots[bot if power == seat else opponent] for power in POWERS}
    return asyncio.run(_play(bots, seat, derive_seed("cross-play", seed, number), on_view))


def milliseconds(seed, games=7):
    """Each bot's CPU for a lone movement decision, by the table that it sits at. No forecast is shared."""
    costs = {}
    for table in ("dumbbot", "search2"):
        views, times = [], {name: [] for name in LADDER}
        for number in range(games):
            play(number, table, table, seed, views.append)
        for each in (search, forecast, signs_in):
            each.cache_clear()
        for view in (view for view in views if view.position.phase == "M"):
            for name in LADDER:
                began = process_time()
                SPEC.bots[name](view, random.Random(seed))
                times[name].append(process_time() - began)
        costs[table] = {name: 1000 * fmean(own) for name, own in times.items()}
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--games", type=int, default=200, help="in each cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cost-only", action="store_true")
    options = parser.parse_args()
    if options.games < 2:
        parser.error("--games must be at least 2")
    prepare()
    misses = []
    for table, costs in milliseconds(options.seed).items():
        ratios = {name: cost / costs["dumbbot"] for name, cost in costs.items()}
        print(f"Among {table}s:", ", ".join(f"{name} {costs[name]:.2f} ms ({ratios[name]:.1f}x)" for name in LADDER))
        misses += [f"{name} costs over {most} DumbBots" for name, most in MOST_COSTS.items() if ratios[name] > most]
    if not options.cost_only:
        print(
            "\n| One seat | " + " | ".join(f"Six `{name}`" for name in LADDER) + " |\n" + "|---" * len(LADDER) + "|---|"
        )
        with ProcessPoolExecutor() as pool:
            for bot in reversed(LADDER):
                cells = []
                for opponent in LADDER:
                    if bot == opponent:
                        cells.append("par")
                        continue
                    game, numbers = partial(play, bot=bot, opponent=opponent, seed=options.seed), range(options.games)
                    score = bootstrap([*pool.map(game, numbers, chunksize=4)], numbers)
                    cells.append("{:.3f} [{:.3f}, {:.3f}]".format(*score))
                    if score.mean < LEAST_SCORES.get((bot, opponent), 0):
                        misses.append(f"{bot} scores too little against {opponent}")
                print(f"| `{bot}` | {' | '.join(cells)} |", flush=True)
    return "; ".join(misses) or None


if __name__ == "__main__":
    sys.exit(main())
