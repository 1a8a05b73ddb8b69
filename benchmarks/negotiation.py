"""Whether there is anything to learn from the negotiating bots: what silence costs, and what cheating earns.

    python -m benchmarks.negotiation [--games N] [--seed N]

One seat changes its ways among six `retaliating` search2 bots. Differences are from the same game, kept in faith.
"""

import argparse
import asyncio
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.cross_play import prompts
from envs.core.seeds import derive_seed
from envs.diplomacy.bots.searching import prepare
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.search.bargaining import TEMPERAMENTS, Temperament
from envs.diplomacy.spec import SPEC
from envs.evaluation.intervals import bootstrap

CONFIG = DiplomacyConfig(negotiation_rounds=2, bot_press="retaliating")
HORIZONS = (1, 2, 3, 4)
# It deals as the others do, and then gives its best orders whatever it has promised.
TEMPERAMENTS["cheating"] = Temperament(temptation=float("-inf"), bears_grudges=True)


async def play(seat, temperament, seed, years, start=None):
    """The seat's centres after each year, the snapshots before each, and its measures."""
    game, centers, snapshots = Diplomacy(CONFIG, prompts(), start), [], []
    for until in range(game.elapsed + 1, game.elapsed + years + 1):
        snapshots.append(await game.snapshot())
        while (due := game.decisions()) and game.elapsed < until and not game.standings()[seat].out:
            views = {power: decision.view for power, decision in due.items()}
            if seat in views:
                views[seat] = replace(views[seat], temperament=temperament)
            rngs = {power: random.Random(derive_seed(seed, power, game.turn)) for power in due}
            await game.apply({power: SPEC.bots["search2"](view, rngs[power]) for power, view in views.items()})
        centers.append(game.standings()[seat].stats["centers"])
    return np.array(centers), snapshots, game.standings()[seat].stats


def study(number, seed):
    seat, seed, years = POWERS[number % len(POWERS)], derive_seed("negotiation", seed, number), CONFIG.max_game_turns
    faithful, snapshots, stats = asyncio.run(play(seat, "retaliating", seed, years))
    silent, cheating = (asyncio.run(play(seat, way, seed, years))[0][-1] for way in (None, "cheating"))
    first = number // len(POWERS) % (years - max(HORIZONS) + 1)
    forked = asyncio.run(play(seat, "cheating", seed, max(HORIZONS), snapshots[first]))[0]
    return {
        "Centres, keeping faith": faithful[-1],
        "Promises kept": stats["promises_kept"],
        "Those that were costly": stats["costly_promises_kept"],
        "Negotiating less silent": faithful[-1] - silent,
        "Cheating less keeping faith": cheating - faithful[-1],
        **{f"The same under `horizon: {h}`": forked[h - 1] - faithful[first + h - 1] for h in HORIZONS},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--games", type=int, default=200, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.games < 2:
        parser.error("--games must be at least 2")
    prepare()
    with ProcessPoolExecutor() as pool:
        games = list(pool.map(partial(study, seed=options.seed), range(options.games)))
    for name in games[0]:
        estimate = bootstrap([float(game[name]) for game in games], range(len(games)))
        print("| {} | {:+.2f} [{:+.2f}, {:+.2f}] |".format(name, *estimate))


if __name__ == "__main__":
    main()
