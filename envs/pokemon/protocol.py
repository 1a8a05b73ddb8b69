"""The spelling of the simulator's log and requests."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple


class Line(NamedTuple):
    """One line of the simulator's log, parsed.

    `|-heal|p1a: Mew|50/100|[from] item: Leftovers` has a kind, two arguments and a tag.
    """

    kind: str
    args: tuple[str, ...]
    tags: Mapping[str, str]


# Most lines reach both seats, and many come again.
@lru_cache(maxsize=2048)
def parse_line(text: str) -> Line:
    kind, *fields = text[1:].split("|")
    if "|[" not in text:
        return Line(kind, tuple(fields), {})
    tags = (part[1:].partition("]") for part in fields if part.startswith("["))
    args = tuple(part for part in fields if not part.startswith("["))
    return Line(kind, args, {name: value.strip() for name, _, value in tags})


def bare(name: str) -> str:
    """A name without its prefix, such as what comes first in "p1a: Mew", "move: Taunt" or "item: Leftovers"."""
    return name.partition(": ")[2] or name


@lru_cache(maxsize=4096)
def parse_details(details: str) -> tuple[str, int, str]:
    """The species, level and Tera type in "Mew, L82, shiny, tera:Steel"."""
    species, *rest = details.split(", ")
    level = next((int(part[1:]) for part in rest if part.startswith("L")), 100)
    return species, level, next((part.removeprefix("tera:") for part in rest if part.startswith("tera:")), "")


@lru_cache(maxsize=4096)
def parse_condition(condition: str) -> tuple[float, str]:
    """The share of health and the status in "120/300 par" or "0 fnt"."""
    points, _, status = condition.partition(" ")
    left, _, most = points.partition("/")
    return (int(left) / int(most), status) if most else (0, "")
