"""The exact terms that a message may carry, what breaks each, and how they are spelled."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from envs.diplomacy.rules.board import province_of
from envs.diplomacy.rules.orders import Order, Verb
from envs.diplomacy.rules.position import Position

MOST_PHASES = 4


class Term(NamedTuple):
    """One thing that a power owes another, for so many movement phases."""

    power: str
    toward: str
    kind: Literal["PEACE", "AVOID", "ORDER"]
    # The province to avoid, or the order to give.
    subject: str = ""
    phases: int = 1

    @property
    def parties(self) -> frozenset[str]:
        return frozenset((self.power, self.toward))

    def returned(self) -> "Term":
        """This term with its two powers swapped."""
        return self._replace(power=self.toward, toward=self.power)

    def barred(self, position: Position) -> set[str]:
        """The provinces that it keeps its power out of."""
        if self.kind == "PEACE":
            return {*position.centers[self.toward], *(unit.province for unit in position.units[self.toward])}
        return {self.subject} if self.kind == "AVOID" else set()

    def is_broken_by(self, order: Order, position: Position) -> bool:
        """Whether a legal order of its power's goes against it. Helping the other party's own unit never does."""
        if self.kind == "ORDER":
            promised = Order.parse(self.subject)
            return order.unit == promised.unit and _gist(order) != _gist(promised)
        if not order.destination or order.target in position.units[self.toward]:
            return False
        return province_of(order.destination) in self.barred(position)


class Proposal(NamedTuple):
    """What stands in one pair of brackets. An acceptance has the terms of the offer that it takes."""

    act: Literal["PROMISE", "OFFER", "ACCEPT"]
    terms: tuple[Term, ...]

    def written_by(self, sender: str) -> str:
        """The proposal as its sender would write it, with I and YOU for the powers."""
        if self.act == "ACCEPT":
            return "[ACCEPT]"
        names = {power: "I" if power == sender else "YOU" for power in self.terms[0].parties}
        return f"[{self.act} {spell(self.terms, names)}]"

    def __str__(self) -> str:
        return f"[{self.act} {spell(self.terms)}]"


def spell(terms: Collection[Term], names: Mapping[str, str] | None = None) -> str:
    """Terms between two powers. Peace that both owe is said once."""
    clauses = []
    for term in terms:
        is_mutual = term.kind == "PEACE" and term.returned() in terms
        who = "" if is_mutual else (names or {}).get(term.power, term.power)
        words = (who, term.kind, term.subject, "" if term.kind == "ORDER" else str(term.phases))
        clauses.append(" ".join(filter(None, words)))
    return "; ".join(dict.fromkeys(clauses))


def peace(one: str, other: str, phases: int) -> tuple[Term, ...]:
    return Term(one, other, "PEACE", "", phases), Term(other, one, "PEACE", "", phases)


def clashes(terms: Iterable[Term], position: Position) -> Iterator[Term]:
    """The promised orders that would break another of these terms."""
    terms = list(terms)
    for term in (term for term in terms if term.kind == "ORDER"):
        order = Order.parse(term.subject)
        if any(other.power == term.power and other.is_broken_by(order, position) for other in terms):
            yield term


def _gist(order: Order) -> Order:
    """An order less what may be spelled in two ways: VIA, and the coast in a support."""
    is_help = order.verb is not Verb.MOVE and order.destination
    return order._replace(via=False, destination=province_of(str(order.destination)) if is_help else order.destination)
