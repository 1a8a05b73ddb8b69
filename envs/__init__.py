"""Environments in which language models play multi-agent games."""

from collections.abc import Mapping
from typing import Any

from envs.cli.main import main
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
    "Reading",
    "Record",
    "Rejection",
    "SetupError",
    "Standing",
    "check_game",
    "main",
    "read_record",
]


def check_game(spec: GameSpec[Any], settings: Mapping[str, Any] | None = None, *, matches: int = 3) -> None:
    """Play a game at random, and raise an AssertionError that states the first rule it breaks.

    `settings` are those of `env`, to keep matches short, say. Call it outside an event loop.
    """
    from envs.testing.game_check import check

    check(spec, settings or {}, matches)
