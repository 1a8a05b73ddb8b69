"""Who owes what to whom. Nothing is enforced: the ledger only says, from the orders given, who kept their word."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from envs.diplomacy.deals.terms import Proposal, Term, spell
from envs.diplomacy.rules.orders import Order
from envs.diplomacy.rules.position import Position
from envs.diplomacy.rules.results import Result, played_orders


class Deal(NamedTuple):
    """Terms that one power put to another, in a round of press."""

    sender: str
    recipient: str
    terms: tuple[Term, ...]
    round: int
    # `matched`: both powers made the same offer, which binds them with no acceptance.
    kind: Literal["offer", "matched", "promise"] = "offer"


class Verdict(NamedTuple):
    """How a power did, in one movement phase, by all that it owed one other.

    It has `lapsed` where it failed only because a promised unit had no legal order.
    """

    power: str
    toward: str
    verdict: Literal["kept", "broken", "lapsed"]
    terms: tuple[Term, ...]
    # The power's orders that went against the terms.
    orders: tuple[Order, ...]


class Breach(NamedTuple):
    """The last time that a power failed another, and how often it has."""

    power: str
    toward: str
    phase: str
    terms: str
    times: int


class Ledger(BaseModel):
    """The terms in force, the offers that are open in this phase, and the breaches so far, oldest first."""

    model_config = ConfigDict(frozen=True)

    binding: tuple[Term, ...] = ()
    offers: tuple[Deal, ...] = ()
    breaches: tuple[Breach, ...] = ()

    def seen_by(self, power: str) -> "Ledger":
        if not (self.binding or self.offers or self.breaches):
            return self
        return Ledger.model_construct(
            binding=tuple(term for term in self.binding if power in term.parties),
            offers=tuple(offer for offer in self.offers if power in (offer.sender, offer.recipient)),
            breaches=tuple(breach for breach in self.breaches if power in (breach.power, breach.toward)),
        )

    def between(self, one: str, other: str) -> tuple[Term, ...]:
        return tuple(term for term in self.binding if term.parties == {one, other})

    def offer(self, sender: str, recipient: str) -> Deal | None:
        return next((offer for offer in self.offers if (offer.sender, offer.recipient) == (sender, recipient)), None)

    def after_round(self, number: int, sent: Sequence[tuple[str, str, Proposal]]) -> tuple["Ledger", list[Deal]]:
        """The ledger after each sender's proposal to its recipient, and the deals that these have made."""
        offers, made = {(offer.sender, offer.recipient): offer for offer in self.offers}, []
        # All write at once, so an acceptance is of the offer that stood before this round.
        for sender, recipient, (act, terms) in sorted(sent, key=lambda each: each[2].act != "ACCEPT"):
            if act == "ACCEPT":
                made += [offers.pop((recipient, sender))] if (recipient, sender) in offers else []
            elif act == "PROMISE":
                made.append(Deal(sender, recipient, terms, number, "promise"))
            else:
                offers[sender, recipient] = Deal(sender, recipient, terms, number)
        for (sender, recipient), offer in list(offers.items()):
            answer = offers.get((recipient, sender))
            if answer and {*answer.terms} == {*offer.terms}:
                made.append(offers.pop((sender, recipient))._replace(kind="matched"))
                del offers[recipient, sender]
        binding = _longest([*self.binding, *(term for deal in made for term in deal.terms)])
        return self.model_copy(update={"binding": binding, "offers": tuple(offers.values())}), made

    def after_orders(
        self, position: Position, results: Mapping[str, tuple[Result, ...]]
    ) -> tuple["Ledger", list[Verdict]]:
        """The ledger after a movement phase, and a verdict on each promise that was due. A breach frees both sides."""
        owed: dict[tuple[str, str], list[Term]] = {}
        for term in self.binding:
            if position.units[term.power] and position.centers[term.toward]:
                owed.setdefault((term.power, term.toward), []).append(term)
        verdicts = [_judged(terms, position, results[power]) for (power, _), terms in owed.items()]
        breaches = {(breach.power, breach.toward): breach for breach in self.breaches}
        failed = [verdict for verdict in verdicts if verdict.verdict != "kept"]
        for power, toward, _, terms, orders in failed:
            times = earlier.times + 1 if (earlier := breaches.pop((power, toward), None)) else 1
            broken = [term for term in terms if any(term.is_broken_by(order, position) for order in orders)]
            breaches[power, toward] = Breach(power, toward, position.name, spell(broken), times)
        freed = {verdict.terms[0].parties for verdict in failed}
        lasting = [term for term in self.binding if term.phases > 1 and term.parties not in freed]
        binding = tuple(term._replace(phases=term.phases - 1) for term in lasting)
        return Ledger(binding=binding, breaches=tuple(breaches.values())), verdicts


def _longest(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Of terms that differ only in how long they last, the one that lasts longest."""
    return tuple({term._replace(phases=0): term for term in sorted(terms, key=lambda term: term.phases)}.values())


def _judged(terms: Sequence[Term], position: Position, results: Sequence[Result]) -> Verdict:
    against = [order for order in played_orders(results) if any(term.is_broken_by(order, position) for term in terms)]
    defaults = {result.order for result in results if result.default}
    verdict: Literal["kept", "broken", "lapsed"] = "lapsed" if defaults.issuperset(against) else "broken"
    return Verdict(terms[0].power, terms[0].toward, verdict if against else "kept", tuple(terms), tuple(against))
