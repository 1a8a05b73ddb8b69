"""The map as points on the page: each region's outline, and what stands where."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

# x + yj, with y growing downwards. Complex numbers add, scale and turn as vectors do.
Point = complex
Line = tuple[Point, ...]

WIDTH, HEIGHT = 1030, 870
SWITZERLAND, OFF_MAP = "SWI", "OFF"

_MIDDLE_DEGREES = (11.0, 48.5)
_MIDDLE_POINT = 450 + 510j
_POINTS_PER_DEGREE = 27.0
# Degrees from the middle, across and up, at which the scale has fallen by three tenths.
_LENS = (17.0, 12.5)
_PARALLELS_CURVE = 0.0045


class Border(NamedTuple):
    """The line between two regions of the map."""

    regions: tuple[str, str]
    line: Line


def _project(degrees: str) -> Point:
    """The point on the page for "longitude,latitude".

    The middle is magnified, because the provinces there are the smallest and the busiest.
    """
    longitude, latitude = map(float, degrees.split(","))
    east = (longitude - _MIDDLE_DEGREES[0]) * math.cos(math.radians(latitude)) * 1.1
    north = latitude - _MIDDLE_DEGREES[1] + _PARALLELS_CURVE * east**2
    x, y = (lens * math.asinh(value / lens) for value, lens in zip((east, north), _LENS, strict=True))
    return _MIDDLE_POINT + complex(x, -y) * _POINTS_PER_DEGREE


def _table(name: str) -> Iterator[tuple[str, str, Line]]:
    """The rows of a data file beside this one, each as two words and a line of points."""
    for row in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines():
        if row and not row.startswith("#"):
            first, second, *points = row.split()
            yield first, second, tuple(map(_project, points))


@cache
def borders() -> tuple[Border, ...]:
    return tuple(Border((one, other), line) for one, other, line in _table("borders.txt"))


@cache
def places(kind: str) -> dict[str, Line]:
    """By name, the points of each unit, name, center, island or strait."""
    return {name: line for its_kind, name, line in _table("places.txt") if its_kind == kind}


def stand(location: str) -> Point:
    """The point at which a unit in this location is drawn."""
    return places("unit")[location][0]


def outlines() -> dict[str, list[Line]]:
    """Each region's borders, end to end."""
    loose = defaultdict(list)
    for regions, line in borders():
        for region in regions:
            loose[region].append(line)
    return {region: _ring(region, lines) for region, lines in loose.items() if region != OFF_MAP}


def _ring(region: str, lines: Sequence[Line]) -> list[Line]:
    ring, loose = [lines[0]], list(lines[1:])
    while following := [line for line in loose if ring[-1][-1] in (line[0], line[-1])]:
        line = following[0]
        loose.remove(line)
        ring.append(line if line[0] == ring[-1][-1] else line[::-1])
    if loose or ring[0][0] != ring[-1][-1]:
        raise ValueError(f"the borders of {region} in borders.txt do not make one ring")
    return ring
