"""Teach a small model a bot's play, and then train it by GRPO for three steps, all on this machine's CPU."""

import argparse
import importlib.util
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from envs.core.extras import install_hint
from turnhall import read_record

EXAMPLES = Path(__file__).resolve().parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 3
BATCH_SIZE = 8
# Each is four matches of two decisions.
TEACHER_COHORTS = 12
PATIENCE_SECONDS = 1200
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 2

CLOSING = f"""
These {STEPS} steps show the loop, not learning: so few games say nothing about strength.
`serve` plays ahead of the trainer, so the replays include matches that no step used.

To train your own model, serve it with vLLM, start `turnhall rollout-server` and your trainer, and run:

  turnhall diplomacy serve --config qwen3-8b \\
      --openai.base_url http://YOUR_HOST:9004/v1 --openai.model_name YOUR_MODEL
"""


class Demo:
    """The demo's child processes. Each logs to a file in `folder`, and is stopped when `stack` closes."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder = folder
        self._stack = stack
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *arguments: object, threads: int = max(1, CORES // 2)) -> subprocess.Popen[bytes]:
        """The trainer and the sampler each get half the cores; with all of them, each would stall the other."""
        self._processes[name] = self._stack.enter_context(_running(self.folder / f"{name}.log", arguments, threads))
        return self._processes[name]

    def finish(self, name: str, *arguments: object, threads: int = 1) -> None:
        process = self.start(name, *arguments, threads=threads)
        self.wait_until(lambda: process.poll() == 0)

    def wait_until(self, done: Callable[[], bool]) -> None:
        """Waits for `done`, and exits if a process fails or the time runs out first."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not done():
            for name, process in self._processes.items():
                if process.poll():
                    tail = (self.folder / f"{name}.log").read_text(errors="replace")[-2000:]
                    sys.exit(f"{tail}\nThe demo stopped because {name} failed; the end of its log is above.")
            if time.monotonic() > deadline:
                sys.exit(f"The demo gave up after {PATIENCE_SECONDS} s. The logs are in {self.folder}.")
            time.sleep(0.2)


@contextmanager
def _running(log: Path, arguments: tuple[object, ...], threads: int) -> Iterator[subprocess.Popen[bytes]]:
    """Runs Python with these arguments, its output going to `log`, until the block ends."""
    # Threads that spin while they wait make torch ten times as slow on a busy machine.
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "PASSIVE", "WANDB_MODE": "offline"}
    with log.open("wb") as output:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=log.parent, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _diplomacy(command: str) -> tuple[object, ...]:
    setting = ("--config", EXAMPLES / "demo.yaml", "--env.prompts_dir", EXAMPLES / "learning_prompts")
    return ("-m", "turnhall", "diplomacy", command, *setting)


def warm_up(demo: Demo) -> Path:
    """Has the model imitate DumbBot, and gives the folder that it is saved in."""
    lessons, model = demo.folder / "lessons.jsonl", demo.folder / "model"
    print(f"Warming the model up on {8 * TEACHER_COHORTS} of DumbBot's decisions. Logs: {demo.folder}")
    demo.finish(
        "teacher",
        *(*_diplomacy("process"), "--env.policy", "dumbbot", "--env.imitation_noise", 0.3, "--env.use_wandb", False),
        *("--env.total_steps", TEACHER_COHORTS, "--env.data_path_to_save_groups", lessons),
        *("--env.save_game_logs", False, "--env.max_num_workers", 1),
    )
    demo.finish("warm-up", EXAMPLES / "warm_up.py", lessons, "--model", MODEL, "--out", model, threads=CORES)
    return model


def train(demo: Demo, model: Path) -> None:
    port = _free_port()
    url, weights = f"http://127.0.0.1:{port}", demo.folder / "weights"
    print(f"Starting the rollout server at {url}, the trainer, and serve.")
    demo.start("rollout-server", "-m", "turnhall", "rollout-server", "--port", port)
    demo.start(
        "serve",
        *(*_diplomacy("serve"), "--env.rollout_server_url", url, "--env.group_size", BATCH_SIZE),
        *("--openai.model_name", f"./{model.name}", "--openai.weights_dir", weights),
    )
    demo.wait_until(lambda: _listens(port))
    trainer = demo.start(
        "trainer",
        *(EXAMPLES / "grpo_trainer.py", "--server", url, "--model", model, "--weights-dir", weights),
        *("--steps", STEPS, "--batch-size", 2 * BATCH_SIZE, "--on-policy"),
    )
    print(f"France plays {BATCH_SIZE} one-year games against bots for each step.\n")
    with (demo.folder / "trainer.log").open(errors="replace") as log:

        def echo_steps() -> bool:
            finished = trainer.poll() == 0
            print("".join(line for line in log.readlines() if line.startswith("step ")), end="")
            return finished

        demo.wait_until(echo_steps)


def show_a_turn(folder: Path) -> None:
    record = next(r for path in sorted(folder.glob("*.jsonl"), reverse=True) if (r := read_record(path)).finished)
    call, step = record.calls[0], record.steps[0]
    parts = {
        "It was asked": call.messages[-1]["content"],
        "It replied": call.reply,
        "Rejected": "\n".join(f"{item.text}: {item.reason}" for item in step.moves[call.seat].rejected),
        "Played": "\n".join(
            f"{result['order']} ({'default' if result.get('default') else result['outcome']})"
            for result in step.frame["results"][call.seat]
        ),
    }
    print(f"\nOne turn of {call.seat}, {call.turn}:")
    for title, text in parts.items():
        shown = "".join(char if char.isprintable() or char == "\n" else " " for char in text.strip())
        print(f"  {title}:\n{textwrap.indent(shown or '(nothing)', '    ')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where the demo's folder goes")
    runs = parser.parse_args().runs.resolve()
    if not importlib.util.find_spec("torch"):
        sys.exit(f"The demo needs torch. {install_hint('local')}")
    runs.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("demo-%Y%m%d-%H%M%S-"), dir=runs))
    print(f"The first run downloads {MODEL} (270 MB) from huggingface.co.")
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in endings:
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            try:
                demo = Demo(folder, stack)
                train(demo, warm_up(demo))
            finally:
                # A second Ctrl-C must not leave anything running.
                for number in endings:
                    signal.signal(number, signal.SIG_IGN)
    except KeyboardInterrupt:
        print("\nStopped, with all that the demo had started.")
        sys.exit(130)
    show_a_turn(folder / "game_logs")
    replay = ["-m", "turnhall", "diplomacy", "replay", str(folder / "game_logs"), "--out", str(folder / "replay")]
    print(f"{CLOSING}\nTo see the games, with every prompt and reply:", flush=True)
    subprocess.run([sys.executable, *replay], check=True)


if __name__ == "__main__":
    main()
