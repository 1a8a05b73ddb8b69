"""Start positions from saved games: the `diplomacy` package's, and Cicero's dialect of them."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from envs.core.game import Snapshot
from envs.diplomacy.game import snapshot_of
from envs.diplomacy.memory import Memory
from envs.diplomacy.rules.board import FIRST_YEAR, POWERS
from envs.diplomacy.rules.position import Position
from proxy.errors import SetupError, first_problem

MAX_BYTES = 64 * 1024 * 1024


class _Phase(BaseModel):
    """The parts of a saved game's phase that a start position needs."""

    name: str
    state: dict[str, Any]


class _SavedGame(BaseModel):
    """The parts of a saved game's JSON that are read."""

    map: str = "standard"
    phases: list[_Phase]


def read_saved_game(path: Path, phase: str | None) -> list[Snapshot]:
    """A file's start positions: the named phase; or else each spring's movement, or the only phase that there is."""
    return [snapshot for saved in _read(path) for snapshot in _starts(path, saved, phase)]


def _starts(path: Path, saved: _SavedGame, phase: str | None) -> list[Snapshot]:
    if saved.map != "standard":
        raise SetupError(f"start_positions: {path} is on the map {saved.map!r}, and only the standard one is played.")
    if phase:
        wanted = [each for each in saved.phases if each.name == phase]
    else:
        wanted = [each for each in saved.phases if re.fullmatch(r"S\d+M", each.name) or len(saved.phases) == 1]
    return [_snapshot(path, each) for each in wanted]


def _read(path: Path) -> list[_SavedGame]:
    if path.stat().st_size > MAX_BYTES:
        raise SetupError(f"start_positions: {path} is over {MAX_BYTES >> 20} MiB, too large for a saved game.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        # The package appends one game a line; a single game may be spread over many.
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        one_a_line = lines and all(line.startswith("{") and line.endswith("}") for line in lines)
        return [_SavedGame.model_validate_json(game) for game in (lines if one_a_line else [text])]
    except UnicodeError:
        raise SetupError(f"start_positions: {path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValidationError as error:
        cause = first_problem(error)
        raise SetupError(f"start_positions: {path} is not a saved game ({cause}). It needs `phases`.") from None


def _snapshot(path: Path, phase: _Phase) -> Snapshot:
    try:
        if not phase.state.get("centers"):
            raise ValueError("its state has no `centers`")
        position = Position.from_state({"name": phase.name} | phase.state)
        for power in POWERS if position.phase == "M" else ():
            if len(position.units[power]) > len(position.centers[power]):
                raise ValueError(f"{power} has more units than centres")
    except ValueError as error:
        raise SetupError(f"start_positions: {path} breaks the rules at {phase.name}: {error}. Correct it.") from None
    seasons = 2 * (position.year - FIRST_YEAR) + "SFW".index(position.season)
    return snapshot_of(position, Memory(seasons_lived=dict.fromkeys(POWERS, seasons)))
