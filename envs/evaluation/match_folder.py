"""What the folders of an evaluation and of a tournament have in common: a lock, and the records of their matches."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from envs.core.disk import exclusive, writing
from envs.core.record import Record, Setup, read_record, too_new
from proxy.errors import SetupError

Heading = TypeVar("Heading", bound=BaseModel)


class OfAMatch(Protocol):
    """A setup or a result."""

    @property
    def match_id(self) -> str: ...


class _Versioned(BaseModel):
    """What the file that names a folder's contents holds in any version."""

    version: int


class ResultsFolder:
    """A folder that one command at a time writes its results to."""

    # What it holds, for messages.
    noun: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path

    def locked(self) -> AbstractContextManager[None]:
        """Make the folder, and keep other runs out of it."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / ".lock").touch()
        except OSError as error:
            raise SetupError(f"Cannot write in {self.path}: {error.strerror}. Change data_dir_to_save_evals.") from None
        busy = f"Another {self.noun} is running in {self.path}. Wait, or name another folder."
        return exclusive(self.path / ".lock", busy)

    def is_new_to_wandb(self, what: str) -> bool:
        """Whether `what` has yet to be logged. So running a command again adds no second point to a curve."""
        mark = self.path / ".logged"
        return not (mark.exists() and mark.read_text() == what)

    def mark_as_logged(self, what: str) -> None:
        with writing(self.path, is_main=False):
            self.replace(".logged", what)

    def replace(self, name: str, text: str) -> None:
        """Write a file whole or not at all."""
        partial = self.path / f".{name}.partial"
        partial.write_text(text, encoding="utf-8")
        partial.replace(self.path / name)

    def _read_heading(self, name: str, kind: type[Heading], newest: int, made: tuple[str, ...]) -> Heading | None:
        """The file that says what the folder holds, or None if it is new. `made` are the files that go with it."""
        path = self.path / name
        if not path.is_file():
            if theirs := [each for each in made if (self.path / each).exists()]:
                raise SetupError(f"{self.path} holds {theirs[0]}, but no {self.noun} of ours. Name another folder.")
            return None
        try:
            if (version := _Versioned.model_validate_json(content := path.read_bytes()).version) > newest:
                raise SetupError(f"The {self.noun} in {self.path} {too_new(version, newest)}")
            return kind.model_validate_json(content)
        except ValidationError:
            raise SetupError(f"{path} describes no {self.noun}. Restore it, or name another folder.") from None

    def _holds_another(self, unlike: Iterable[str]) -> SetupError:
        return SetupError(
            f"{self.path} holds a different {self.noun}: {'; '.join(dict.fromkeys(unlike))}. "
            "Name a new folder, on the command line with --env.data_dir_to_save_evals."
        )


class MatchFolder(ResultsFolder):
    """A folder of scheduled matches. Its records are the truth; the results are made from them."""

    def record_path(self, match: OfAMatch) -> Path:
        return self.path / "records" / f"{match.match_id}.jsonl"

    def has_begun(self, setup: Setup) -> bool:
        return any(self.record_path(attempt).exists() for attempt in (setup, setup.again()))

    def earlier_record(self, setup: Setup) -> Record | None:
        path = self.record_path(setup)
        if not path.exists():
            return None
        with path.open("rb") as file:
            begun = file.readline().endswith(b"\n")
        if not begun:  # Killed while its first line was being written.
            path.unlink()
        return read_record(path) if begun else None

    def records(self) -> Iterator[Record]:
        for path in sorted((self.path / "records").glob("*.jsonl")):
            with suppress(SetupError):  # Playing on or replaying will name a damaged one.
                yield read_record(path)

    def finished_records(self) -> Iterator[Record]:
        return (record for record in self.records() if record.finished)

    def cost(self) -> float:
        return sum(record.cost for record in self.records())
