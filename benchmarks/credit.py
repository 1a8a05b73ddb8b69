"""Trains SmolLM2-135M with `credit: value` and with `horizon: 1`, on equal sampled tokens, and compares the two.

    python -m benchmarks.credit [--out runs/credit]

Run it again with the same folder to go on from the last finished run.
"""

import argparse
import asyncio
import json
import multiprocessing
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
import yaml
from transformers import AutoModelForCausalLM

import turnhall
from benchmarks.credit_report import report, worth
from envs.core.prompts import Prompts
from envs.diplomacy import Position
from envs.diplomacy.bots import BOTS
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.decision import OrdersDecision
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.rules.orders import Verb
from envs.diplomacy.spec import SPEC
from envs.diplomacy.view import View
from envs.run.sinks.atropos.groups import groups_of
from examples.demo import EXAMPLES
from examples.grpo_trainer import accumulate_gradients, save

ARMS = {"value": {"credit": "value"}, "horizon": {"horizon": 1}}
SETTINGS = yaml.safe_load((EXAMPLES / "credit.yaml").read_text())["env"] | {
    "prompts_dir": EXAMPLES / "learning_prompts"
}
# The seeds and the number of the DumbBot games that give each kind of start.
GAMES = {"train": (1000, 100), "held-out": (2000, 50)}
TRAINING_TURNS, HELD_OUT_TURNS = ("S1903M",), ("S1903M", "F1903M", "S1904M", "F1904M")
LESSONS = 768
SAMPLES_A_POSITION = 4
LAYERS = 4


def arena(model=None, weights=None, **env):
    policy = {"openai": {"server_type": "local", "model_name": str(model), "weights_dir": weights}} if model else {}
    return turnhall.Arena("diplomacy", {"env": SETTINGS | env, **policy})


def starts(out, kind, turns):
    return [f"{path}#{turn}" for path in sorted((out / kind).iterdir()) for turn in turns]


async def play_games(out):
    for kind, (seed, count) in GAMES.items():
        saving = {"save_game_logs": True, "game_logs_dir": out / kind}
        async with arena(policy="dumbbot", seed=seed, group_size=1, **saving) as games:
            for _ in range(count):
                await games.cohort()


def write_lessons(out):
    """Replies that teach the format and no play: each unit makes one of the prompt's moves at random, or holds."""
    lessons, rng, prompts = [], random.Random(0), Prompts(SPEC.prompts_dir, SETTINGS["prompts_dir"])
    for path in sorted((out / "train").iterdir()):
        for step in turnhall.read_record(path).steps:
            position = Position.from_state(step.frame["state"])
            for power in filter(position.orders_owed, POWERS if position.year >= 1903 else ()):
                decision = OrdersDecision(View(position, power), DiplomacyConfig(), prompts)
                reply = {"role": "assistant", "content": "\n".join(map(str, aimless(position, power, rng)))}
                lessons.append({"messages": [*next(decision.prompts()), reply]})
    (out / "lessons.jsonl").write_text("".join(f"{json.dumps(lesson)}\n" for lesson in rng.sample(lessons, LESSONS)))


def aimless(position, power, rng):
    if position.phase != "M":
        return BOTS["random"](position, power, rng)
    options = position.options(power).values()
    return [rng.choice([o for o in own if o.verb in (Verb.MOVE, Verb.HOLD) and not o.via]) for own in options]


async def train(out, folder, arm, seed, options):
    """Each step takes cohorts until the run has sampled its share of the tokens. Gives what the run used."""
    model = AutoModelForCausalLM.from_pretrained(out / "model", dtype=torch.float32).requires_grad_(False)
    model.model.layers[-LAYERS:].requires_grad_(True)
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), lr=options.lr, weight_decay=0)
    used = {"tokens": 0, "rows": 0}
    env = {"seed": seed, "start_positions": starts(out, "train", TRAINING_TURNS), **ARMS[arm]}
    async with arena(out / "model", folder, **env) as games:
        for step in range(1, options.steps + 1):
            batch = []
            while used["tokens"] < step * options.tokens / options.steps:
                for episodes in await asyncio.gather(games.cohort(), games.cohort()):
                    cohort = [episode.record for episode in episodes]
                    (seat,) = cohort[0].setup.policy_seats
                    batch += groups_of(cohort, seat, generation_params={"temperature": 1.0}, with_messages=False)
                    used["tokens"] += sum(call.reply_tokens for record in cohort for call in record.policy_calls)
                    used["rows"] += sum(len(record.policy_calls) for record in cohort)
            optimiser.zero_grad()
            accumulate_gradients(model, batch)
            torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
            optimiser.step()
            save(trained, folder / f"step-{step}.safetensors")
            (folder / f"step-{step - 1}.safetensors").unlink(missing_ok=True)
    return used


async def evaluate(out, folder, positions):
    """The worth of some sampled decisions at each position. `value` only serves to end each match after one."""
    env = {"start_positions": starts(out, "held-out", HELD_OUT_TURNS), "credit": "value", "value_draws": 1}
    async with arena(out / "model", folder, **env) as games:
        results = []
        for first in range(0, positions, 8):
            tasks = [games.task(number) for number in range(first, min(positions, first + 8))]
            plays = [games.play(task, index=index) for task in tasks for index in range(SAMPLES_A_POSITION)]
            results += [worth(episode.record) for episode in await asyncio.gather(*plays)]
    return results


def run(name, out, options):
    """Train and evaluate, unless that was done before. What a broken attempt left is thrown away."""
    folder, began = out / name, time.process_time()
    if not (folder / "result.json").exists():
        torch.set_num_threads(1)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        arm, _, seed = name.partition("-")
        used = asyncio.run(train(out, folder, arm, int(seed), options)) if arm in ARMS else {}
        result = used | {"decisions": asyncio.run(evaluate(out, folder, options.positions))}
        (folder / "result.json").write_text(json.dumps(result | {"seconds": time.process_time() - began}))
        print(f"{time.strftime('%X')} {name} is done.", flush=True)
    return json.loads((folder / "result.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/credit"), help="for the models and the results")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="a run of each arm for each")
    parser.add_argument("--tokens", type=int, default=10_000, help="sampled in a run")
    parser.add_argument("--steps", type=int, default=10, help="optimiser steps a run")
    parser.add_argument("--lr", type=float, default=2e-4, help="the learning rate")
    parser.add_argument("--positions", type=int, default=56, help="in an evaluation")
    parser.add_argument("--processes", type=int, default=2, help="runs at once")
    options = parser.parse_args()
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    settings = " ".join(f"--{name} {getattr(options, name)}" for name in ("tokens", "steps", "lr", "positions"))
    if (kept := out / "settings.txt").exists() and kept.read_text() != settings:
        parser.error(f"{out} was run with {kept.read_text()}. Give those, or name a new folder.")
    kept.write_text(settings)
    if not (out / "model").exists():
        for kind in GAMES:
            shutil.rmtree(out / kind, ignore_errors=True)
        asyncio.run(play_games(out))
        write_lessons(out)
        warm_up = [sys.executable, EXAMPLES / "warm_up.py", out / "lessons.jsonl", "--out", out / "model"]
        subprocess.run(warm_up, check=True, stdout=subprocess.DEVNULL)
    names = [*(f"{arm}-{seed}" for seed in options.seeds for arm in ARMS), "before"]
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        results = dict(zip(names, pool.map(partial(run, out=out, options=options), names), strict=True))
    report(results, ARMS, options.seeds, SAMPLES_A_POSITION)


if __name__ == "__main__":
    main()
