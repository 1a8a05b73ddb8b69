"""When `serve` may start a cohort. Staleness is bounded here alone: cancelling would select against long games."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Backlog:
    """A count of the rows that are queued or on their way to the queue, and of how many of them are ours."""

    rows: int
    own_rows: int

    def plus(self, own_rows: int) -> "Backlog":
        return Backlog(self.rows + own_rows, self.own_rows + own_rows)


@dataclass
class Gate:
    """The staleness gate: a cohort may start while the rows queued and expected are under `max_batches` batches."""

    batch_size: int
    max_batches: int
    min_allocation: float = 0
    _rows: int = 0
    _cohorts: int = 0

    def observe(self, rows: int) -> None:
        """Count a whole cohort's rows. Those of a tie count too, or ties would fling the gate wide open."""
        self._rows += rows
        self._cohorts += 1

    @property
    def mean_rows(self) -> float | None:
        return max(1, self._rows / self._cohorts) if self._cohorts else None

    @property
    def cohorts_allowed(self) -> int:
        """How many cohorts may be in play while the queue is empty."""
        return max(1, math.ceil(self.max_batches * self.batch_size / self.mean_rows)) if self.mean_rows else 1

    def is_open(self, backlog: Backlog, in_play: int) -> bool:
        starved = backlog.rows < self.batch_size or backlog.own_rows < self.min_allocation * self.batch_size
        if in_play == 0 and starved:
            return True
        if self.mean_rows is None and in_play:
            return False
        return backlog.rows + in_play * (self.mean_rows or 0) < self.max_batches * self.batch_size
