"""Which groups make the next batch. Environments take turns by their shares, and each gives its oldest groups first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple


class Claim(NamedTuple):
    """What an environment asks of each batch: a part by its weight, and no less than its allocation."""

    weight: float
    allocation: float = 0


class Queued(NamedTuple):
    """A group in the queue. `place` orders the queue by age, and is the same for all groups of a cohort."""

    place: int
    id: int
    environment: int
    rows: int
    posted_step: int


@dataclass
class Lane:
    """One environment's part of the queue. If it is `awaited`, a batch waits for its groups when its turn comes."""

    claim: Claim
    groups: Iterator[Queued]
    awaited: bool
    # Groups that were posted by this step are at their staleness bound, and go before their turn.
    due_step: int | None = None

    def is_due(self, group: Queued | None) -> bool:
        return group is not None and self.due_step is not None and group.posted_step <= self.due_step


@dataclass
class Cut:
    """A batch. Or, where none can be made yet, the environments whose groups would help."""

    groups: list[Queued] = field(default_factory=list)
    wanted: set[int] = field(default_factory=set)
    # Each environment's turn after this batch: see `cut`.
    turns: dict[int, float] = field(default_factory=dict)


def shares(claims: Mapping[int, Claim]) -> dict[int, float]:
    """Each environment's part of a batch. They add up to 1, and allocations that pass it are scaled down."""
    fixed: dict[int, float] = {}
    by_weight = dict(claims)
    while by_weight:
        unit = max(0, 1 - sum(fixed.values())) / sum(claim.weight for claim in by_weight.values())
        raised = [key for key, claim in by_weight.items() if claim.weight * unit < claim.allocation]
        if not raised:
            fixed |= {key: claim.weight * unit for key, claim in by_weight.items()}
            break
        fixed |= {key: by_weight.pop(key).allocation for key in raised}
    total = sum(fixed.values())
    return {key: max(share / total, 1e-9) for key, share in fixed.items()}


def cut(lanes: Mapping[int, Lane], batch_size: int, turns: Mapping[int, float]) -> Cut:
    """The next batch of exactly `batch_size` rows, by weighted fair queueing.

    An environment's turn is the rows that it has been served, divided by its share, and the lowest goes next. Turns
    carry over from batch to batch, so a share that is no whole number of groups comes out right over a few.
    """
    share = shares({key: lane.claim for key, lane in lanes.items()})
    line = _Line(lanes, share, turns, batch_size)
    while line.rows < batch_size:
        if wanted := line.extend():
            return Cut(wanted=wanted)
        if not line.open:
            return Cut(wanted={*lanes})
    chosen, wanted = _exact_fill(line, batch_size)
    if not chosen:
        return Cut(wanted=wanted or {*lanes})
    after = {key: turns.get(key, 0.0) for key in lanes}
    for group in chosen:
        after[group.environment] += group.rows / share[group.environment]
    # One that ran dry earns no credit by it, or it would have whole batches to itself when it came back.
    now = min((after[key] for key in line.open), default=max(after.values()))
    return Cut(sorted(chosen), turns={key: turn - now for key, turn in after.items() if turn > now})


class _Line:
    """Groups in the order of their turns, taken from the lanes as they are needed."""

    def __init__(
        self, lanes: Mapping[int, Lane], share: Mapping[int, float], turns: Mapping[int, float], batch_size: int
    ) -> None:
        self.groups: list[Queued] = []
        self.rows = 0
        # The lanes that have not run dry, each with its next group.
        self.open = {key: next(lane.groups, None) for key, lane in lanes.items()}
        self._lanes, self._share = lanes, share
        self._turns = {key: turns.get(key, 0.0) for key in lanes}
        self._owed = {key: int(min(lane.claim.allocation, share[key]) * batch_size) for key, lane in lanes.items()}

    def extend(self) -> set[int]:
        """Add the next group, if there is one. Gives the awaited environment that lacks it, if one does."""
        while self.open:
            key = min(self.open, key=self._rank)
            if group := self.open[key]:
                self.groups.append(group)
                self.rows += group.rows
                self._owed[key] -= group.rows
                self._turns[key] += group.rows / self._share[key]
                self.open[key] = next(self._lanes[key].groups, None)
                break
            if self._lanes[key].awaited:
                return {key}
            del self.open[key]
        return set()

    def _rank(self, key: int) -> tuple[bool, float, bool, int]:
        group = self.open[key]
        place = group.place if group else 0
        if self._lanes[key].is_due(group):
            return self._owed[key] <= 0, -1, False, place
        return self._owed[key] <= 0, round(self._turns[key], 6), group is None, place


def _exact_fill(line: _Line, batch_size: int) -> tuple[list[Queued], set[int]]:
    """The earliest groups in line that add up to a batch. Or none, and the awaited environment whose turn it is."""
    if line.rows == batch_size:
        return line.groups, set()

    def with_group(sums: int, group: Queued) -> int:
        return (sums | sums << group.rows) & ((2 << batch_size) - 1)

    # Bit n of sums[i] says that some of the first i groups add up to n rows.
    sums = [*accumulate(line.groups, with_group, initial=1)]
    while not sums[-1] >> batch_size:
        if (wanted := line.extend()) or not line.open:
            return [], wanted
        sums.append(with_group(sums[-1], line.groups[-1]))
    return _adding_up(line.groups, sums, batch_size), set()


def _adding_up(groups: Sequence[Queued], sums: Sequence[int], rows: int) -> list[Queued]:
    chosen = []
    for index in reversed(range(len(groups))):
        if not sums[index] >> rows & 1:  # The earlier groups cannot do without this one.
            chosen.append(groups[index])
            rows -= groups[index].rows
    return chosen
