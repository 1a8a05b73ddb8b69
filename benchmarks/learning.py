"""Trains SmolLM2-135M through the real rollout server, beside a control whose scores are shuffled.

    python -m benchmarks.learning [--out runs/learning]

Run it again with the same folder to go on from the last finished stage.
"""

import argparse
import json
import re
import shutil
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.learning_report import Run, report
from examples.demo import EXAMPLES, Demo
from tests.support.servers import RolloutServer

# Both decisions of one cohort.
BATCH_SIZE = 32
WARM_UP_EXAMPLES = 256
# About one in seven of the random bot's replies has only moves and holds.
WARM_UP_COHORTS = 80
WARM_UP_SEED = 1000
_SUPPORT_OR_CONVOY = re.compile(r" [SC] [AF] ")


def format_lessons(examples: list[dict]) -> list[dict]:
    """Those with only moves and holds, as the prompt offers, and less the tags, which cost a third of the tokens."""
    lessons = []
    for example in examples:
        *prompt, reply = example["messages"]
        if not _SUPPORT_OR_CONVOY.search(reply["content"]):
            orders = reply["content"].removeprefix("<orders>").removesuffix("</orders>").strip()
            lessons.append({"messages": [*prompt, reply | {"content": orders}]})
    return lessons


def turnhall(command: str, *flags: object) -> tuple[object, ...]:
    setting = ("--config", EXAMPLES / "learning.yaml", "--env.prompts_dir", EXAMPLES / "learning_prompts")
    return ("-m", "envs.diplomacy", command, *setting, *flags)


def local_policy(model: Path, weights: Path) -> tuple[object, ...]:
    return ("--openai.server_type", "local", "--openai.model_name", model, "--openai.weights_dir", weights)


def warm_up(programs: Demo) -> None:
    played, lessons = programs.folder / "played.jsonl", programs.folder / "lessons.jsonl"
    bot = ("--env.policy", "random", "--env.seed", WARM_UP_SEED, "--env.total_steps", WARM_UP_COHORTS)
    files = ("--env.data_path_to_save_groups", played, "--env.save_game_logs", "false")
    # One cohort at a time, so that the file's order is the same on every run.
    programs.finish("process", *turnhall("process", *bot, *files, "--env.max_num_workers", 1))
    kept = format_lessons([json.loads(line) for line in played.read_text().splitlines()])[:WARM_UP_EXAMPLES]
    lessons.write_text("".join(f"{json.dumps(lesson)}\n" for lesson in kept))
    programs.finish("warm-up", EXAMPLES / "warm_up.py", lessons, "--out", "model")


def train(programs: Demo, model: Path, run: Run, options: argparse.Namespace) -> None:
    weights = programs.folder / "weights"
    server = RolloutServer().start()
    try:
        flags = ("--env.rollout_server_url", server.url, "--env.seed", run.seed, "--env.total_steps", options.steps)
        programs.start("serve", *turnhall("serve", *local_policy(model, weights), *flags))
        programs.finish(
            "trainer",
            *(EXAMPLES / "grpo_trainer.py", "--server", server.url, "--model", model, "--weights-dir", weights),
            *("--steps", options.steps, "--batch-size", BATCH_SIZE, "--lr", options.lr),
            *(("--shuffle-scores", run.seed) if run.arm == "shuffled" else ()),
        )
    finally:
        server.stop()
    for step in range(1, options.steps):
        (weights / f"step-{step}.safetensors").unlink()


def evaluate(programs: Demo, model: Path, weights: Path, episodes: int) -> None:
    schedule = ("--env.eval_episodes", episodes, "--env.data_dir_to_save_evals", "evaluation")
    programs.finish("evaluate", *turnhall("evaluate", *local_policy(model, weights), *schedule))


def stage(folder: Path, work, *arguments: object) -> None:
    """Runs `work` unless it has finished before. What a broken attempt left is thrown away."""
    mark = folder / "seconds.txt"
    if mark.exists():
        return
    print(f"{time.strftime('%X')} {folder}", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    began = time.monotonic()
    with ExitStack() as stack:
        work(Demo(folder, stack), *arguments)
    mark.write_text(f"{time.monotonic() - began:.0f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/learning"), help="for the models, records and plot")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="a training run for each")
    parser.add_argument("--controls", type=int, nargs="*", default=[1, 2, 3], help="the seeds of the shuffled runs")
    parser.add_argument("--steps", type=int, default=8, help="optimiser steps a run")
    parser.add_argument("--lr", type=float, default=2e-4, help="the learning rate")
    parser.add_argument("--episodes", type=int, default=64, help="matches in an evaluation")
    options = parser.parse_args()
    if min(options.steps, options.episodes) < 2:
        parser.error("--steps and --episodes must be at least 2")
    # So that the programs are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    settings, kept = f"--steps {options.steps} --lr {options.lr} --episodes {options.episodes}", out / "settings.txt"
    if kept.exists() and kept.read_text() != settings:
        parser.error(f"{out} was run with {kept.read_text()}. Give those, or name a new folder.")
    kept.write_text(settings)

    model = out / "warm-up" / "model"
    stage(out / "warm-up", warm_up)
    stage(out / "before", evaluate, model, out / "before" / "no-weights", options.episodes)
    runs = [*(Run("trained", seed) for seed in options.seeds), *(Run("shuffled", seed) for seed in options.controls)]
    for run in runs:
        stage(out / run.name / "training", train, model, run, options)
        stage(out / run.name / "after", evaluate, model, out / run.name / "training" / "weights", options.episodes)
    report(out, runs)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Stopped. Run it again to go on from the last finished stage.")
