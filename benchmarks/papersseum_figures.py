"""Measures papersseum: the land that each bot holds, the CPU of a match, and the event loop's stalls.

    python -m benchmarks.papersseum_figures land|cpu|stalls [--matches N]

Exits non-zero if a figure misses its target.
"""

import argparse
import asyncio
import os
import random
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Any

from envs import read_record
from envs.core.config.source import ConfigSource
from envs.core.prompts import Prompts
from envs.core.seeds import derive_seed
from envs.papersseum.actions import Route
from envs.papersseum.arena import PACKAGE_BOTS, SEATS, STEPS_PER_SECOND
from envs.papersseum.config import PapersseumConfig
from envs.papersseum.spec import SPEC
from envs.papersseum.workers import WORKERS
from envs.run.train.process import process

CONFIG = PapersseumConfig()
PROMPTS = Prompts(SPEC.prompts_dir)
LEAST_LAND_RATIO = 3
LONGEST_STALL_SECONDS = 0.1
TICK_SECONDS = 0.001


async def play(seed: int, bots: Sequence[str]) -> list[dict[str, Any]]:
    """Each seat's figures. A bot that gives routes gets a prompt, and its reply is read as a model's would be."""
    async with SPEC.open(CONFIG, PROMPTS, seed, None) as game:
        while decisions := game.decisions():
            actions = {}
            for (seat, decision), bot in zip(decisions.items(), bots, strict=True):
                action = SPEC.bots[bot](decision.view, random.Random(derive_seed(seed, seat, game.turn)))
                if isinstance(action, Route):
                    next(decision.prompts())
                    action = decision.read(decision.write(action)).action
                actions[seat] = action
            await game.apply(actions)
            game.frame()
        return [{**own.stats, "score": sum(own.parts.values())} for own in game.standings().values()]


def among_the_package_s_bots(bot: str, slot: int) -> list[str]:
    return [*PACKAGE_BOTS[:slot], bot, *PACKAGE_BOTS[slot:]]


async def land(matches: int) -> bool:
    print(f"One seat, in rotation, against {', '.join(PACKAGE_BOTS)}; seeds 0 to {matches - 1}. ± is a standard error.")
    means = {}
    for bot in SPEC.bots:
        slots = [seed % len(SEATS) for seed in range(matches)]
        tables = await asyncio.gather(*(play(n, among_the_package_s_bots(bot, slot)) for n, slot in enumerate(slots)))
        own = [table[slot] for table, slot in zip(tables, slots, strict=True)]
        columns = {name: [figures[name] for figures in own] for name in ("land", "deaths", "score")}
        shown = (f"{name} {fmean(xs):5.2f} ± {stdev(xs) / matches**0.5:.2f}" for name, xs in columns.items())
        print(f"{bot:14}", *shown, sep="   ")
        means[bot] = fmean(columns["land"])
    ratio = means["planner"] / means["idle"]
    print(f"planner holds {ratio:.1f} times the land of idle")
    return ratio >= LEAST_LAND_RATIO


def play_on_the_package_s_runner(seed: int, bots: Sequence[str]) -> list[float]:
    """`run_match` has no length of its own: it reads this constant."""
    from papersseum import BASELINES, constants, run_match

    constants.TOTAL_TICKS = CONFIG.match_seconds * STEPS_PER_SECOND * constants.STEP_PER_DECISION
    return [own["time_avg_coverage"] for own in run_match(seed, [BASELINES[bot]() for bot in bots])["scores"]]


def cpu_seconds() -> float:
    """Ours and our workers'. A worker's time is counted only once it has ended."""
    WORKERS.close_idle()
    return sum(os.times()[:4])


async def cpu(matches: int) -> bool:
    lineups = [among_the_package_s_bots(PACKAGE_BOTS[n % len(PACKAGE_BOTS)], 0) for n in range(matches)]
    began = cpu_seconds()
    ours = [[own["land"] for own in await play(seed, bots)] for seed, bots in enumerate(lineups)]
    between = cpu_seconds()
    theirs = [play_on_the_package_s_runner(seed, bots) for seed, bots in enumerate(lineups)]
    our_cost, their_cost = (between - began) / matches, (cpu_seconds() - between) / matches
    print(f"CPU a match: {our_cost:.2f} s with our worker and its start, {their_cost:.2f} s on run_match")
    print(f"The same land for every seat in {sum(a == b for a, b in zip(ours, theirs, strict=True))} of {matches}")
    return our_cost <= their_cost and ours == theirs


async def stalls(matches: int) -> bool:
    """Under the real `process`, from its first match to its end, with `planner` as the policy."""
    with TemporaryDirectory() as folder:
        logs = Path(folder, "records")
        settings = {
            "policy": "planner",
            "group_size": 1,
            "total_steps": matches,
            "max_num_workers": matches,
            "use_wandb": False,
            "game_logs_dir": logs,
            "data_path_to_save_groups": Path(folder, "examples.jsonl"),
        }
        playing = asyncio.create_task(process(ConfigSource(SPEC, None, {}, settings).load()))
        gaps, most_work, begun = [], 0.0, False
        while not playing.done():
            asleep, worked = time.perf_counter(), time.thread_time()
            await asyncio.sleep(TICK_SECONDS)
            if begun := begun or any(logs.glob("*.jsonl")):
                gaps.append(time.perf_counter() - asleep - TICK_SECONDS)
                most_work = max(most_work, time.thread_time() - worked)
        playing.result()
        finished = sum(read_record(path).finished for path in logs.glob("*.jsonl"))
    gaps.sort()
    usual, longest = gaps[len(gaps) * 99 // 100], gaps[-1]
    print(f"{finished} matches at once, and {len(gaps)} ticks of a {TICK_SECONDS * 1000:g} ms timer")
    print(f"A tick was late by {usual * 1000:.1f} ms at the 99th percentile, and {longest * 1000:.1f} ms at most")
    print(f"The loop's own CPU between two ticks was {most_work * 1000:.1f} ms at most")
    return finished == matches and longest < LONGEST_STALL_SECONDS


def main() -> None:
    figures = {"land": (land, 25), "cpu": (cpu, 4), "stalls": (stalls, 32)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figure", choices=figures)
    parser.add_argument("--matches", type=int, help="Unset: 25 for each bot's land, 4 for cpu, 32 for stalls.")
    arguments = parser.parse_args()
    if arguments.matches is not None and arguments.matches < 2:
        parser.error("--matches: give 2 or more")
    measure, matches = figures[arguments.figure]
    SPEC.prepare(CONFIG)
    sys.exit(0 if asyncio.run(measure(arguments.matches or matches)) else 1)


if __name__ == "__main__":
    main()
