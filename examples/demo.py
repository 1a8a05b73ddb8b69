"""`make demo`: the rollout server, the example trainer and `serve`, all on loopback, for three steps."""

import argparse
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

from turnhall import read_record

EXAMPLES = Path(__file__).resolve().parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 3
BATCH_SIZE = 8
PATIENCE_SECONDS = 1200

CLOSING = f"""
These {STEPS} steps show the loop, not learning: so few games say nothing about strength.

To train your own model, serve it with vLLM, start `turnhall rollout-server` and your trainer, and run:

  .venv/bin/python -m envs.diplomacy serve --config qwen3-8b \\
      --openai.base_url http://YOUR_HOST:9004/v1 --openai.model_name YOUR_MODEL
"""


class Demo:
    """The demo's child processes. Each logs to a file in `folder`, and is stopped when `stack` closes."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder = folder
        self._stack = stack
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *arguments: object) -> subprocess.Popen[bytes]:
        self._processes[name] = self._stack.enter_context(_running(self.folder / f"{name}.log", arguments))
        return self._processes[name]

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
def _running(log: Path, arguments: tuple[object, ...]) -> Iterator[subprocess.Popen[bytes]]:
    """Runs Python with these arguments, its output going to `log`, until the block ends."""
    # The trainer and the sampler each get half the cores; with all of them, each would stall the other.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 2
    environment = os.environ | {"OMP_NUM_THREADS": str(max(1, cores // 2)), "WANDB_MODE": "offline"}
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


def train(demo: Demo) -> None:
    port = _free_port()
    url, weights = f"http://127.0.0.1:{port}", demo.folder / "weights"
    print(f"Starting the rollout server at {url}, the trainer, and serve. Logs: {demo.folder}")
    demo.start("rollout-server", "-m", "turnhall", "rollout-server", "--port", port)
    demo.start(
        "serve",
        *("-m", "envs.diplomacy", "serve", "--config", EXAMPLES / "demo.yaml"),
        *("--env.rollout_server_url", url, "--env.prompts_dir", EXAMPLES / "demo_prompts"),
        *("--env.group_size", BATCH_SIZE, "--openai.model_name", MODEL, "--openai.weights_dir", weights),
    )
    demo.wait_until(lambda: _listens(port))
    trainer = demo.start(
        "trainer",
        *(EXAMPLES / "grpo_trainer.py", "--server", url, "--model", MODEL, "--weights-dir", weights),
        *("--steps", STEPS, "--batch-size", BATCH_SIZE, "--on-policy"),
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
    runs.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("demo-%Y%m%d-%H%M%S-"), dir=runs))
    print(f"The first run downloads {MODEL} (270 MB) from huggingface.co.")
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in endings:
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            try:
                train(Demo(folder, stack))
            finally:
                # A second Ctrl-C must not leave anything running.
                for number in endings:
                    signal.signal(number, signal.SIG_IGN)
    except KeyboardInterrupt:
        print("\nStopped, with all that the demo had started.")
        sys.exit(130)
    show_a_turn(folder / "game_logs")
    replay = ["-m", "envs.diplomacy", "replay", str(folder / "game_logs"), "--out", str(folder / "replay")]
    print(f"{CLOSING}\nTo see the games, with every prompt and reply:")
    subprocess.run([sys.executable, *replay], check=True)


if __name__ == "__main__":
    main()
