"""Finding the records under a path."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from envs.core.evaluation_format import SAMPLES_FILE
from envs.core.record import MAX_LINE_BYTES, Record, read_record
from envs.viewer.summaries import Summary, summarise
from proxy.errors import SetupError

log = logging.getLogger(__name__)


def read_match(path: Path, game: str) -> Record:
    record = read_record(path)
    if (played := record.setup.game) != game:
        raise SetupError(f"{path} is a record of {played!r}, not of {game}. Open it with that game's replay command.")
    return record


def in_folder(folder: Path, game: str) -> list[Summary]:
    """A summary of each readable record of the game under a folder, or SetupError if there is none."""
    matches = list(_summaries((path for path in _files(folder.rglob("*.jsonl")) if path.name != SAMPLES_FILE), game))
    if not matches:
        raise SetupError(
            f"{folder} holds no record of {game}. Name a record, game_logs_dir, or the folder of an evaluation."
        )
    return matches


def siblings(match: Summary, game: str) -> list[Summary]:
    """The other matches of a match's cohort, from the same folder. Only the first line of any other file is read."""
    beside = (path for path in _files(match.path.parent.glob("*.jsonl")) if not path.samefile(match.path))
    return list(_summaries((path for path in beside if _cohort_id(path) == match.cohort_id), game))


def _files(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if path.is_file())


def _summaries(paths: Iterable[Path], game: str) -> Iterator[Summary]:
    for path in paths:
        try:
            yield summarise(path, read_match(path, game))
        except SetupError as error:
            log.warning("Left out: %s", error)


def _cohort_id(path: Path) -> object:
    try:
        with path.open("rb") as file:
            return json.loads(file.readline(MAX_LINE_BYTES))["cohort_id"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
