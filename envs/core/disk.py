"""Writing files. A main output that cannot be written stops the run, and a side output only gets a warning."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envs.core.every import Every
from proxy.errors import SetupError

log = logging.getLogger(__name__)

_warnings = Every(60)


class CannotWrite(SetupError):
    """A run's main output cannot be written."""


@contextmanager
def writing(path: Path, *, is_main: bool = True) -> Iterator[None]:
    """Name `path` in any failure to write: as an error for a main output, and else as a warning."""
    try:
        yield
    except OSError as error:
        if is_main:
            raise CannotWrite(f"Cannot write {path}: {error.strerror}. Free space there, or name another.") from None
        if _warnings.due(str(path.absolute())):
            log.warning("Cannot write %s: %s. The run goes on without that.", path, error.strerror)


@contextmanager
def exclusive(lock: Path, busy: str) -> Iterator[None]:
    """Hold a lock file, or raise SetupError with `busy`. The system lifts the lock however the process ends."""
    with writing(lock.parent):
        file = lock.open("w")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(busy) from None
        yield


def append_whole(path: Path | str, lines: bytes, flags: int = 0) -> None:
    """Add all of `lines` to a file, or none."""
    file, written = os.open(path, os.O_WRONLY | os.O_APPEND | flags, 0o666), 0  # A file object would double the cost.
    try:
        while written < len(lines):
            written += os.write(file, lines[written:])
    except OSError:
        with suppress(OSError):
            os.ftruncate(file, os.fstat(file).st_size - written)
        raise
    finally:
        os.close(file)


class Disk:
    """The writer of record files on this machine. A Ray worker has a subclass that relays its writes to the run.

    No file stays open, however many matches are in play. A match whose record cannot be written plays on. Paths are
    text here, since making a `Path` of each would cost as much as the write.
    """

    def __init__(self) -> None:
        # A line after one that is missing would make a record lie.
        self._given_up: set[str] = set()

    def create(self, path: str, lines: bytes) -> None:
        self._given_up.discard(path)
        try:
            try:
                append_whole(path, lines, os.O_CREAT | os.O_EXCL)
            except FileNotFoundError:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                append_whole(path, lines, os.O_CREAT | os.O_EXCL)
        except OSError as error:
            if isinstance(error, FileExistsError):
                self._given_up.add(path)
            else:
                with suppress(OSError):
                    Path(path).unlink()
            with writing(Path(path).parent, is_main=False):
                raise

    def append(self, path: str, lines: bytes) -> None:
        try:
            if path not in self._given_up:
                append_whole(path, lines)
        except FileNotFoundError:
            pass  # A user may clear the folder to free the disk.
        except OSError:
            self._given_up.add(path)
            with writing(Path(path).parent, is_main=False):
                raise

    def cut_back(self, path: str, whole_lines: int) -> None:
        """Cut a file to its first `whole_lines`, which drops a record's end or half a line.

        Nothing is rewritten, so a kill at any moment loses no call.
        """
        self._given_up.add(path)
        with writing(Path(path).parent, is_main=False):
            with Path(path).open("r+b") as file:
                kept = [file.readline() for _ in range(whole_lines)]
                file.truncate(sum(map(len, kept)))
            if not kept[-1].endswith(b"\n"):
                append_whole(path, b"\n")
            self._given_up.discard(path)


DISK = Disk()
