"""How a search bot deals: it prices terms by searching with and without them. Free text never reaches it."""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from envs.core.seeds import derive_seed
from envs.diplomacy.deals.ledger import Deal, Ledger, Verdict
from envs.diplomacy.deals.measures import Price
from envs.diplomacy.deals.terms import Proposal, Term, clashes, peace
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.rules.orders import REACH, Order, Verb
from envs.diplomacy.search.appraisal import values_after
from envs.diplomacy.search.bot import EFFORTS, Situation, search
from envs.diplomacy.search.forecast import Climb, Effort, Stance
from envs.diplomacy.search.tables import POWER_NUMBERS
from envs.diplomacy.search.value import CENTER, shipped_tables


class Temperament(NamedTuple):
    """What a bot does about its word, and about others'."""

    # The gain, in centres, for which it breaks its word.
    temptation: float
    # Whether it never again deals with a power that has failed it, and plays to harm the last that did.
    bears_grudges: bool


TEMPERAMENTS = {
    "faithful": Temperament(float("inf"), bears_grudges=False),
    "retaliating": Temperament(float("inf"), bears_grudges=True),
    "treacherous": Temperament(0.3, bears_grudges=True),
}
PEACE_PHASES = 2
# In centres, for each phase that it would be bound.
_LEAST_GAIN = 0.05
# Likewise, for a new peace with a neighbour. One phase's search misses that both can then turn their units elsewhere.
_PEACE_DIVIDEND = 0.3
_PRICING = Climb(16, 150)


@dataclass(frozen=True)
class Bargainer:
    """One power at one decision. Its `ledger` holds only its own deals."""

    situation: Situation
    power: str
    ledger: Ledger
    effort: Effort
    temperament: Temperament

    def orders(self, seed: int) -> tuple[Order, ...]:
        terms = self._trusted(self.ledger.binding) if self.situation.position.phase == "M" else ()
        if self.temperament.temptation < float("inf"):
            for other in dict.fromkeys(term.toward for term in terms if term.power == self.power):
                freed = tuple(term for term in terms if term.toward != other)
                if self._worth(freed) - self._worth(terms) > self.temperament.temptation:
                    terms = freed
        return search(self.situation, self.power, self.effort, seed, shipped_tables(), self._stance(terms))

    def press(self, number: int, rng: random.Random) -> Iterator[tuple[str, str, Proposal | None]]:
        """A round's recipients, texts and proposals. It offers peace in the first, and answers offers in the rest."""
        terms = self._trusted(self.ledger.binding)
        if number == 1:
            neighbours = [other for other in POWERS if self._could_make_peace(other)]
            for other in rng.sample(neighbours, len(neighbours)):
                if self._gains_by(offered := peace(self.power, other, PEACE_PHASES), other, terms):
                    terms += offered
                    yield other, "Let us keep the peace, and both look elsewhere.", Proposal("OFFER", offered)
        for offer in self.ledger.offers:
            if offer.recipient != self.power or offer.round != number - 1:
                continue
            if offer.sender in self._foes:
                yield offer.sender, "You broke your word. I will make no deal with you.", None
            elif self._would_accept(offer, terms):
                terms += offer.terms
                yield offer.sender, "Agreed.", Proposal("ACCEPT", offer.terms)
            else:
                yield offer.sender, "No. Those terms are not worth it to me.", None

    @property
    def _foes(self) -> list[str]:
        breakers = [breach.power for breach in self.ledger.breaches if breach.toward == self.power]
        return [power for power in breakers if self.temperament.bears_grudges and self.situation.position.units[power]]

    def _trusted(self, terms: Iterable[Term]) -> tuple[Term, ...]:
        return tuple(term for term in terms if term.power not in self._foes)

    def _could_make_peace(self, other: str) -> bool:
        position, terms = self.situation.position, peace(self.power, other, 1)
        in_force = {term._replace(phases=1) for term in self.ledger.binding}
        if other == self.power or other in self._foes or not position.centers[other] or in_force >= {*terms}:
            return False
        return any(REACH[unit].keys() & term.barred(position) for term in terms for unit in position.units[term.power])

    def _would_accept(self, offer: Deal, terms: tuple[Term, ...]) -> bool:
        """Only this phase is priced, so all that it owes beyond a mutual peace must end with it, and pay for itself."""
        pact = tuple(term for term in offer.terms if term.kind == "PEACE" and term.returned() in offer.terms)
        if asked := [term for term in offer.terms if term.power == self.power and term not in pact]:
            gain = self._worth(terms + offer.terms) - self._worth(terms + pact)
            if gain < _LEAST_GAIN or any(term.phases > 1 for term in asked):
                return False
        may_bind = [term for each in self.ledger.offers if each.sender == self.power for term in each.terms]
        owed = [term for term in (*terms, *may_bind, *offer.terms) if term.power == self.power]
        return not any(clashes(owed, self.situation.position)) and self._gains_by(offer.terms, offer.sender, terms)

    def _gains_by(self, new: tuple[Term, ...], other: str, terms: tuple[Term, ...]) -> bool:
        gain = self._worth(terms + new) - self._worth(terms)
        peaceful = [term.phases for term in new if term.kind == "PEACE" and term.returned() in new]
        if peaceful and self._could_make_peace(other):
            gain += _PEACE_DIVIDEND * min(PEACE_PHASES, *peaceful)
        return gain >= _LEAST_GAIN * max((term.phases for term in new if term.power == self.power), default=0)

    def _worth(self, terms: tuple[Term, ...]) -> float:
        return _worth(self.situation, self.power, self.effort, self._stance(terms))

    def _stance(self, terms: tuple[Term, ...]) -> Stance:
        return Stance(frozenset(terms), self._foes[-1] if self._foes else None)


@lru_cache(maxsize=1024)
def _worth(situation: Situation, power: str, effort: Effort, stance: Stance) -> float:
    """Every stance meets the same draws, and an offer that is repeated gets the same answer."""
    rng = random.Random(derive_seed("price", situation.position.name, power))
    forecast = situation.forecast(effort, shipped_tables())
    return forecast.best_answer(POWER_NUMBERS[power], _PRICING, rng, stance).value / CENTER


def price_of(verdict: Verdict, situation: Situation, orders: Mapping[str, Iterable[Order]]) -> Price:
    """What a word was worth, given everyone's orders. Put right, an order is the one that was promised, or a hold."""
    position, power = situation.position, verdict.power
    free = search(situation, power, EFFORTS["search2"], 0, shipped_tables())
    costly = any(term.is_broken_by(order, position) for term in verdict.terms for order in free)
    if not verdict.orders:
        return Price(costly, 0, 0)
    promised = [Order.parse(term.subject) for term in verdict.terms if term.kind == "ORDER"]
    # A unit's last order is the one that counts.
    put_right = [*orders[power], *(Order(Verb.HOLD, order.unit) for order in verdict.orders), *promised]
    broken, kept = (values_after(situation, each, shipped_tables()) for each in (orders, {**orders, power: put_right}))
    return Price(costly, round(broken[power] - kept[power], 3), round(kept[verdict.toward] - broken[verdict.toward], 3))
