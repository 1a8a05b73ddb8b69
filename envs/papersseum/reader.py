"""From a reply to a route, and back."""

import re
from dataclasses import dataclass, field

from envs.core.game import Reading
from envs.core.replies import Rejection
from envs.papersseum.actions import Route, Steering
from envs.papersseum.arena import SIZE, Cell
from envs.papersseum.waypoints import MAX_QUOTE, read_waypoints, rejection

MAX_GUARD = SIZE
# In characters. What stands around a list may be of any length.
MAX_LIST = 4000
# A reading has every rejection, but the next prompt shows only so many.
MAX_REJECTIONS = 4
_CUT = "the reply was cut off"

_OPENING = re.compile(r"<waypoints>", re.IGNORECASE)
_CLOSING = re.compile(r"</waypoints|</[a-z]{0,8}\Z", re.IGNORECASE)
_LABEL = re.compile(r"\bwaypoints[\"'*]{0,3} ?[:=]", re.IGNORECASE)
_GUARD_NAME = r"\bguard(?:[\"'*]{0,3} ?[:=]\*{0,2}\s{0,9}| (?=[0-9]))"
_GUARD_BEGINS = re.compile(rf"<guard|{_GUARD_NAME}", re.IGNORECASE)
_GUARD = re.compile(r"<guard>([^<]*)(</(?:guard>)?)?", re.IGNORECASE)
# The second group is prose that goes on after the number.
_GUARD_LABEL = re.compile(rf"{_GUARD_NAME}([^\s,}}<]*)(?=( (?!cells)[a-z])?)", re.IGNORECASE)
# A labelled list has no closing tag. It ends with its JSON array, or with a pair that prose follows.
_LIST_ENDING = re.compile(
    r"[)\]}](?=\s*+\]|(?:\.|[ \t]*+\n)\s*+(?!(?:then|and|next|finally)\b)[A-Za-z]+\b)", re.IGNORECASE
)
_PROSE = re.compile(r"\b(?!(?:row|col|column|then|to|and)\b)[A-Za-z]{2,}\b(?!\Z)", re.IGNORECASE)
# The last pair that is sure to be whole, and all before it.
_WHOLE_PAIRS = re.compile(r".*[)\]};\n]|(?:\s*+[0-9]++ ?, ?[0-9]++(?=[\s,]),?)*", re.DOTALL)
_DISOWNED = re.compile(
    r"(?:\b(?:no|not|cannot|never|avoid|without|except|instead of|rather than)|n['\u2019]t)"
    r"(?: (?:use|using|take|go|follow|set|give|want|need|to|with|ever|a|the|these))*[ *`]*\Z",
    re.IGNORECASE,
)


@dataclass
class _Found:
    """What a reply has come to so far."""

    waypoints: list[Cell] = field(default_factory=list)
    guard: int | None = None
    faults: list[Rejection] = field(default_factory=list)
    # Refused at no cost, since the route does not depend on them.
    passed_over: list[Rejection] = field(default_factory=list)


def write_route(route: Route) -> str:
    waypoints = " ".join(f"({row},{column})" for row, column in route.waypoints)
    return f"<waypoints>{waypoints}</waypoints>" + (f"\n<guard>{route.guard}</guard>" if route.guard else "")


def read_route(reply: str, max_waypoints: int, *, cut_off: bool = False) -> Reading[Steering]:
    """The route that a reply gives, with its faults counted.

    Each waypoint is a part of the reading, and so is a guard if there is one. An empty list is a legal part too.
    """
    found = _Found()
    if (text := _last_list(reply, found, cut_off)) is not None:
        found.waypoints, faults = read_waypoints(text, max_waypoints)
        found.faults[:0] = faults
    parts, list_faults = max(1, len(found.waypoints) + len(found.faults)), len(found.faults)
    if text is not None:
        _read_guard(reply, found, cut_off)
    parts += found.guard is not None or len(found.faults) > list_faults
    rejected = (*found.faults, *found.passed_over)
    route = Route(tuple(found.waypoints), found.guard or 0, rejected[:MAX_REJECTIONS])
    return Reading(route, parts, len(found.faults), rejected)


def _last_list(reply: str, found: _Found, cut_off: bool) -> str | None:
    """The text of the list that counts. If there is none, `found` gets the fault."""
    tagged = bool(_OPENING.search(reply))
    pieces = (_OPENING if tagged else _LABEL).split(reply)
    if len(pieces) == 1 or (cut_off and not tagged):
        why = f"{_CUT} before any <waypoints> block" if cut_off else "there is no <waypoints> block"
        found.faults.append(rejection(reply, why))
        return None
    lists = [_list_in(piece, tagged) for piece in pieces[1:]]
    closed = [at for at, (_, is_closed) in enumerate(lists) if is_closed]
    last = closed[-1] if cut_off and closed else len(lists) - 1
    text, is_closed = lists[last]
    if last < len(lists) - 1:
        found.passed_over.append(rejection(lists[-1][0], _CUT))
    earlier = (other.strip() for other, whole in lists[:last] if whole or not tagged)
    if other := next((other for other in earlier if other not in ("", text.strip())), None):
        found.passed_over.append(rejection(other, "only the last list is read"))
    if len(text) > MAX_LIST:
        found.faults.append(rejection(text, f"a list is at most {MAX_LIST:,} characters long"))
    elif _DISOWNED.search(pieces[last][-MAX_QUOTE:]):
        found.faults.append(rejection(text, "the words before the list speak against it"))
    elif cut_off and not is_closed:
        # With prose in it, it may be a mention of the tag, and then deliberation.
        whole = None if _PROSE.search(text) else _WHOLE_PAIRS.match(text)
        kept = whole[0] if whole else ""
        found.faults.append(rejection(text[len(kept) :], f"{_CUT} before </waypoints>"))
        return kept
    else:
        return text
    return None


def _list_in(piece: str, tagged: bool) -> tuple[str, bool]:
    """The list with which a piece of a reply begins, and whether a tag ends it."""
    if closing := _CLOSING.search(piece):
        return _GUARD_LABEL.sub(";", _GUARD.sub(";", piece[: closing.start()])), True
    guard = _GUARD_BEGINS.search(piece)
    text = piece[: guard.start()] if guard else piece
    ending = None if tagged else _LIST_ENDING.search(text)
    return text[: ending.end()] if ending else text, bool(guard and guard[0][0] == "<" and not _PROSE.search(text))


def _read_guard(reply: str, found: _Found, cut_off: bool) -> None:
    """Add the last guard. One in tags outranks one that is only labelled."""
    tagged = list(_GUARD.finditer(reply))
    guards = tagged or list(_GUARD_LABEL.finditer(reply))
    if not guards:
        return
    closed = [guard for guard in tagged if guard[2]]
    last = closed[-1] if cut_off and closed else guards[-1]
    text = last[1].strip().removesuffix(".")
    if other := next((guard for guard in guards if guard[1].strip().removesuffix(".") not in ("", text)), None):
        found.passed_over.append(rejection(other[0], "only the last whole guard is read"))
    if cut_off and not closed:
        (found.faults if tagged else found.passed_over).append(rejection(last[0], f"{_CUT} before </guard>"))
    elif _DISOWNED.search(reply[max(0, last.start() - MAX_QUOTE) : last.start()]) or (not tagged and last[2]):
        found.passed_over.append(rejection(last[0], "this guard is only spoken of"))
    elif re.fullmatch(r"[0-9]{1,3}", text) and int(text) <= MAX_GUARD:
        found.guard = int(text)
    else:
        found.faults.append(rejection(text, f"a guard is a whole number from 0 to {MAX_GUARD}"))
