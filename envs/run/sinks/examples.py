"""Examples for imitation as JSON lines, from all matches or from the best share of them."""

import logging
import math
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from envs.core.game import Seat
from envs.run.play.cohort_result import Examples
from envs.run.sinks.jsonl_file import JsonlFile

log = logging.getLogger(__name__)


class _Spooled(NamedTuple):
    score: float
    offset: int
    length: int


class ExampleFile:
    def __init__(self, output: JsonlFile, top: float) -> None:
        self._output = output
        self._top = top
        self._written = 0
        # Which matches are best is known only at the end, and until then they wait on disk.
        self._spool = tempfile.TemporaryFile(dir=output.path.parent)  # noqa: SIM115 - closed in close()
        self._matches: dict[Seat, list[_Spooled]] = defaultdict(list)

    def add(self, plays: Iterable[Examples]) -> None:
        for seat, score, examples in plays:
            if self._top == 1:
                self._write(examples)
            else:
                offset = self._spool.tell()
                self._matches[seat].append(_Spooled(score, offset, self._spool.write(b"\n".join(examples))))

    def close(self) -> None:
        """Each seat is ranked by itself, or the seats with the easier start would crowd out the rest."""
        with self._spool:
            for seat, matches in self._matches.items():
                best = sorted(matches, key=lambda match: -match.score)[: math.ceil(round(self._top * len(matches), 9))]
                log.info(
                    "%s: kept %d of %d matches, with scores from %g.", seat, len(best), len(matches), best[-1].score
                )
                for match in sorted(best, key=lambda match: match.offset):
                    self._spool.seek(match.offset)
                    self._write(self._spool.read(match.length).splitlines())
        log.info("%d examples are in %s.", self._written, self._output.path)

    def _write(self, examples: list[bytes]) -> None:
        self._output.append(examples)
        self._written += len(examples)
