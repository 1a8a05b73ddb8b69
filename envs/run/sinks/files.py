"""The sinks of `process`: a JSONL file of groups, or of chat examples to imitate."""

import logging
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Generic, NamedTuple

from pydantic_core import to_json

from envs.core.disk import writing
from envs.core.game import Seat
from envs.core.record import Record
from envs.run.models.model_set import ModelSet
from envs.run.play.cohort_result import CohortResult, Encoded, Item
from envs.run.sinks.atropos.groups import EncodedGroup, encode_groups
from envs.run.sinks.jsonl_file import JsonlFile
from envs.training.imitation import examples_of

log = logging.getLogger(__name__)


class _FileSink(Generic[Item]):
    """A sink that takes a fixed number of whole cohorts, its steps. It gives up if as many were all dropped."""

    rows_queued = 0
    held_by = None

    def __init__(self, output: JsonlFile, cohorts: int) -> None:
        self.step = 0
        self._output = output
        self._wanted = cohorts
        self._dropped = 0

    def admits(self, in_play: int) -> bool:
        return in_play < self._wanted - (self.step or self._dropped)

    def put(self, result: CohortResult[Item]) -> None:
        self._dropped += not result.whole
        self.step += result.whole
        self._write(result.encoded.items)

    def is_full(self) -> bool:
        return (self.step or self._dropped) >= self._wanted

    async def flush(self) -> None:
        pass

    def _write(self, items: list[Item]) -> None:
        raise NotImplementedError


class GroupFile(_FileSink[EncodedGroup]):
    """The sink that writes groups as JSON lines, spelt as they are for a rollout server."""

    encode = staticmethod(encode_groups)

    def __init__(self, output: JsonlFile, cohorts: int, totals: Counter[str]) -> None:
        super().__init__(output, cohorts)
        self._totals = totals

    def _write(self, items: list[EncodedGroup]) -> None:
        self._output.append(group.json for group in items)
        self._totals["groups_sent"] += len(items)


class Examples(NamedTuple):
    """One seat's play in one match, as JSON lines."""

    seat: Seat
    score: float
    json: list[bytes]


async def encode_examples(cohort: Sequence[Record], _models: ModelSet) -> Encoded[Examples]:
    if not all(record.finished for record in cohort):
        return Encoded()
    return Encoded(
        [
            Examples(seat, record.outcomes[seat].score, [*map(to_json, examples_of(record, seat))])
            for record in cohort
            for seat in record.setup.policy_seats
        ]
    )


class _Spooled(NamedTuple):
    """Where one seat's examples wait on disk."""

    score: float
    offset: int
    length: int


class ExampleFile(_FileSink[Examples]):
    """The sink that writes examples as JSON lines, from all matches or from the `top` share of them."""

    encode = staticmethod(encode_examples)

    def __init__(self, output: JsonlFile, cohorts: int, top: float) -> None:
        super().__init__(output, cohorts)
        self._top = top
        self._written = 0
        # Which matches are best is known only at the end, and until then they wait on disk.
        self._spool = tempfile.TemporaryFile(dir=output.path.parent)  # noqa: SIM115 - closed in flush()
        self._matches: dict[Seat, list[_Spooled]] = defaultdict(list)

    async def flush(self) -> None:
        """Write the best. Each seat is ranked by itself, or those with the easier start would crowd out the rest."""
        with self._spool:
            for seat, matches in self._matches.items():
                best = sorted(matches, key=lambda match: -match.score)[: math.ceil(round(self._top * len(matches), 9))]
                log.info(
                    "%s: kept %d of %d matches, with scores from %g.", seat, len(best), len(matches), best[-1].score
                )
                for match in sorted(best, key=lambda match: match.offset):
                    self._spool.seek(match.offset)
                    self._append(self._spool.read(match.length).splitlines())
        log.info("%d examples are in %s.", self._written, self._output.path)

    def _write(self, items: list[Examples]) -> None:
        for seat, score, examples in items:
            if self._top == 1:
                self._append(examples)
            else:
                offset = self._spool.tell()
                with writing(self._output.path.parent):
                    length = self._spool.write(b"\n".join(examples))
                    self._spool.flush()
                self._matches[seat].append(_Spooled(score, offset, length))

    def _append(self, examples: list[bytes]) -> None:
        self._output.append(examples)
        self._written += len(examples)
