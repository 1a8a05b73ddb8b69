"""How long a user waits for help, or to hear of a mistake."""

import statistics
import subprocess
import sys
import time

from benchmarks.throughput.figure import Figure

GAMES = ("diplomacy", "pokemon", "hearts", "papersseum", "external")


def seconds(words, status):
    times = []
    for _ in range(3):
        began = time.monotonic()
        run = subprocess.run([sys.executable, *words], capture_output=True, text=True)
        times.append(time.monotonic() - began)
        assert run.returncode == status, run.stderr
    return statistics.median(times)


def start():
    for name, words, status in (("--help", ["--help"], 0), ("a config error", ["--env.group_size", "many"], 2)):
        by_game = {game: seconds(["-m", f"envs.{game}", "serve", *words], status) for game in GAMES}
        details = ", ".join(f"{game} {took:.2f}" for game, took in by_game.items())
        yield Figure(f"Seconds to {name}, in the slowest game", max(by_game.values()), details, 1)
