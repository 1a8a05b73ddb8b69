"""`turnhall GAME ...`: the same as `python -m envs.GAME ...`, for any game, and safe beside a user's own proxy.py."""

import argparse
import sys

from envs.cli.main import main as run_game
from envs.core.catalog import find_game, game_names
from envs.run.monitor.console import printable
from proxy.errors import SetupError


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="turnhall",
        usage="turnhall GAME COMMAND ...",
        description="Environments in which language models play multi-agent games.",
        epilog="GAME --help lists the commands.",
    )
    names = ", ".join(game_names()).replace("%", "%%")
    parser.add_argument("game", metavar="GAME", help=f"{names}; or my_module:SPEC for a game of your own.")
    game = parser.parse_args(sys.argv[1:2]).game
    try:
        spec = find_game(game)
    except SetupError as error:
        parser.exit(2, f"error: {printable(str(error))}\n")
    run_game(spec, sys.argv[2:], f"turnhall {game}")
