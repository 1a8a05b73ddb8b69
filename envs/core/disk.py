"""All that a match does to its record's file. No file stays open, however many matches are in play."""

import os
from contextlib import suppress
from pathlib import Path


class Disk:
    """The writer of record files on this machine. A Ray worker has a subclass that relays its writes to the run."""

    def create(self, path: Path, lines: bytes) -> None:
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(lines)

    def append(self, path: Path, lines: bytes) -> None:
        # A user may clear the folder to free the disk. A match whose record went with it plays on unrecorded.
        with suppress(FileNotFoundError):
            file = os.open(path, os.O_WRONLY | os.O_APPEND)  # A file object would double the cost.
            try:
                while lines:
                    lines = lines[os.write(file, lines) :]
            finally:
                os.close(file)

    def cut_back(self, path: Path, whole_lines: int) -> None:
        """Cut a file to its first `whole_lines`, which drops a record's end or half a line.

        Nothing is rewritten, so a kill at any moment loses no call.
        """
        with path.open("r+b") as file:
            kept = [file.readline() for _ in range(whole_lines)]
            file.truncate(sum(map(len, kept)))
            if not kept[-1].endswith(b"\n"):
                file.seek(0, os.SEEK_END)
                file.write(b"\n")


DISK = Disk()
