"""Reading saved games: the `diplomacy` package's JSON, and Cicero's and AI_Diplomacy's dialects of it."""

import re
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from envs.diplomacy.rules.board import FIRST_YEAR
from envs.diplomacy.rules.position import Position
from proxy.errors import SetupError, first_problem

MAX_BYTES = 64 * 1024 * 1024
_HEAD_BYTES = 1024 * 1024


class SavedPhase(BaseModel):
    """A saved game's phase, as far as its position."""

    name: str
    state: dict[str, Any]


Phase = TypeVar("Phase", bound=SavedPhase)


class SavedGame(BaseModel, Generic[Phase]):
    """The parts of a saved game that are read. Each reader says how much of a phase it needs."""

    map: str = "standard"
    phases: list[Phase]


def looks_saved(path: Path) -> bool:
    """Whether a file is meant as a saved game, sound or not, by how it begins."""
    try:
        with path.open("rb") as file:
            # Without its zero bytes, a file in UTF-16 is known too, and can be told what is wrong with it.
            return bool(re.search(rb'"phases"\s*:', file.read(_HEAD_BYTES).replace(b"\0", b"")))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_saved_file(path: Path, model: type[SavedGame[Phase]]) -> list[SavedGame[Phase]]:
    if path.stat().st_size > MAX_BYTES:
        raise SetupError(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a saved game. Save one game a file.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        # The package appends one game a line; a single game may be spread over many.
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        one_a_line = lines and all(line.startswith("{") and line.endswith("}") for line in lines)
        games = [model.model_validate_json(game) for game in (lines if one_a_line else [text])]
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValidationError as error:
        raise SetupError(
            f"{path} is not a saved game ({first_problem(error)}). It needs whole JSON with `phases`, "
            "as the `diplomacy` package writes it."
        ) from None
    for game in games:
        if game.map != "standard":
            raise SetupError(f"{path} is on the map {game.map!r}, and only the standard one is played. Leave it out.")
    return games


def position_of(path: Path, phase: SavedPhase, year: int = FIRST_YEAR) -> Position:
    """A phase's position. `year` is for a finished game's last, whose name has none."""
    if not phase.state.get("centers"):
        raise broken_rule(path, phase, "its state has no `centers`")
    try:
        return Position.from_state({"name": phase.name, "year": year} | phase.state)
    except ValueError as error:
        raise broken_rule(path, phase, str(error)) from None


def broken_rule(path: Path, phase: SavedPhase, cause: str) -> SetupError:
    return SetupError(f"{path} breaks the rules at {phase.name}: {cause}. Correct it.")
