"""Measures how many points a deal `search` saves among three `duck`s, against `duck` in the same seat and deal.

    python -m benchmarks.hearts_search [--shuffles N] [--first_seed N] [--opponent random]

Each shuffle is played from all four seats. Exits non-zero unless a card takes no more than 5 ms of CPU on average and,
among `duck`s, the whole 95% interval of the saving is at least a point a deal.
"""

import argparse
import asyncio
import math
import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, quantiles, stdev
from time import thread_time

from envs.core.game import Bot
from envs.core.prompts import Prompts
from envs.core.search_bot import quick_bots
from envs.hearts.bots import BOTS, SEARCH, duck
from envs.hearts.cards import SEATS, Card
from envs.hearts.config import HeartsConfig
from envs.hearts.game import Hearts
from envs.hearts.spec import SPEC
from envs.hearts.view import View

LEAST_SAVING = 1.0
MOST_MS_A_CARD = 5.0
# Tune the bot on lower seeds only, so that these stay a fair test.
FIRST_HELD_OUT_SEED = 8_000_000_000

CONFIG = HeartsConfig()
PROMPTS = Prompts(SPEC.prompts_dir)


@dataclass
class TimedBot:
    """A bot that notes the CPU time of each card that it chooses."""

    bot: Bot
    milliseconds: list[float] = field(default_factory=list)

    def __call__(self, view: View, rng: random.Random) -> Card:
        began = thread_time()
        card: Card = self.bot(view, rng)
        self.milliseconds.append(1000 * (thread_time() - began))
        return card


async def penalties_of(bots: Mapping[str, Bot], seed: int) -> dict[str, float]:
    """Each seat's penalty in one deal. A bot's draws go by the seed and the turn alone."""
    game = Hearts(CONFIG, PROMPTS, seed)
    while decisions := game.decisions():
        ((seat, decision),) = decisions.items()
        await game.apply({seat: bots[seat](decision.view, random.Random(f"{seed} {game.turn}"))})
    return {seat: standing.stats["penalty"] for seat, standing in game.standings().items()}


async def penalty_by_shuffle(policy: Bot, opponent: Bot, seeds: range) -> list[float]:
    """The policy's mean penalty over the four seats of each shuffle. Shuffles are independent, and seats are not."""
    table = dict.fromkeys(SEATS, opponent)
    return [fmean([(await penalties_of(table | {seat: policy}, seed))[seat] for seat in SEATS]) for seed in seeds]


def margin(values: Sequence[float]) -> float:
    """Half the width of the mean's 95% interval."""
    return 1.96 * stdev(values) / math.sqrt(len(values))


def report(opponent: str, seeds: range) -> bool:
    """Print the figures, and say whether they meet both bounds."""
    SEARCH.prepare()
    timed = TimedBot(SEARCH)
    ducking, searching = (asyncio.run(penalty_by_shuffle(bot, BOTS[opponent], seeds)) for bot in (duck, timed))
    savings = [before - after for before, after in zip(ducking, searching, strict=True)]
    print(f"{len(SEATS) * len(seeds)} deals against three {opponent}, on seeds {seeds[0]} to {seeds[-1]}")
    for name, values in (("duck", ducking), ("search", searching), ("saving", savings)):
        print(f"{name:>6} {fmean(values):5.2f} ± {margin(values):.2f} points a deal")
    mean_ms, slow_ms = fmean(timed.milliseconds), quantiles(timed.milliseconds, n=100)[-1]
    print(f"CPU a card: {mean_ms:.2f} ms on average, and {slow_ms:.2f} ms at the 99th percentile")
    saves_enough = opponent != "duck" or fmean(savings) - margin(savings) >= LEAST_SAVING
    return saves_enough and mean_ms <= MOST_MS_A_CARD


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shuffles", type=int, default=750, help="(default: %(default)s)")
    parser.add_argument("--first_seed", type=int, default=FIRST_HELD_OUT_SEED, help="(default: %(default)s)")
    parser.add_argument("--opponent", choices=quick_bots(BOTS), default="duck", help="(default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.shuffles < 2:
        parser.error("an interval needs at least 2 shuffles")
    if not report(arguments.opponent, range(arguments.first_seed, arguments.first_seed + arguments.shuffles)):
        sys.exit(f"search must save at least {LEAST_SAVING:g} point a deal, in at most {MOST_MS_A_CARD:g} ms a card.")


if __name__ == "__main__":
    main()
