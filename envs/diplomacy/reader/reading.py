"""From a reply to legal orders, with a reason for everything that is refused."""

from dataclasses import dataclass

from envs.core.replies import Rejection, after_thinking, one_line
from envs.diplomacy.reader.blocks import answers
from envs.diplomacy.reader.grammar import AMBIGUOUS, CUT_SHORT, UNCLEAR, Attempt, Setting, attempts
from envs.diplomacy.reader.notes import split_notes
from envs.diplomacy.rules.orders import IllegalOrder, Order, Verb
from envs.diplomacy.rules.position import Position

LONGEST_ANSWER = 100_000
"""Characters, not counting thinking and notes. A longer answer is refused unread."""

_QUOTED = 60


@dataclass(frozen=True, slots=True)
class OrdersRead:
    """Legal, canonical orders, at most one a unit and with no defaults filled in, and what was refused."""

    orders: tuple[Order, ...]
    rejected: tuple[Rejection, ...]


def read_orders(reply: str, position: Position, power: str) -> OrdersRead:
    """The orders that a reply gives for `power`. It never raises, whatever the text."""
    answer, _ = split_notes(after_thinking(reply))
    if len(answer) > LONGEST_ANSWER:
        return OrdersRead((), (_rejection(answer[: 2 * _QUOTED], "the reply is too long to read"),))
    owed = position.orders_owed(power)
    taken: dict[str | int, tuple[Order, str]] = {}
    rejected: list[Rejection] = []
    for attempt in _attempted(answer, position, power):
        try:
            order = _legal_meaning(attempt, position, power)
        except IllegalOrder as error:
            rejected.append(_rejection(attempt.text, str(error)))
            continue
        slot = order.unit.province if order.unit else len(taken)
        if slot not in taken and len(taken) >= owed:
            what = "disbands" if order.verb is Verb.DISBAND else "builds"
            rejected.append(_rejection(attempt.text, f"too many {what}: only {owed} due"))
            continue
        if slot in taken and taken[slot][0] != order:
            rejected.append(_rejection(taken[slot][1], "replaced by a later order"))
        taken[slot] = order, attempt.text
    return OrdersRead(tuple(order for order, _ in taken.values()), tuple(dict.fromkeys(rejected)))


def _attempted(answer: str, position: Position, power: str) -> list[Attempt]:
    """The attempts in the best candidate for the answer that has any."""
    building = position.adjustment(power) > 0
    unclear: list[Attempt] = []  # a map or a remark in a fence must not displace the real answer
    for candidate in answers(answer, power):
        found: list[Attempt] = []
        for line in candidate.lines:
            if line.broken:
                found += [Attempt(line.words, reason=CUT_SHORT)] if line.words.strip() else []
            else:
                found += attempts(line.words, Setting(power, building, candidate.in_block, line.cut))
        if unclear and not candidate.in_block:
            break
        if any(attempt.reason != UNCLEAR for attempt in found):
            return found
        unclear = found or unclear
        if candidate.declared:
            break
    return unclear


def _legal_meaning(attempt: Attempt, position: Position, power: str) -> Order:
    """The one legal order that an attempt can mean. An ambiguous name such as LIV often has only one."""
    legal: set[Order] = set()
    reason = attempt.reason
    for meaning in attempt.meanings:
        try:
            legal.add(position.check(power, meaning))
        except IllegalOrder as error:
            reason = reason or str(error)
    if len(legal) != 1:
        raise IllegalOrder(AMBIGUOUS if legal else reason)
    return legal.pop()


def _rejection(text: str, reason: str) -> Rejection:
    return Rejection(one_line(text, _QUOTED), reason)
