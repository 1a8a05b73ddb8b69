"""Spelling points and curves in SVG."""

from collections.abc import Sequence

from envs.diplomacy.drawing.geography import Line, Point

_TENSION = 0.14


def xy(point: Point) -> str:
    return f"{point.real:.0f},{point.imag:.0f}"


def at(point: Point) -> str:
    return f'x="{point.real:.0f}" y="{point.imag:.0f}"'


def use(symbol: str, point: Point) -> str:
    return f'<use href="#{symbol}" {at(point)}/>'


def curve(lines: Sequence[Line]) -> str:
    """A path through lines that join end to end. Each bends alike in both directions, so neighbours fit."""
    return f"M{xy(lines[0][0])}" + "".join(_bends((line[0], *line, line[-1])) for line in lines)


def loop(line: Line) -> str:
    """A smooth, closed path through the points of a line."""
    return f"M{xy(line[0])}{_bends((line[-1], *line, *line[:2]))}Z"


def _bends(points: Line) -> str:
    """Bézier segments through the points. The first and last points only steer the ends."""
    return "".join(
        f"C{xy(start + (end - before) * _TENSION)} {xy(end - (after - start) * _TENSION)} {xy(end)}"
        for before, start, end, after in zip(points, points[1:], points[2:], points[3:], strict=False)
    )
