"""A phase in words: which unit made each order fail, and which centres changed hands."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from envs.core.drawing import Deed, listed
from envs.diplomacy.rules.board import NAMES, POWERS, province_of
from envs.diplomacy.rules.orders import Order, Unit, Verb
from envs.diplomacy.rules.position import Position
from envs.diplomacy.rules.results import NOT_PLAYED, Outcome

# An order's result, as a frame holds it.
Result = Mapping[str, Any]


class _Played(NamedTuple):
    """An order that stood, with its unit's power and its outcome."""

    power: str
    unit: Unit
    order: Order
    outcome: str

    @property
    def aim(self) -> str | None:
        """The province that the order points at."""
        return self.order.destination and province_of(self.order.destination)

    @property
    def attacks(self) -> str | None:
        """The province that its unit set out for, unless it found no convoy."""
        return self.aim if self.order.target is None and self.outcome in (Outcome.OK, Outcome.BOUNCED) else None

    @property
    def arrived(self) -> bool:
        return bool(self.attacks) and self.outcome == Outcome.OK

    def __str__(self) -> str:
        return f"{self.power.title()}'s {self.unit}"


def deeds(results: Mapping[str, Sequence[Result]]) -> dict[str, list[Deed]]:
    """Each power's orders, with what came of them and through whom."""
    phase = [played for power, own in results.items() for result in own if (played := _played(power, result))]
    return {power: [_deed(power, result, phase) for result in own] for power, own in results.items() if own}


def center_changes(before: Position, after: Position) -> list[str]:
    """A sentence for each power that takes centres, and for each that loses its last."""
    sentences = []
    for power in POWERS:
        taken = [
            NAMES[center] + (f" (from {owner.title()})" if owner else "")
            for center in after.centers[power]
            if (owner := before.owner(center)) != power
        ]
        if taken:
            sentences.append(f"{power.title()} takes {listed(taken)}")
    return sentences + [
        f"{power.title()} is out" for power in POWERS if before.centers[power] and not after.centers[power]
    ]


def _played(power: str, result: Result) -> _Played | None:
    if result["outcome"] in NOT_PLAYED or not (order := Order.parse(result["order"])).unit:
        return None
    return _Played(power, order.unit, order, result["outcome"])


def _deed(power: str, result: Result, phase: Sequence[_Played]) -> Deed:
    played = _played(power, result)
    failed = result["outcome"] != Outcome.OK
    remarks = list(_remarks(played, result, phase)) if played else [result["outcome"]] * failed
    remarks += [flag for flag in ("default", "destroyed") if result.get(flag)]
    return Deed(result["order"], "; ".join(remarks), failed or bool(result.get("dislodged")))


def _remarks(own: _Played, result: Result, phase: Sequence[_Played]) -> Iterator[str]:
    attackers = [other for other in phase if other.attacks == own.unit.province and other.power != own.power]
    if own.outcome == Outcome.BOUNCED:
        yield _by("bounced", _blockers(own, phase))
    elif own.outcome == Outcome.CUT:
        # The unit that a support is aimed against cuts it only by dislodging its giver.
        yield _by("cut", [other for other in attackers if other.unit.province != own.aim or other.arrived])
    elif own.outcome == Outcome.VOID and own.order.target:
        helped = [other for other in phase if other.unit.province == own.order.target.province]
        yield f"void: the order was {helped[0].order}" if helped else "void"
    elif own.outcome != Outcome.OK:
        yield own.outcome.replace("_", " ")
    if result.get("dislodged"):
        yield _by("dislodged", [other for other in attackers if other.arrived])


def _blockers(move: _Played, phase: Sequence[_Played]) -> list[_Played]:
    """The units that kept a move out: one that got in, or else those in its way that were as strong."""
    rivals = [other for other in phase if other.attacks == move.aim and other != move]
    stayed = [other for other in phase if other.unit.province == move.aim and move.order.verb is Verb.MOVE]
    winners = [other for other in stayed if other.arrived and other.attacks == move.unit.province]
    winners += [other for other in rivals if other.arrived]
    # One that lost a battle head to head keeps nobody out of its victor's province.
    rivals = [rival for rival in rivals if not any(o.arrived and o.attacks == rival.unit.province for o in stayed)]
    stayed = [other for other in stayed if not other.arrived]
    strength = _supports(move, move.aim, phase)
    as_strong = [other for other in rivals if _supports(other, move.aim, phase) >= strength]
    # A unit in the way defends with the supports for its hold, or with those for its move against this one.
    as_strong += [o for o in stayed if _supports(o, o.attacks and move.unit.province, phase) >= strength]
    # Where none was as strong, the move had the help of the defender's own power, which cannot dislodge it.
    return winners or as_strong or stayed


def _supports(helped: _Played, into: str | None, phase: Sequence[_Played]) -> int:
    """How many supports stood for a unit's move into a province, or for its hold."""
    return sum(
        other.order.verb is Verb.SUPPORT and other.outcome == Outcome.OK and other.aim == into
        for other in phase
        if other.order.target and other.order.target.province == helped.unit.province
    )


def _by(what: str, culprits: Sequence[_Played]) -> str:
    return f"{what} by {listed([*map(str, culprits)])}" if culprits else what
