"""What is counted of each power's press, and how deals and verdicts stand in a frame."""

from collections import defaultdict
from typing import Any, NamedTuple

from envs.diplomacy.deals.ledger import Deal, Verdict
from envs.diplomacy.deals.terms import spell

_COUNTS = (
    *("messages", "silent_rounds", "terms_read", "terms_refused", "offers_made", "offers_accepted"),
    *("promises_kept", "promises_broken", "promises_lapsed"),
)
_PRICED = ("costly_promises_kept", "breach_gain", "betrayal_loss")


class Price(NamedTuple):
    """What keeping or breaking a promise was worth, in centres, as the search values it."""

    # Whether the search, playing this power with no promise, would have gone against the terms.
    costly: bool
    # The breaker's gain and the other party's loss, compared with the same phase had the terms been kept.
    gain: float
    loss: float


class PressMeasures:
    """One match's counts of messages, offers and promises, by power."""

    def __init__(self, *, priced: bool) -> None:
        names = (*_COUNTS, *(_PRICED if priced else ()))
        self.by_power: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(names, 0.0))

    def add(self, power: str, **amounts: float) -> None:
        for name, amount in amounts.items():
            self.by_power[power][name] += amount

    def add_deal(self, deal: Deal) -> dict[str, Any]:
        """Count a deal, and return its entry for the frame."""
        self.add(deal.sender, offers_accepted=deal.kind != "promise")
        self.add(deal.recipient, offers_accepted=deal.kind == "matched")
        return {"kind": deal.kind, "sender": deal.sender, "recipient": deal.recipient, "terms": spell(deal.terms)}

    def add_verdict(self, verdict: Verdict, price: Price | None) -> dict[str, Any]:
        """Count a verdict, and return its entry for the frame."""
        self.add(verdict.power, **{f"promises_{verdict.verdict}": 1})
        if price and verdict.verdict == "kept":
            self.add(verdict.power, costly_promises_kept=price.costly)
        elif price and verdict.verdict == "broken":
            self.add(verdict.power, breach_gain=price.gain)
            self.add(verdict.toward, betrayal_loss=price.loss)
        about = {"seat": verdict.power, "toward": verdict.toward, "verdict": verdict.verdict}
        said = {"terms": spell(verdict.terms), "orders": [*map(str, verdict.orders)]}
        return about | said | (price._asdict() if price else {})
