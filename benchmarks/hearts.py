"""Plays Hearts among bots, through the table and with records, for their strength and the cost of a deal.

    python -m benchmarks.hearts [--deals N]

Exits non-zero unless duck takes 2.5 to 3.5 points a deal against random players, and ten times the deals take no
more than eleven times the CPU.
"""

import argparse
import asyncio
import math
import sys
import tempfile
from pathlib import Path
from statistics import fmean, stdev
from time import process_time

from envs.core.config.schema import Config
from envs.evaluation.folder import EvaluationFolder
from envs.hearts.config import HeartsConfig
from envs.hearts.spec import SPEC
from envs.run.assembly import Assembly
from envs.run.evaluate.evaluation import Evaluation

SCALE = 10
MOST_CPU_RATIO = 11
DUCK_PENALTY = (2.5, 3.5)


def evaluate(policy: str, opponent: str, deals: int) -> tuple[list[float], float]:
    """The mean penalty for each shuffle, which is played from all four seats; and the CPU seconds."""
    env = HeartsConfig(policy=policy, opponent_models=(opponent,), eval_episodes=deals)
    config = Config[HeartsConfig](env=env)
    assembly = Assembly(SPEC, config)
    with tempfile.TemporaryDirectory() as folder:
        began = process_time()
        evaluation = Evaluation(assembly, config, EvaluationFolder(Path(folder)))
        asyncio.run(evaluation.play(assembly.pools.current))
        seconds = process_time() - began
    by_shuffle: dict[int, list[float]] = {}
    for sample in evaluation.samples:
        by_shuffle.setdefault(sample.seed, []).append(sample.measures["avg_penalty"])
    return [fmean(penalties) for penalties in by_shuffle.values()], seconds


def report(policy: str, opponent: str, deals: int) -> tuple[float, float]:
    penalties, seconds = evaluate(policy, opponent, deals)
    margin = 1.96 * stdev(penalties) / math.sqrt(len(penalties))
    print(
        f"{policy:>6} v 3 {opponent:<6} {deals:>6} deals  penalty {fmean(penalties):5.2f} ± {margin:.2f}  "
        f"CPU {seconds:6.2f} s, {1000 * seconds / deals:.1f} ms a deal"
    )
    return fmean(penalties), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--deals", type=int, default=200, help="In the smaller runs (default: %(default)s)")
    deals = parser.parse_args().deals
    evaluate("duck", "random", 8)  # So that no import is timed.
    _, few = report("duck", "random", deals)
    penalty, many = report("duck", "random", SCALE * deals)
    print(f"{SCALE} times the deals took {many / few:.1f} times the CPU.")
    for policy, opponent in (("random", "random"), ("random", "duck"), ("duck", "duck")):
        report(policy, opponent, deals)
    sys.exit(not (DUCK_PENALTY[0] <= penalty <= DUCK_PENALTY[1] and many / few <= MOST_CPU_RATIO))


if __name__ == "__main__":
    main()
