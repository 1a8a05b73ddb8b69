"""Counting a match's faults and tokens as it is played."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from envs.core.game import Seat
from envs.core.record import Call, Step


class Tally:
    """A running count of a match's steps and of each seat's faults and tokens, which is what a score needs of them."""

    def __init__(self, steps: Iterable[Step] = (), calls: Iterable[Call] = ()) -> None:
        self.steps = 0
        self._counts: dict[Seat, Counter[str]] = defaultdict(Counter)
        self._tokens: dict[Seat, float] = defaultdict(float)
        # By turn and seat, the lengths of the replies whose step is still to come.
        self._lengths: dict[tuple[str, Seat], float] = {}
        for call in calls:
            self.add(call)
        for step in steps:
            self.add(step)

    def add(self, event: Call | Step) -> None:
        if isinstance(event, Call):
            self._lengths[event.turn, event.seat] = event.length
            return
        self.steps += 1
        for seat, move in event.moves.items():
            counts, length = self._counts[seat], self._lengths.pop((event.turn, seat), None)
            counts["rejected"] += len(move.rejected)
            counts["taken"] += move.parts - move.faults
            counts["all faults"] += move.faults
            if not move.talk:
                counts["parts"] += move.parts
                counts["faults"] += move.faults
                counts["replies"] += length is not None
                self._tokens[seat] += length or 0

    def invalid_share(self, seat: Seat) -> float:
        """The share of the parts of a seat's moves that got the default."""
        return self._counts[seat]["faults"] / max(1, self._counts[seat]["parts"])

    def penalised_share(self, seat: Seat) -> float:
        """As `invalid_share`, with each fault in its talk counted as one more part that got the default."""
        return self._counts[seat]["all faults"] / max(1, self._counts[seat]["parts"])

    def rejected_share(self, seat: Seat) -> float:
        """The share of all that a seat tried which was refused, whether or not a default took its place."""
        counts = self._counts[seat]
        return counts["rejected"] / max(1, counts["rejected"] + counts["taken"])

    def mean_length(self, seat: Seat) -> float:
        """The tokens of a seat's mean reply, talk aside."""
        return self._tokens[seat] / max(1, self._counts[seat]["replies"])
