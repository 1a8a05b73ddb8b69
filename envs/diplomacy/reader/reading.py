"""From a reply to legal orders, with a reason for everything that is refused."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from envs.core.replies import Rejection, after_thinking, one_line
from envs.diplomacy.reader.blocks import answers, split_notes
from envs.diplomacy.reader.grammar import AMBIGUOUS, CUT_SHORT, UNCLEAR, Attempt, Setting, attempts, begins_an_order
from envs.diplomacy.reader.loose_json import Text
from envs.diplomacy.rules.orders import IllegalOrder, Order, Unit, Verb
from envs.diplomacy.rules.position import Position

LONGEST_ANSWER = 100_000
"""Characters, not counting thinking and notes. A longer answer is refused unread."""

TOO_LONG = "the reply is too long to read"
_QUOTED = 60
_WITHDRAWAL = re.compile(r"[\s*_]{0,8}((actually|wait|hmm)[,.!]? )?(no[,.!]|scratch that|never mind)", re.IGNORECASE)
_WITHDRAWN = "taken back in the next line"


@dataclass(frozen=True, slots=True)
class OrdersRead:
    """Legal, canonical orders, at most one a unit and with no defaults filled in, and what was refused."""

    orders: tuple[Order, ...]
    rejected: tuple[Rejection, ...]


class _Taken(NamedTuple):
    """A legal order, and the text that gave it."""

    order: Order
    text: str
    misnamed: bool  # the text has the unit's kind or coast wrong


def read_orders(reply: str, position: Position, power: str, *, cut_off: bool = False) -> OrdersRead:
    """The orders that a reply gives for `power`. It never raises, whatever the text.

    `cut_off`: the reply limit ended the reply, so its unfinished last line gives no order.
    """
    answer, _ = split_notes(after_thinking(reply))
    if len(answer) > LONGEST_ANSWER:
        return OrdersRead((), (_rejection(answer[: 2 * _QUOTED], TOO_LONG),))
    owed = position.orders_owed(power)
    taken: dict[str | int, _Taken] = {}
    rejected: list[Rejection] = []
    for attempt in _attempted(answer, power, building=position.adjustment(power) > 0, cut_off=cut_off):
        try:
            new = _legal_meaning(attempt, position, power)
        except IllegalOrder as error:
            rejected.append(_rejection(attempt.text, str(error)))
            continue
        slot = new.order.unit.province if new.order.unit else len(taken)
        old = taken.get(slot)
        if not old and len(taken) >= owed:
            what = "disbands" if new.order.verb is Verb.DISBAND else "builds"
            rejected.append(_rejection(new.text, f"too many {what}: only {owed} due"))
        elif old and new.misnamed and not old.misnamed:
            if old.order != new.order:
                rejected.append(_rejection(new.text, f"the unit there is {old.order.unit}, which has an order"))
        else:
            if old and old.order != new.order:
                rejected.append(_rejection(old.text, "replaced by a later order"))
            taken[slot] = new
    return OrdersRead(tuple(each.order for each in taken.values()), tuple(dict.fromkeys(rejected)))


def _attempted(answer: str, power: str, *, building: bool, cut_off: bool) -> list[Attempt]:
    """The attempts in the best candidate for the answer that has any."""
    unclear: list[Attempt] = []  # a map or a remark in a fence must not displace the real answer
    begun: list[Attempt] | None = None  # those of a block that the cut fell in
    for candidate in answers(answer, power, cut=cut_off):
        if (unclear or begun is not None) and not candidate.in_block:
            break
        found: list[Attempt] = []
        run_began = 0  # where in `found` the latest run of lines with orders begins
        for line in candidate.lines:
            if not candidate.in_block and _WITHDRAWAL.match(line.words):
                found[run_began:] = [Attempt(attempt.text, reason=_WITHDRAWN) for attempt in found[run_began:]]
                run_began = len(found)
            more = _line_attempts(line, Setting(power, building, candidate.in_block, line.cut), cut_off)
            found += more
            if line.words.strip() and not more:
                run_began = len(found)
        is_answer = any(attempt.reason != UNCLEAR for attempt in found)
        is_cut = candidate.unfinished or (is_answer and any(line.cut or line.broken for line in candidate.lines))
        if cut_off and is_cut and not begun:
            begun = found
        elif is_answer:
            return found if begun is None else _closed_or_begun(found, begun)
        else:
            unclear = found or unclear
            if candidate.declared:
                break
    return begun or unclear


def _line_attempts(line: Text, setting: Setting, cut_off: bool) -> Sequence[Attempt]:
    if line.broken:
        return [Attempt(line.words, reason=CUT_SHORT)] if line.words.strip() else []
    found = attempts(line.words, setting)
    if line.passed_over:
        return [Attempt(attempt.text, reason=UNCLEAR) for attempt in found]
    # Whatever the line says so far, its next word could have changed or withdrawn it.
    if cut_off and line.cut and (found or begins_an_order(line.words)):
        return [Attempt(line.words, reason=CUT_SHORT)]
    return found


def _closed_or_begun(closed: list[Attempt], begun: list[Attempt]) -> list[Attempt]:
    """A closed block stands against one that was cut off, unless that one had already said something new."""
    said = {attempt.meanings for attempt in closed}
    if any(attempt.meanings and attempt.meanings not in said for attempt in begun):
        return begun
    return closed + [attempt for attempt in begun if not attempt.meanings]


def _legal_meaning(attempt: Attempt, position: Position, power: str) -> _Taken:
    """The one legal order that an attempt can mean. An ambiguous name such as LIV often has only one."""
    legal: dict[Order, Unit | None] = {}
    reason = attempt.reason
    for meaning in attempt.meanings:
        try:
            legal[position.check(power, meaning)] = meaning.unit
        except IllegalOrder as error:
            reason = reason or str(error)
    if len(legal) != 1:
        raise IllegalOrder(AMBIGUOUS if legal else reason)
    order, named = legal.popitem()
    real = order.unit
    misnamed = named and real and (named.kind not in ("", real.kind) or not real.location.startswith(named.location))
    return _Taken(order, attempt.text, bool(misnamed))


def _rejection(text: str, reason: str) -> Rejection:
    return Rejection(one_line(text, _QUOTED), reason)
