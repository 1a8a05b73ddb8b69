"""The parts of the board that never change, defined once for every picture on a page."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from envs.diplomacy.drawing.geography import OFF_MAP, SWITZERLAND, borders, outlines, places, stand
from envs.diplomacy.drawing.svg import at, curve, loop, use
from envs.diplomacy.rules.board import COASTS, NAMES, SEAS

# Russia's white would vanish from a chart, so it has the purple of online play.
COLOURS: Mapping[str, str] = {
    "AUSTRIA": "#d2352c",
    "ENGLAND": "#22389a",
    "FRANCE": "#2499e0",
    "GERMANY": "#3b3835",
    "ITALY": "#2b9440",
    "RUSSIA": "#9552b5",
    "TURKEY": "#dfa900",
}
_BELOW_UNIT = 21j


@cache
def shared_markup() -> str:
    shapes = {region: curve(ring) + "Z" for region, ring in outlines().items()}
    definitions = [
        *(f'<path id="{region}" d="{shape}"/>' for region, shape in shapes.items()),
        f'<g id="ground">{_ground()}</g>',
        f'<g id="lines">{_lines()}{_names()}</g>',
    ]
    colours = "".join(f".{power}{{--power:{colour}}}" for power, colour in COLOURS.items())
    style, symbols = (Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("board.css", "key.html"))
    return f'<style>{style}{colours}</style><svg class="defined"><defs>{"".join(definitions)}</defs></svg>{symbols}'


def _ground() -> str:
    land = "".join(f'<use href="#{province}"/>' for province in NAMES if province not in SEAS)
    return (
        f'<path class="sea-border" d="{_borders(seas=2)}"/><path class="shallows" d="{_borders(seas=1)}"/>'
        f'<g class="land">{land}</g><use href="#{SWITZERLAND}" class="impassable"/>'
        f'<path class="impassable shore" d="{"".join(map(loop, places("island").values()))}"/>'
    )


def _lines() -> str:
    straits = "".join(curve([line]) for line in places("strait").values())
    return (
        f'<path class="land-border" d="{_borders(seas=0)}"/><path class="coast" d="{_borders(seas=1)}"/>'
        f'<path class="banks" d="{straits}"/><path class="strait" d="{straits}"/>'
        + "".join(use("center", point) for (point,) in places("center").values())
    )


def _borders(seas: int) -> str:
    """An SVG path of the borders that have so many seas on their two sides: 0 is inland, 1 a coast, 2 open water."""
    return "".join(
        curve([line]) for regions, line in borders() if OFF_MAP not in regions and len(SEAS & {*regions}) == seas
    )


def _names() -> str:
    points = {province: (stand(province) + _BELOW_UNIT,) for province in NAMES} | places("name")
    provinces = (
        f'<text {at(point)} class="name {"of-sea" * (province in SEAS)}">{province}</text>'
        for province, (point,) in points.items()
    )
    coasts = (
        f'<text {at(stand(coast) + 3j)} class="name of-coast">{coast[-2:].lower()}</text>'
        for both in COASTS.values()
        for coast in both
    )
    return "".join([*provinces, *coasts])
