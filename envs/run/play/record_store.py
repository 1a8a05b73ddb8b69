"""The folder of match records."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from envs.core.disk import writing
from envs.core.record import Setup
from proxy.errors import SetupError

# Only files named as the scheduler names them are ever deleted.
_OUR_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}-c\d+-m\d+(-[0-9a-f]{8})?(-again)?\.jsonl")


def make_folder(folder: Path, setting: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make the folder {folder}: {error.strerror}. Change {setting}.") from None


def record_path(folder: Path, setup: Setup) -> Path:
    return folder / f"{setup.match_id}.jsonl"


class RecordStore:
    """The folder that cohorts' records go to, with the limit on how many are kept."""

    def __init__(self, folder: Path | None, keep: int | None = None) -> None:
        """With no folder nothing is saved. `keep` bounds the records of cohorts that have ended."""
        self.folder = folder
        self._keep = keep
        self._ended: deque[Path] = deque()
        if folder:
            make_folder(folder, "game_logs_dir")
            if keep:
                self._ended.extend(sorted(path for path in folder.iterdir() if _OUR_NAME.fullmatch(path.name)))

    def ended(self, cohort: Sequence[Setup]) -> None:
        """Note that a cohort has ended, and delete the oldest records beyond the limit."""
        if self._keep:
            self._ended.extend(path for path in self._paths(cohort) if os.path.exists(path))  # noqa: PTH110 - never raises
            while len(self._ended) > self._keep:
                _delete(self._ended.popleft())

    def discard(self, cohort: Sequence[Setup]) -> None:
        """Delete a cohort's records, to make way for playing it again."""
        for path in self._paths(cohort):
            _delete(path)

    def _paths(self, cohort: Sequence[Setup]) -> Iterator[Path]:
        if self.folder:
            yield from (record_path(self.folder, attempt) for setup in cohort for attempt in (setup, setup.again()))


def _delete(record: Path) -> None:
    with writing(record.parent, is_main=False):
        record.unlink(missing_ok=True)
