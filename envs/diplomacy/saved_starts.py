"""Start positions from saved games."""

import re
from pathlib import Path

from envs.core.game import Snapshot
from envs.diplomacy.game import snapshot_of
from envs.diplomacy.memory import Memory
from envs.diplomacy.rules.board import FIRST_YEAR, POWERS
from envs.diplomacy.saved_files import SavedGame, SavedPhase, broken_rule, position_of, read_saved_file
from proxy.errors import SetupError


def read_saved_game(path: Path, phase: str | None) -> list[Snapshot]:
    """A file's start positions: the named phase; or else each spring's movement, or the only phase that there is."""
    try:
        return [
            _snapshot(path, each)
            for saved in read_saved_file(path, SavedGame[SavedPhase])
            for each in _wanted(saved, phase)
        ]
    except SetupError as error:
        raise SetupError(f"start_positions: {error}") from None


def _wanted(saved: SavedGame[SavedPhase], phase: str | None) -> list[SavedPhase]:
    if phase:
        return [each for each in saved.phases if each.name == phase]
    return [each for each in saved.phases if re.fullmatch(r"S\d+M", each.name) or len(saved.phases) == 1]


def _snapshot(path: Path, phase: SavedPhase) -> Snapshot:
    position = position_of(path, phase)
    for power in POWERS if position.phase == "M" else ():
        if len(position.units[power]) > len(position.centers[power]):
            raise broken_rule(path, phase, f"{power} has more units than centres")
    seasons = 2 * (position.year - FIRST_YEAR) + "SFW".index(position.season)
    return snapshot_of(position, Memory(seasons_lived=dict.fromkeys(POWERS, seasons)))
