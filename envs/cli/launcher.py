"""The `turnhall` command: `python -m envs.GAME` for any game and safe beside a proxy.py, and what needs no game."""

import argparse
import os
import shutil
import sys
from pathlib import Path


def main() -> None:
    """Each command imports its own code, so that the rollout server stays small and starts at once."""
    commands = {
        "rollout-server": _run_rollout_server,
        "demo": _run_demo,
        "examples": _copy_examples,
        "--version": _print_version,
    }
    try:
        commands.get("".join(sys.argv[1:2]), _run_game)(sys.argv[2:])
    except KeyboardInterrupt:  # While a command's code loads.
        sys.exit(130)


def _print_version(_: list[str]) -> None:
    from importlib.metadata import version

    print("turnhall", version("turnhall"))


def _run_rollout_server(words: list[str]) -> None:
    from envs.rollout_server.command import main as run_server

    run_server(words)


def _run_demo(words: list[str]) -> None:
    from envs.core.shipped import EXAMPLES

    os.execv(sys.executable, [sys.executable, "-u", str(EXAMPLES / "demo.py"), *words])


def _copy_examples(words: list[str]) -> None:
    from envs.core.shipped import EXAMPLES

    parser = argparse.ArgumentParser("turnhall examples", description="Copy the examples to a new folder.")
    parser.add_argument("folder", type=Path, nargs="?", default=Path("examples"), help="default: examples")
    folder = parser.parse_args(words).folder
    try:
        shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns("__pycache__"))
    except OSError as error:
        parser.exit(2, f"error: Cannot make {folder}: {error.strerror}. Name a new folder.\n")
    print(f"The examples are in {folder}.")


def _run_game(words: list[str]) -> None:
    from envs.cli.main import main as run_game
    from envs.core.catalog import find_game, game_names
    from envs.run.monitor.console import printable
    from proxy.errors import SetupError

    parser = argparse.ArgumentParser(
        prog="turnhall",
        usage="turnhall GAME COMMAND ...\n       turnhall rollout-server | demo | examples | --version",
        description="Environments in which language models play multi-agent games.",
        epilog="GAME --help lists the commands. rollout-server is the queue between serve and a trainer, demo trains "
        "a small model on your CPU, and examples copies a trainer, a game and a harness for you to edit.",
    )
    names = ", ".join(game_names()).replace("%", "%%")
    parser.add_argument("game", metavar="GAME", help=f"{names}; or my_module:SPEC for a game of your own.")
    game = parser.parse_args(sys.argv[1:2]).game
    try:
        spec = find_game(game)
    except SetupError as error:
        parser.exit(2, f"error: {printable(str(error))}\n")
    run_game(spec, words, f"turnhall {game}")
