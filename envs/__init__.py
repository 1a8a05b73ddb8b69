"""Environments in which language models play multi-agent games. `turnhall` has these names, and more."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from envs.core.config.own_settings import Own, Public
from envs.core.config.schema import EnvConfig
from envs.core.game import Reading, Standing
from envs.core.record import Record, read_record
from envs.core.replies import Rejection
from envs.core.spec import GameSpec
from proxy.calls import Message
from proxy.errors import SetupError

__all__ = [
    "EnvConfig",
    "GameSpec",
    "Message",
    "Own",
    "Public",
    "Reading",
    "Record",
    "Rejection",
    "SetupError",
    "Standing",
    "check_game",
    "main",
    "read_record",
]

# As a library it prints nothing. The commands add a handler of their own.
logging.getLogger(__name__).addHandler(logging.NullHandler())


def main(spec: GameSpec[Any], argv: Sequence[str] | None = None, prog: str | None = None) -> NoReturn:
    """Run a game's command line, and exit with its status."""
    from envs.cli import main as command_line

    command_line.main(spec, argv, prog)


def check_game(spec: GameSpec[Any], settings: Mapping[str, Any] | None = None, *, matches: int = 3) -> None:
    """Play a game at random, and raise an AssertionError that states the first rule it breaks.

    `settings` are those of `env`, to keep matches short, say.
    """
    from envs.testing.game_check import check

    check(spec, settings or {}, matches)
