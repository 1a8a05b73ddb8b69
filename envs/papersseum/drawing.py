"""papersseum on the replay pages. Only numbers pass from a frame into the markup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from envs.core.drawing import Deed, Drawing, Picture
from envs.core.game import Frame
from envs.papersseum.arena import HEADINGS, SEATS, SIZE
from envs.papersseum.position import unpack

_COLOURS = dict(zip(SEATS, ("#d1384a", "#2a6fc9", "#23914f", "#c98a00", "#8a4fc7"), strict=True))
_GRID = range(20, SIZE, 20)
_STYLE = """<style>
.arena .floor { fill: #fff; stroke: #8b939c; stroke-width: .4; }
.arena .grid { stroke: #dfe2e6; stroke-width: .15; }
.arena text { fill: #656d76; font-size: 2.4px; text-anchor: middle; dominant-baseline: central; }
.arena .land, .arena .gained, .arena .trail { fill: currentColor; shape-rendering: crispEdges; }
.arena .land { opacity: .4; }
.arena .gained { opacity: .16; }
.arena .way { fill: none; stroke: currentColor; stroke-width: .35; stroke-linejoin: round; }
.arena .head { fill: currentColor; stroke: #fff; stroke-width: .3; }
.arena .waypoint { fill: #fff; stroke: currentColor; stroke-width: .3; }
.arena .order { fill: currentColor; font-size: 2px; font-weight: 700; }
.arena .name { fill: currentColor; font-weight: 700; paint-order: stroke; stroke: #fff; stroke-width: .6; }
.arena .death { stroke: currentColor; stroke-width: .7; stroke-linecap: round; }
</style>"""
_KEY = "▲ head   ━ trail   ─ way taken   ① waypoint   ✕ death   pale: land by the next decision"


class _Arena:
    """papersseum's `Drawing`: the arena with each seat's land, trail and route, and charts of land held."""

    colours = _COLOURS

    def shared_markup(self) -> str:
        return _STYLE

    def draw(self, before: Frame, after: Frame | None) -> Picture:
        """The board as the seats saw it, and over it what they did until the next decision."""
        grounds = (_coloured(seat, _ground(seat, before, after)) for seat in SEATS)
        moves = (_coloured(seat, _moves(seat, after)) for seat in SEATS) if after else ()
        heads = (_coloured(seat, _head(seat, before["seats"][seat])) for seat in SEATS)
        layers = "".join([*_floor(), *grounds, *moves, *heads])
        markup = f'<svg class="arena" viewBox="-7 -5 {SIZE + 10} {SIZE + 11}" role="img">{layers}</svg>'
        if after is None:
            return Picture(markup, f"After {before['second']} seconds")
        deeds = {seat: list(_deeds(seat, after)) for seat in SEATS}
        return Picture(markup, f"Seconds {before['second']} to {after['second']}", deeds)

    def series(self, frame: Frame) -> Mapping[str, Mapping[str, float]]:
        charts = {"Land (%)": "land", "Land, averaged so far (%)": "mean_land"}
        return {title: {seat: round(frame["seats"][seat][key], 2) for seat in SEATS} for title, key in charts.items()}


def _floor() -> Iterator[str]:
    yield f'<circle class="floor" cx="{SIZE // 2}" cy="{SIZE // 2}" r="{SIZE / 2 + 0.5}"/>'
    for line in _GRID:
        yield f'<path class="grid" d="M{line + 0.5} 0v{SIZE}M0 {line + 0.5}h{SIZE}"/>'
        yield f'<text x="{line + 0.5}" y="-2.8">{line}</text><text x="-3.8" y="{line + 0.5}">{line}</text>'
    yield f'<text x="{SIZE // 2}" y="{SIZE + 3.5}" style="white-space: pre">{_KEY}</text>'


def _coloured(seat: str, shapes: Iterable[str]) -> str:
    return f'<g color="{_COLOURS[seat]}">{"".join(shapes)}</g>'


def _ground(seat: str, before: Frame, after: Frame | None) -> Iterator[str]:
    gained = after["land"][seat] if after else ""
    for kind, runs in (("gained", gained), ("land", before["land"][seat]), ("trail", before["trails"][seat])):
        outline = "".join(f"M{column} {row}h{length}v1h-{length}z" for row, column, length in unpack(runs))
        yield f'<path class="{kind}" d="{outline}"/>'


def _moves(seat: str, after: Frame) -> Iterator[str]:
    for path in after["paths"][seat]:
        yield f'<polyline class="way" points="{" ".join(map(_point, unpack(path)))}"/>'
    for number, cell in enumerate(after["routes"].get(seat, {}).get("waypoints", ()), start=1):
        yield _at(cell, f'<circle class="waypoint" r="1.5"/><text class="order">{number}</text>')
    for event in after["events"]:
        if event["seat"] == seat and event["kind"] == "died":
            yield _at(event["cell"], '<path class="death" d="M-1.6-1.6l3.2 3.2m0-3.2l-3.2 3.2"/>')


def _head(seat: str, own: Mapping[str, Any]) -> Iterator[str]:
    if own["alive"]:
        arrow = (
            f'<path class="head" d="M0-2.2l1.8 3.6h-3.6z" transform="rotate({90 * HEADINGS.index(own["heading"])})"/>'
        )
        yield _at(own["head"], f'{arrow}<text class="name" y="-3.6">{seat}</text>')


def _at(cell: Sequence[int], shapes: str) -> str:
    return f'<g transform="translate({_point(cell)})">{shapes}</g>'


def _point(cell: Sequence[int]) -> str:
    return f"{int(cell[1]) + 0.5},{int(cell[0]) + 0.5}"


def _deeds(seat: str, after: Frame) -> Iterator[Deed]:
    if route := after["routes"].get(seat):
        waypoints = " ".join(f"({row},{column})" for row, column in route["waypoints"])
        yield Deed(waypoints or "No waypoints", f"guard {route['guard']}" if route["guard"] else "")
    else:
        yield Deed("Steered every step")
    for event in after["events"]:
        when = f"at {event['second']:.1f} s"
        if event["killer"] == seat:
            yield Deed(f"Killed {event['seat']}", when)
        if event["seat"] == seat:
            text = {
                "claimed": f"Claimed {event['cells_claimed']} cells",
                "turned_back": "Turned back by its guard",
                "died": f"Killed by {event['killer']}" if event["killer"] else "Died",
                "returned": "Came back",
            }[event["kind"]]
            yield Deed(text, when, failed=event["kind"] == "died")


DRAWING: Drawing = _Arena()
