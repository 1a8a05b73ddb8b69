"""From the text of a list to its waypoints. A pair that the list speaks against is no waypoint."""

import re
from collections.abc import Iterator

from envs.core.replies import Rejection, one_line
from envs.papersseum.arena import SIZE, Cell

MAX_QUOTE = 40
_FORM = "a waypoint is (row,column)"
_DENIED = "the words beside it speak against going there"

# The digit of a seat's name is no number.
_NUMBER = re.compile(r"-?(?<![pP0-9])(?:[0-9]+(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)")
_MINUS_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
_BRACKETED_PAIR = re.compile(r"[(\[] ?[0-9]+ ?, ?[0-9]+ ?[)\]]")
_BARE_PAIR = re.compile(r"(?<![pP0-9])[0-9]+ ?, ?(?:col\w{0,3} )?[0-9]", re.IGNORECASE)
_PAIR_OF_WORDS = re.compile(r". ?\w+ ?, ?\w+ ?.")
_WORD = re.compile(r"[A-Za-z]")
_LIST_MARK = re.compile(r"^[ \t]*(?:[0-9]{1,2}[.):]|-)[ \t]+", re.MULTILINE)
# The innermost brackets, those that the end cut off, a separator, or else a run of text up to the next of those.
_ITEM = re.compile(r"[(\[{][^()\[\]{}]*(?:[)\]}]|\Z)|[;\n]|[^()\[\]{};\n]+")
_AXIS = r"\b(?:(?P<column>c|col|column)|(?P<row>r|row))[\"' :=]{0,9}"
_BEFORE_PAIR = re.compile(rf"{_AXIS}\Z", re.IGNORECASE)
_INSIDE_PAIR = re.compile(rf"[\s,;/|\"']*(?:and )?(?:{_AXIS})?", re.IGNORECASE)
# Either might be meant as the row.
_X_OR_Y = re.compile(r"\b[xy]\b\W{0,3}[:=0-9]", re.IGNORECASE)
_NOTHING = re.compile(r"\W*(?:none\W*)?", re.IGNORECASE)
# What follows a doubt is a place to shun, or a remark, until the route is taken up again.
_DOUBT_OR_NEXT = re.compile(
    r"(?P<doubt>\b(?:no|not|dont|cannot|never|neither|avoid(?:s|ing)?|except|without|skip|beware|instead of|rather than"
    r"|(?:away|far) from|clear of|anywhere but|rivals?|enemy|enemies|opponents?|p[1-5](?!:))\b|n['\u2019]t\b|#|//|~~)"
    r"|\b(?:then|but|so|instead)\b|[,.]\s*\Z|\.\s",
    re.IGNORECASE,
)
_TAKEN_BACK = re.compile(
    r"[ ,:(-]{0,4}(?:\?|(?:no|nope|wait)(?: ?[,.!)]| ?\Z)|(?:is|would be) (?:not|too|bad|unsafe|risky|dangerous)\b)",
    re.IGNORECASE,
)


def rejection(text: str, reason: str) -> Rejection:
    return Rejection(one_line(text, MAX_QUOTE), reason)


def read_waypoints(block: str, most: int) -> tuple[list[Cell], list[Rejection]]:
    """A list's first `most` legal waypoints, and a rejection for everything else that may be meant as one."""
    waypoints: list[Cell] = []
    rejected: list[Rejection] = []
    for found in _pairs(block):
        if isinstance(found, Rejection):
            rejected.append(found)
            continue
        row, column = found
        if not (0 <= row <= SIZE - 1 and 0 <= column <= SIZE - 1):
            rejected.append(rejection(f"({row:g},{column:g})", f"rows and columns run from 0 to {SIZE - 1}"))
        elif len(waypoints) == most:
            rejected.append(rejection(f"({row:g},{column:g})", f"only {most} waypoints are followed"))
        else:
            waypoints.append((round(row), round(column)))
    # Words between waypoints do no harm, but words alone are no choice to stay at home.
    if not (waypoints or rejected or _NOTHING.fullmatch(" ".join(block.split())[:MAX_QUOTE])):
        rejected.append(rejection(block, _FORM))
    return waypoints, rejected


def _pairs(block: str) -> Iterator[tuple[float, float] | Rejection]:
    uses_brackets = _BRACKETED_PAIR.search(block)
    items = _ITEM.findall(_LIST_MARK.sub("", block.translate(_MINUS_SIGNS)))
    doubted = heading = False
    for item, following in zip(items, [*items[1:], ""], strict=False):
        if item in ";\n":
            doubted = doubted and heading
            continue
        bracketed, numbers = item[0] in "([{", list(_NUMBER.finditer(item))
        if not numbers or (uses_brackets and not bracketed and _WORD.search(item)):
            if _BARE_PAIR.search(item) or (bracketed and _PAIR_OF_WORDS.fullmatch(item)):
                yield rejection(item, _FORM)
            if not bracketed and item.strip(" ,\t\r"):
                doubted, heading = _is_doubted(item, doubted), item.rstrip().endswith(":")
        elif len(numbers) % 2 or _X_OR_Y.search(item) or (bracketed and (len(numbers) > 2 or item[-1] not in ")]}")):
            yield rejection(item, _FORM)
        elif bracketed and _TAKEN_BACK.match(following):
            yield rejection(item, _DENIED)
        else:
            yield from _pairs_in(item, numbers, doubted)


def _pairs_in(item: str, numbers: list[re.Match[str]], doubted: bool) -> Iterator[tuple[float, float] | Rejection]:
    at = 0
    for first, second in zip(numbers[::2], numbers[1::2], strict=True):
        lead, text, at = item[at : first.start()], item[at : second.end()], second.end()
        doubted = _is_doubted(lead, doubted) if lead.strip(" ,") else doubted
        before, inside = _BEFORE_PAIR.search(lead), _INSIDE_PAIR.fullmatch(item, first.end(), second.start())
        if doubted:
            yield rejection(f"({first[0]},{second[0]})", _DENIED)
        elif not inside or (before and before.lastgroup == inside.lastgroup):
            yield rejection(text, _FORM)
        elif inside["row"] or (before and before["column"]):
            yield float(second[0]), float(first[0])
        else:
            yield float(first[0]), float(second[0])


def _is_doubted(remark: str, was_doubted: bool) -> bool:
    """Whether a pair that follows this remark is spoken against."""
    marks = [bool(mark["doubt"]) for mark in _DOUBT_OR_NEXT.finditer(remark)]
    return marks[-1] if marks else was_doubted
