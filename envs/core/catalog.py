"""Finding a game by its name."""

import importlib
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from envs.core.config.names import spelled
from envs.core.importing import import_named
from envs.core.shipped import GAMES
from envs.core.spec import GameSpec
from proxy.errors import SetupError

ENTRY_POINT_GROUP = "turnhall.games"


def game_names() -> list[str]:
    """The games that ship with us, and then those that installed packages add."""
    return list(dict.fromkeys([*GAMES, *_installed()]))


def find_game(game: str | GameSpec[Any]) -> GameSpec[Any]:
    """The game that a name, a my_module:SPEC or a spec stands for. No package can take the name of one of ours."""
    found = _load(game) if isinstance(game, str) else game
    if not isinstance(found, GameSpec):
        subject = game if isinstance(game, str) else "it"
        raise SetupError(
            f"game: {subject} is of type {type(found).__name__}. Give a game's name, my_module:SPEC or a GameSpec."
        )
    return found


def _load(game: str) -> object:
    if ":" in game:
        return import_named("game", game, "SPEC")
    try:
        name = game if game in GAMES else spelled(game, game_names(), "game", "game")
    except SetupError as error:
        raise SetupError(f"{error} A game of your own is written as my_module:SPEC.") from None
    if name in GAMES:
        return importlib.import_module(f"envs.{name}.spec").SPEC
    entry = _installed()[name]
    try:
        return entry.load()
    except Exception as error:  # Importing runs another package's code.
        raise SetupError(
            f"game: cannot import {name} from {entry.value} ({type(error).__name__}: {error}). "
            "Mend or reinstall the package that adds it."
        ) from None


def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
