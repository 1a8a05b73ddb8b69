"""Pokémon's measured figures: python benchmarks/pokemon.py bots|soak|crowd|overhead|tokens. It reads Linux's /proc."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envs.core.bot_player import BotPlayer
from envs.core.match import open_match
from envs.core.pacer import Pacer
from envs.core.prompts import Prompts
from envs.core.record import read_record
from envs.core.recorder import Recorder
from envs.core.rehearsal import bare_setup, rehearse
from envs.core.table import Table
from envs.pokemon.config import FORMATS, SEATS, PokemonConfig
from envs.pokemon.simulator.pool import POOL
from envs.pokemon.spec import SPEC
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate

PROMPTS = Prompts(SPEC.prompts_dir)
HEURISTIC = BotPlayer(SPEC.bots["heuristic"])
ROUND = 32
# The same battles with nothing of ours: no bots, no channels, no JSON and no record.
BARE_SIMULATOR = """
const { Battle, Teams } = require("@pkmn/sim");
Teams.setGeneratorFactory(require("@pkmn/randoms").TeamGenerators);
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  for (const { format, seeds, inputs } of JSON.parse(line)) {
    const battle = new Battle({ formatid: format, seed: seeds.battle });
    for (const side of ["p1", "p2"]) battle.setPlayer(side, { name: side, seed: seeds[side] });
    for (const input of inputs) for (const side in input) battle.choose(side, input[side]);
    if (!battle.ended) throw new Error("not the same battle");
    battle.destroy();
  }
  const { user, system } = process.cpuUsage();
  console.log((user + system) / 1e6);
});
"""


def family_megabytes(pid: int) -> float:
    """The resident memory of a process and its children."""
    with suppress(OSError):
        children = [int(n) for path in Path(f"/proc/{pid}/task").glob("*/children") for n in path.read_text().split()]
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6 + sum(map(family_megabytes, children))
    return 0


def watch(command: str, folder: str, **settings: object) -> Iterator[float]:
    """Runs a command as a user would, and gives its memory ten times a second."""
    flags = [str(part) for name, value in settings.items() for part in (f"--env.{name}", value)]
    arguments = [sys.executable, "-m", "envs.pokemon", command, "--env.use_wandb", "false", *flags]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            yield family_megabytes(process.pid)
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{command} failed")


def tally(folder: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for record in (read_record(path) for path in Path(folder).rglob("*.jsonl") if path.name != "samples.jsonl"):
        counts["finished" if record.finished else "not finished"] += 1
        counts["decisions"] += sum(len(step.moves) for step in record.steps)
        counts["invalid"] += sum(move.faults for step in record.steps for move in step.moves.values())
        counts["asked again"] += sum(bool(s.frame["sides"][seat]["refusal"]) for s in record.steps for seat in SEATS)
        if record.finished:
            counts["won"] += record.outcomes[record.setup.policy_seats[0]].won
            counts["truncated"] += int(record.outcomes["p1"].stats["truncated"])
    return counts


def bots(battles: int = 100) -> None:
    for format in FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            list(
                watch(
                    "evaluate",
                    folder,
                    format=format,
                    policy="heuristic",
                    opponent_models="random",
                    eval_episodes=battles,
                )
            )
            print(f"{format}: heuristic against random: {dict(tally(folder))}")


def soak(battles: int = 1000) -> None:
    """A choice that the simulator calls invalid would make its battle void, and so "not finished"."""
    with tempfile.TemporaryDirectory() as folder:
        lineups = json.dumps({bot: [bot] for bot in SPEC.bots})
        settings = {"policy": "random", "eval_opponents": lineups, "eval_episodes": battles // len(SPEC.bots)}
        memory = list(watch("evaluate", folder, **settings))
        fifth = len(memory) // 5
        print("median MB in each fifth:", [round(statistics.median(memory[n * fifth :][:fifth])) for n in range(5)])
        print(dict(tally(folder)))


def crowd(battles: int = 256) -> None:
    with tempfile.TemporaryDirectory() as folder:
        peak = max(watch("evaluate", folder, policy="heuristic", eval_episodes=battles, max_eval_workers=battles))
        print(f"{battles} battles at once: at most {peak:.0f} MB; {dict(tally(folder))}")


def our_cpu() -> tuple[float, float]:
    """Python's seconds, and the workers'."""
    stats = [Path(f"/proc/{worker.process.pid}/stat").read_text().split() for worker in POOL.workers if worker.process]
    return time.process_time(), sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK")


async def recorded_battle(env: PokemonConfig, seed: int, folder: Path) -> dict[str, object]:
    recorder = Recorder(bare_setup(SPEC.name, seed, policy_seats=SEATS[:1]), folder / f"{seed}.jsonl")
    table = Table(recorder, dict.fromkeys(SEATS, HEURISTIC), Pacer())
    async with open_match(SPEC, env, PROMPTS, recorder) as match:
        while match.decisions():
            await match.step(await table.ask_all(match.game.turn, match.decisions()))
        recorder.add(await match.finish())
        return await match.game.snapshot()


async def one_after_another(env: PokemonConfig, seeds: Iterator[int], folder: Path) -> list[dict[str, object]]:
    return [await recorded_battle(env, seed, folder) for seed in seeds]


async def overhead(battles: int = 320, at_once: int = 16) -> None:
    """The two take turns in short rounds, so that both meet the same load and warm up alike."""
    env, installation = PokemonConfig(max_game_turns=1000), POOL.prepare()
    command, pipe = [installation.node, "-e", BARE_SIMULATOR], subprocess.PIPE
    totals = [(*our_cpu(), 0.0)]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=installation.modules.parent, text=True) as bare,
    ):
        assert bare.stdin and bare.stdout
        for first in range(0, battles, ROUND):
            seeds = iter(range(first, first + ROUND))
            lanes = await asyncio.gather(*(one_after_another(env, seeds, Path(folder)) for _ in range(at_once)))
            print(json.dumps([battle for lane in lanes for battle in lane]), file=bare.stdin, flush=True)
            totals.append((*our_cpu(), float(bare.stdout.readline())))
    for name, since in (("whole run", 0), ("second half", len(totals) // 2)):
        played = (len(totals) - 1 - since) * ROUND
        python, node, alone = (
            (end - start) / played * 1000 for start, end in zip(totals[since], totals[-1], strict=True)
        )
        ratio = (python + node) / alone
        print(f"{name}, CPU ms a battle: Python {python:.1f} + Node {node:.1f}, bare {alone:.1f}: {ratio:.2f} times")


async def tokens(battles: int = 40) -> None:
    template = ChatTemplate(load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct"), {})
    for format in FORMATS:
        counts = []
        for seed in range(battles):
            env = PokemonConfig(format=format, seed=seed, show_likely_sets=True)
            async for _, _, decision in rehearse(SPEC, env, PROMPTS, {"p2": [*SPEC.bots, "random"][seed % 5]}):
                counts.append([template.count(messages) for messages in decision.prompts()])
        likely, plain, *_, bare = zip(*counts, strict=True)
        bound = max(template.count([*made.prompts()][-1]) for made in SPEC.largest_decisions(env, PROMPTS))
        print(f"{format}: {len(counts)} prompts; the bound on bare ones is {bound}")
        for name, column in (("with likely sets", likely), ("default", plain), ("bare", bare)):
            print(f"  {name}: median {statistics.median(column):.0f}, largest {max(column)}")


if __name__ == "__main__":
    figures = {figure.__name__: figure for figure in (bots, soak, crowd, overhead, tokens)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=figures)
    parser.add_argument("sizes", type=int, nargs="*", help="How many battles; for overhead, then how many at once.")
    options = parser.parse_args()
    if pending := figures[options.figure](*options.sizes):
        asyncio.run(pending)
