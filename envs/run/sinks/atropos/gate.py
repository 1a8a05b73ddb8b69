"""When `serve` may start a cohort. Staleness is bounded here alone: cancelling would select against long games."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Backlog:
    """The rows that the rollout server counts against us, how many are ours, and whether a batch waits for ours."""

    rows: int
    own_rows: int
    wanted: bool = False


@dataclass
class Gate:
    """The staleness gate: a cohort may start while the rows queued and expected are under `max_batches` batches.

    Where we fill only a `share` of each batch, a row of ours counts as 1 / share, so that all environments together
    keep the bound.
    """

    batch_size: int
    max_batches: int
    min_allocation: float = 0
    share: float = 1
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
        rows = self.max_batches * self.batch_size * self.share
        return max(1, math.ceil(rows / self.mean_rows)) if self.mean_rows else 1

    def is_open(self, backlog: Backlog, in_play: int, on_their_way: int = 0) -> bool:
        """`on_their_way` are rows that are finished, and not yet in the backlog."""
        rows, own_rows = backlog.rows + on_their_way / self.share, backlog.own_rows + on_their_way
        starved = rows < self.batch_size or own_rows < self.min_allocation * self.batch_size
        if in_play == 0 and (starved or (backlog.wanted and not on_their_way)):
            return True
        if self.mean_rows is None and in_play:
            return False
        return rows + in_play * (self.mean_rows or 0) / self.share < self.max_batches * self.batch_size
