"""The lines that show moves, retreats, supports and convoys."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envs.diplomacy.drawing.geography import Line, Point, stand
from envs.diplomacy.drawing.svg import curve, use, xy
from envs.diplomacy.rules.board import BORDERS, province_of
from envs.diplomacy.rules.orders import Order, Unit, Verb

_CLASSES = {Verb.MOVE: "move", Verb.RETREAT: "retreat", Verb.SUPPORT: "support", Verb.CONVOY: "convoy"}
_UNIT_RADIUS = 15
# Every line bows to one side, so that those of two units that attack each other stay apart.
_BOW = 0.09j


class Ordered(NamedTuple):
    """An order to draw, with the point at which its unit stands and whether it failed."""

    order: Order
    unit: Unit
    start: Point
    failed: bool


def arrows(orders: Sequence[Ordered]) -> str:
    courses = {
        (given.unit.province, province_of(given.order.destination)): _course(given, given.order.destination, orders)
        for given in orders
        if given.order.destination and given.order.target is None
    }
    lines, crosses = [], []
    for given in orders:
        if given.order.verb not in _CLASSES:
            continue
        if given.order.target:
            line = _help(given, given.order.target, courses)
        else:
            line = courses[given.unit.province, province_of(given.order.destination or "")]
        classes = f"order {_CLASSES[given.order.verb]}{' failed' * given.failed}"
        lines.append(f'<path class="{classes}" d="{_path(line)}"><title>{given.order}</title></path>')
        if given.failed:
            crosses.append(use("cross", (line[0] + line[1]) / 2))
    return "".join(lines + crosses)


def _path(line: Line) -> str:
    if len(line) > 3:
        return curve([line])
    start, middle, end = line
    return f"M{xy(start)}Q{xy(2 * middle - (start + end) / 2)} {xy(end)}"


def _course(move: Ordered, destination: str, orders: Sequence[Ordered]) -> Line:
    """The line of a move or a retreat: direct, or past the fleets that were ordered to convoy it."""
    carriers = [
        given.unit.location
        for given in orders
        if given.order.verb is Verb.CONVOY and (given.order.target, given.order.destination) == (move.unit, destination)
    ]
    # Beside each fleet, which would hide the line.
    seas = [stand(sea) - 24j for sea in _chain(move.unit.province, destination, carriers)]
    end = stand(destination)
    if not seas:
        return _bowed(move.start, end, _UNIT_RADIUS)
    return (_towards(move.start, seas[0], _UNIT_RADIUS), *seas, _towards(end, seas[-1], _UNIT_RADIUS))


def _chain(origin: str, destination: str, seas: Sequence[str]) -> tuple[str, ...]:
    """The fewest of these seas that link two shores; none if they do not."""
    chains: list[tuple[str, ...]] = [(sea,) for sea in seas if sea in BORDERS[origin]]
    reached = {chain[0] for chain in chains}
    for chain in chains:
        if destination in BORDERS[chain[-1]]:
            return chain
        onward = [sea for sea in seas if sea in BORDERS[chain[-1]] and sea not in reached]
        reached.update(onward)
        chains += [(*chain, sea) for sea in onward]
    return ()


def _help(given: Ordered, target: Unit, courses: Mapping[tuple[str, str], Line]) -> Line:
    """The line of a support or a convoy.

    It runs to the unit that is helped to hold, or to the move that is helped, whether or not that was ordered.
    """
    destination = given.order.destination
    if destination is None:
        return _bowed(given.start, stand(target.location), _UNIT_RADIUS)
    course = courses.get((target.province, province_of(destination)))
    course = course or _bowed(stand(target.location), stand(destination), _UNIT_RADIUS)
    return _bowed(given.start, min(course[1:-1], key=lambda point: abs(point - given.start)), 0)


def _bowed(start: Point, end: Point, short_by: float) -> Line:
    """A slightly curved line, as its start, middle and end. It stops `short_by` before `end`."""
    start, end = _towards(start, end, _UNIT_RADIUS - 3), _towards(end, start, short_by)
    return start, (start + end) / 2 + (end - start) * _BOW, end


def _towards(start: Point, end: Point, distance: float) -> Point:
    """The point `distance` from `start` towards `end`, but never so far that a short line would vanish."""
    return start + (end - start) * min(0.3, distance / (abs(end - start) or 1))
