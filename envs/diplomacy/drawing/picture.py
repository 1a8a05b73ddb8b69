"""One phase on the board: who owns what, the units, and their orders."""

from collections.abc import Iterator

from envs.core.drawing import Picture
from envs.core.game import Frame
from envs.diplomacy.drawing.arrows import Ordered, arrows
from envs.diplomacy.drawing.causes import Result, center_changes, deeds
from envs.diplomacy.drawing.geography import HEIGHT, WIDTH, Point, stand
from envs.diplomacy.drawing.svg import at, use
from envs.diplomacy.rules.board import NAMES, POWERS, SEASONS
from envs.diplomacy.rules.orders import KINDS, Order, Unit, Verb
from envs.diplomacy.rules.position import Position
from envs.diplomacy.rules.results import NOT_PLAYED, Outcome

# Land without a centre has no owner. It takes a paler shade from a centre nearby, so that countries show.
_HINTERLANDS = {
    "BER": ("PRU", "SIL"),
    "BRE": ("PIC",),
    "BUD": ("GAL",),
    "EDI": ("CLY",),
    "LON": ("YOR",),
    "LVP": ("WAL",),
    "MAR": ("GAS",),
    "MUN": ("RUH",),
    "NAP": ("APU",),
    "PAR": ("BUR",),
    "ROM": ("TUS",),
    "SMY": ("SYR",),
    "ANK": ("ARM",),
    "STP": ("FIN", "LVN"),
    "VEN": ("PIE",),
    "VIE": ("BOH", "TYR"),
    "WAR": ("UKR",),
}
_PHASES = {"M": "movement", "R": "retreats", "A": "adjustments"}
# A dislodged unit shares its province with the one that drove it out.
ASIDE = 18 - 16j


def draw(before: Frame, after: Frame | None) -> Picture:
    # Reading the state and the orders checks them, so only the map's own names reach the markup.
    position = Position.from_state(before["state"])
    results: dict[str, list[Result]] = {power: (after["results"] if after else {}).get(power, []) for power in POWERS}
    orders: list[Ordered] = []
    marks: list[str] = []
    for power, own in results.items():
        for result in own:
            if result["outcome"] not in NOT_PLAYED and (order := Order.parse(result["order"])).unit:
                start = stand(order.unit.location) + ASIDE * (position.phase == "R")
                orders.append(Ordered(order, order.unit, start, result["outcome"] != Outcome.OK))
                marks += _marks(power, orders[-1], result)
    marks += _betrayals(after or {})
    caption = _caption(position, after)
    markup = (
        f'<svg class="board" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{caption}">'
        f'<use href="#ground"/>{"".join(_shades(position))}<use href="#lines"/>'
        f"{''.join(_units(position))}{arrows(orders)}{''.join(marks)}</svg>"
    )
    events = center_changes(position, Position.from_state(after["state"])) if after else []
    return Picture(markup, caption, deeds(results), events)


def _caption(position: Position, after: Frame | None) -> str:
    if position.winner:
        return f"{position.winner.title()} wins in {position.year}"
    if position.completed:
        return f"The game ends in {position.year}"
    date = f"{SEASONS[position.season]} {position.year}"
    return date if after is None else f"{date}, {'press' if 'press' in after else _PHASES[position.phase]}"


def _shades(position: Position) -> Iterator[str]:
    """The SVG that colours each owned centre, and the land around it, by power."""
    for power, centers in position.centers.items():
        for center in centers:
            yield f'<use href="#{center}" class="owned {power}"/>'
            for province in _HINTERLANDS.get(center, ()):
                holder, _ = position.occupant(province) or (power, None)
                yield f'<use href="#{province}" class="hinterland {holder}"/>'


def _units(position: Position) -> Iterator[str]:
    for power, units in position.units.items():
        for unit in units:
            yield _unit(power, unit, stand(unit.location))
    for power, retreats in position.retreats.items():
        for unit in retreats:
            point = stand(unit.location) + ASIDE
            yield _unit(power, unit, point) + use("dislodged", point)


def _unit(power: str, unit: Unit, point: Point, classes: str = "") -> str:
    title = f"{power.title()}: {KINDS[unit.kind]} in {NAMES[unit.province]} ({unit.location})"
    return f'<use href="#{unit.kind}" {at(point)} class="unit {power} {classes}"><title>{title}</title></use>'


def _marks(power: str, given: Ordered, result: Result) -> Iterator[str]:
    """The SVG symbols for a unit that was built, dislodged or disbanded."""
    if given.order.verb is Verb.BUILD:
        yield _unit(power, given.unit, given.start, "new") + use("built", given.start)
    if result.get("dislodged"):
        yield use("dislodged", given.start)
    if given.order.verb is Verb.DISBAND or result.get("destroyed"):
        yield use("disbanded", given.start)


def _betrayals(frame: Frame) -> Iterator[str]:
    """A symbol beside each unit whose order broke its power's word."""
    for promise in frame.get("promises", ()):
        for order in map(Order.parse, promise["orders"] if promise["verdict"] == "broken" else ()):
            if order.unit:
                yield use("betrayal", stand(order.unit.location))
