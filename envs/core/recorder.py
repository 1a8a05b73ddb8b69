"""Writing a record as its match is played, and going on with one that was left unfinished."""

import zlib
from pathlib import Path

from envs.core.disk import DISK, Disk
from envs.core.game import Seat
from envs.core.record import Call, End, Event, Record, Setup, Start, Step, Stored, read_event
from envs.core.tally import Tally
from proxy.calls import FailedCall
from proxy.errors import SetupError


class Recorder:
    """The writer of one match's record.

    Until its `record` is asked for, it holds the lines compressed, so that thousands of matches fit in memory.
    """

    def __init__(self, setup: Setup, path: Path | None, earlier: Record | None = None, disk: Disk = DISK) -> None:
        """`earlier` is what `path` holds. The match is then played again from it, and only what is new is written."""
        self.setup = setup
        self.tally = Tally()
        self.end: End | None = None
        # The request that made the match void, if one did.
        self.failed_call: FailedCall | None = None
        self._path = str(path or "")
        self._disk = disk
        self._earlier = earlier or Record(setup)
        self._paid_for = {(call.turn, call.seat): call for call in self._earlier.calls}
        # A fork of one turn or one decision is not worth the packing.
        self._record = Record(setup) if setup.horizon == 1 or setup.draws else None
        self._packed: list[bytes] = []
        self._since_step = b""
        if path and earlier:
            disk.cut_back(self._path, 1 + bool(earlier.start) + len(earlier.calls) + len(earlier.steps))
        elif path:
            disk.create(self._path, _line(setup))

    @property
    def record(self) -> Record:
        """The record so far, unpacked. From here on it is kept up to date."""
        if self._record is None:
            self._record = Record(self.setup)
            for lines in (*map(zlib.decompress, self._packed), self._since_step):
                for line in lines.splitlines():
                    self._record.add(read_event(line))
            self._packed, self._since_step = [], b""
        return self._record

    @property
    def status(self) -> str | None:
        return self.end.status if self.end else None

    def earlier_call(self, turn: str, seat: Seat) -> Call | None:
        return self._paid_for.get((turn, seat))

    def add(self, event: Event) -> None:
        line = _line(event)
        if not self._is_written(event) and self._path:
            self._disk.append(self._path, line)
        if isinstance(event, Call | Step):
            self.tally.add(event)
        elif isinstance(event, End):
            self.end = event
        if self._record:
            self._record.add(event)
        elif isinstance(event, Step):
            # A step's prompts have much in common, so they are packed together.
            self._packed.append(zlib.compress(self._since_step + line, level=1))
            self._since_step = b""
        else:
            self._since_step += line

    def _is_written(self, event: Event) -> bool:
        """Whether a resumed match's file has this event already. Raises SetupError if its step went otherwise."""
        if isinstance(event, Step) and self.tally.steps < len(self._earlier.steps):
            if event.moves != self._earlier.steps[self.tally.steps].moves:
                raise SetupError(f"{self._path} plays out differently now, at {event.turn}. Delete it to start afresh.")
            return True
        if isinstance(event, Start):
            return self._earlier.start is not None
        return isinstance(event, Call) and (event.turn, event.seat) in self._paid_for


def _line(stored: Stored) -> bytes:
    return stored.__pydantic_serializer__.to_json(stored) + b"\n"
