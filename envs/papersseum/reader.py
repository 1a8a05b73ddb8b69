"""From a reply to a route, and back."""

import re

from envs.core.game import Reading
from envs.core.replies import Rejection, one_line
from envs.papersseum.actions import Route, Steering
from envs.papersseum.arena import SIZE, Cell

MAX_GUARD = SIZE
# Faults are counted in full, but only so many are kept to show.
MAX_REJECTIONS = 4
MAX_QUOTE = 40

_OPENING = re.compile(r"<waypoints>", re.IGNORECASE)
_LABEL = re.compile(r"\bwaypoints[\"'*]{0,3} ?[:=]", re.IGNORECASE)
_ENDING = re.compile(r"</waypoints|<guard|\bguard[\"'*]{0,3} ?[:=]|\bguard [0-9]|\Z", re.IGNORECASE)
# A labelled list has no closing tag. It ends with its JSON array, or with a pair that prose follows.
_LIST_ENDING = re.compile(r"[)\]}](?=\s*\]|\.|[ \t]*\n\s*[A-Za-z]{2,}\b)|\Z")
_GUARD = re.compile(r"<guard>([^<]*)", re.IGNORECASE)
_GUARD_LABEL = re.compile(r"\bguard[\"'*]{0,3} ?[:=]\s{0,9}([^\s,}<]*)", re.IGNORECASE)
# The digit of a seat's name is no number.
_NUMBER = re.compile(r"-?(?<![pP0-9])[0-9]+(?:\.[0-9]+)?")
_BRACKETED_PAIR = re.compile(r"[(\[] ?[0-9]+ ?, ?[0-9]+ ?[)\]]")
_WORD = re.compile(r"[A-Za-z]")
_LIST_MARK = re.compile(r"^[ \t]*(?:[0-9]{1,2}[.):]|-)[ \t]+", re.MULTILINE)
# The innermost brackets, those that the end cut off, or else a run of text up to the next separator.
_ITEM = re.compile(r"[(\[{][^()\[\]{}]*(?:[)\]}]|\Z)|[^()\[\]{};\n]+")
_COLUMN_FIRST = re.compile(r"\W*col", re.IGNORECASE)
# Either might be meant as the row.
_X_OR_Y = re.compile(r"\b[xy]\b\W{0,3}[:=]", re.IGNORECASE)
_NOTHING = re.compile(r"\W*(?:none\W*)?", re.IGNORECASE)


def write_route(route: Route) -> str:
    waypoints = " ".join(f"({row},{column})" for row, column in route.waypoints)
    return f"<waypoints>{waypoints}</waypoints>" + (f"\n<guard>{route.guard}</guard>" if route.guard else "")


def read_route(reply: str, max_waypoints: int) -> Reading[Steering]:
    """The route that a reply gives, with its faults counted.

    Each waypoint is a part of the reading, and so is a guard if there is one. An empty list is a legal part too.
    """
    openings = [*_OPENING.finditer(reply)] or [*_LABEL.finditer(reply)]
    if not openings:
        missing = (Rejection(one_line(reply, MAX_QUOTE), "there is no <waypoints> block"),)
        return Reading(Route(rejected=missing), faults=1, rejected=missing)
    block = _ENDING.split(reply[openings[-1].end() :], maxsplit=1)[0]
    if openings[-1].re is _LABEL and (ending := _LIST_ENDING.search(block)):
        block = block[: ending.end()]
    waypoints, rejected = _read_waypoints(block, max_waypoints)
    parts, guard = max(1, len(waypoints) + len(rejected)), 0
    if guards := _GUARD.findall(reply) or _GUARD_LABEL.findall(reply):
        parts, text = parts + 1, guards[-1].strip()
        if re.fullmatch(r"[0-9]{1,3}", text) and int(text) <= MAX_GUARD:
            guard = int(text)
        else:
            rejected.append(Rejection(one_line(text, MAX_QUOTE), f"a guard is a whole number from 0 to {MAX_GUARD}"))
    shown = tuple(rejected[:MAX_REJECTIONS])
    return Reading(Route(tuple(waypoints), guard, shown), parts, len(rejected), shown)


def _read_waypoints(block: str, most: int) -> tuple[list[Cell], list[Rejection]]:
    waypoints: list[Cell] = []
    rejected: list[Rejection] = []

    def reject(text: str, reason: str) -> None:
        rejected.append(Rejection(one_line(text, MAX_QUOTE), reason))

    uses_brackets = _BRACKETED_PAIR.search(block)
    for item in _ITEM.findall(_LIST_MARK.sub("", block)):
        bracketed = item[0] in "([{"
        if uses_brackets and not bracketed and _WORD.search(item):
            continue  # A remark, whatever numbers it holds.
        numbers = [float(number) for number in _NUMBER.findall(item)]
        if (
            len(numbers) % 2
            or (numbers and _X_OR_Y.search(item))
            or (bracketed and numbers and (len(numbers) > 2 or item[-1] not in ")]}"))
        ):
            reject(item, "a waypoint is (row,column)")
            continue
        for first, second in zip(numbers[::2], numbers[1::2], strict=True):
            row, column = (second, first) if _COLUMN_FIRST.match(item) else (first, second)
            if not (0 <= row <= SIZE - 1 and 0 <= column <= SIZE - 1):
                reject(f"({row:g},{column:g})", f"rows and columns run from 0 to {SIZE - 1}")
            elif len(waypoints) == most:
                reject(f"({row:g},{column:g})", f"only {most} waypoints are followed")
            else:
                waypoints.append((round(row), round(column)))
    # Words between waypoints do no harm, but words alone are no choice to stay at home.
    if not (waypoints or rejected or _NOTHING.fullmatch(one_line(block, MAX_QUOTE))):
        reject(block, "a waypoint is (row,column)")
    return waypoints, rejected
