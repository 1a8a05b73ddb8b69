"""The `turnhall` command: the rollout server, or `python -m envs.GAME` for any game and safe beside a proxy.py."""

import argparse
import sys

_ROLLOUT_SERVER = "rollout-server"


def main() -> None:
    """Each branch imports its own code, so that the server stays small and starts at once."""
    if sys.argv[1:2] == [_ROLLOUT_SERVER]:
        from envs.rollout_server.command import main as run_server

        run_server(sys.argv[2:])
    else:
        _run_game()


def _run_game() -> None:
    from envs.cli.main import main as run_game
    from envs.core.catalog import find_game, game_names
    from envs.run.monitor.console import printable
    from proxy.errors import SetupError

    parser = argparse.ArgumentParser(
        prog="turnhall",
        usage=f"turnhall GAME COMMAND ...\n       turnhall {_ROLLOUT_SERVER} ...",
        description="Environments in which language models play multi-agent games.",
        epilog=f"GAME --help lists the commands. {_ROLLOUT_SERVER} is the queue between serve and a trainer.",
    )
    names = ", ".join(game_names()).replace("%", "%%")
    parser.add_argument("game", metavar="GAME", help=f"{names}; or my_module:SPEC for a game of your own.")
    game = parser.parse_args(sys.argv[1:2]).game
    try:
        spec = find_game(game)
    except SetupError as error:
        parser.exit(2, f"error: {printable(str(error))}\n")
    run_game(spec, sys.argv[2:], f"turnhall {game}")
