"""Who meets whom. A table is an entrant for each seat, and plays one match for each rotation of the seats."""

import itertools
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from envs.core.seeds import derive_seed

Table = tuple[str, ...]


def rotations(table: Table) -> Iterator[Table]:
    """The seatings of a table's matches. Over them, each of its places has each seat once."""
    return (table[-shift:] + table[:-shift] for shift in range(len(table)))


def more_tables(
    earlier: Sequence[tuple[Table, int]], entrants: Sequence[str], *, seats: int, matches: int, seed: int
) -> list[Table]:
    """The tables to add, so that each entrant has `matches` and a chain of meetings to every other.

    `earlier` has the tables so far, each with how many of its matches count.
    """
    count = _Meetings(earlier)
    tables: list[Table] = []
    while any(count.matches[name] < matches or not count.are_linked(name, entrants[0]) for name in entrants):
        tables.append(count.next_table(entrants, seats, random.Random(derive_seed(seed, len(earlier) + len(tables)))))
        count.add(tables[-1], seats)
    return tables


def linked_to(name: str, tables: Iterable[Iterable[str]]) -> set[str]:
    """An entrant, and all to whom a chain of meetings leads from it."""
    count = _Meetings((table, 1) for table in {tuple(sorted(table)) for table in tables})
    return {name, *(other for other in count.matches if count.are_linked(name, other))}


class _Meetings:
    """A count of each entrant's matches and seats, and of how often each two have met."""

    def __init__(self, tables: Iterable[tuple[Table, int]]) -> None:
        self.matches: Counter[str] = Counter()
        self._seats: Counter[str] = Counter()
        self._met: Counter[tuple[str, str]] = Counter()
        # For each entrant, all that it is linked to by a chain of meetings.
        self._linked: dict[str, set[str]] = {}
        for table, matches in tables:
            if matches:
                self.add(table, matches)

    def add(self, table: Table, matches: int) -> None:
        self.matches.update(dict.fromkeys(table, matches))
        for name in table:
            self._seats[name] += matches
        for pair in itertools.permutations(table, 2):
            self._met[pair] += matches
        linked = set(table).union(*(self._linked.get(name, ()) for name in table))
        self._linked |= dict.fromkeys(linked, linked)

    def are_linked(self, one: str, other: str) -> bool:
        return other in self._linked.get(one, ())

    def next_table(self, entrants: Sequence[str], seats: int, rng: random.Random) -> Table:
        """The entrant with the fewest matches, and those that it and the others have met least.

        No entrant gets a second seat until all have one.
        """
        shuffled = rng.sample(entrants, len(entrants))
        table = [min(shuffled, key=lambda name: self.matches[name])]

        def staleness(name: str) -> tuple[int, int, bool, int]:
            met = sum(self._met[name, other] for other in table if other != name)
            return table.count(name), met, self.are_linked(name, table[0]), self._seats[name]

        while len(table) < seats:
            table.append(min(shuffled, key=staleness))
        # Rotations keep who sits next to whom, so that is left to chance.
        return tuple(rng.sample(table, seats))
