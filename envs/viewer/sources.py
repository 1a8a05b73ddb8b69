"""Finding the matches under a path: our records, and the games that other programs saved."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from envs.core.evaluation_format import SAMPLES_FILE
from envs.core.record import MAX_LINE_BYTES, Record, is_record, read_record
from envs.core.spec import ImportSaved
from envs.viewer.summaries import Summary, summarise
from proxy.errors import SetupError

log = logging.getLogger(__name__)


@dataclass
class Sources:
    """The reader of one game's files. It notes each file that it had to leave out."""

    game: str
    import_saved: ImportSaved | None = None
    # Why each was left out.
    left_out: dict[Path, str] = field(default_factory=dict)

    def read(self, path: Path) -> list[Record]:
        """The matches in a file. Only another program's may hold more than one."""
        if records := self._imported(path):
            return records
        if self.import_saved and path.suffix == ".json" and not is_record(path):
            raise SetupError(f"{path} is neither a match record nor a saved game of {self.game}. Name one of those.")
        return [self._record(path)]

    def in_folder(self, folder: Path) -> list[Summary]:
        """A summary of each readable match under a folder, or SetupError if there is none."""
        paths = [*folder.rglob("*.jsonl"), *(folder.rglob("*.json") if self.import_saved else ())]
        if matches := self._summaries(path for path in paths if path.name != SAMPLES_FILE):
            return matches
        raise SetupError(
            f"{folder} holds no record of {self.game}. Name a record, game_logs_dir, or the folder of an evaluation."
        )

    def siblings(self, match: Summary) -> list[Summary]:
        """The rest of a match's cohort, from the same folder. Only the first line of any other file is read."""
        beside = filter(Path.is_file, match.path.parent.glob("*.jsonl")) if match.seats else ()
        return self._summaries(
            path for path in beside if _cohort_id(path) == match.cohort_id and not path.samefile(match.path)
        )

    def leave_out(self, path: Path, error: SetupError) -> None:
        log.warning("Left out: %s", error)
        self.left_out[path] = str(error)

    def _summaries(self, paths: Iterable[Path]) -> list[Summary]:
        matches = []
        for path in sorted(path for path in paths if path.is_file()):
            try:
                # A .json file that is no saved game is some program's settings or results.
                records = self._imported(path) if path.suffix == ".json" else self.read(path)
                matches += [summarise(path, record, number) for number, record in enumerate(records)]
            except SetupError as error:
                self.leave_out(path, error)
        return matches

    def _imported(self, path: Path) -> list[Record]:
        return self.import_saved(path) if self.import_saved else []

    def _record(self, path: Path) -> Record:
        record = read_record(path)
        if (played := record.setup.game) != self.game:
            raise SetupError(
                f"{path} is a record of {played!r}, not of {self.game}. Open it with that game's replay command."
            )
        return record


def _cohort_id(path: Path) -> object:
    try:
        with path.open("rb") as file:
            return json.loads(file.readline(MAX_LINE_BYTES))["cohort_id"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
