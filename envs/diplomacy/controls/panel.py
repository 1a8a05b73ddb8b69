"""What the page's script is told of a decision. All of it comes from the power's own view."""

from collections.abc import Iterable, Mapping
from typing import Any

from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.controls.clicks import clicks_by_order
from envs.diplomacy.deals.terms import MOST_PHASES
from envs.diplomacy.drawing import picture
from envs.diplomacy.drawing.geography import HEIGHT, WIDTH, stand
from envs.diplomacy.rules.board import NAMES, POWERS
from envs.diplomacy.rules.orders import WAIVE, Order, Verb
from envs.diplomacy.rules.position import Position
from envs.diplomacy.rules.results import Outcome
from envs.diplomacy.view import View, phase_title, template_variables


def panel_of(view: View, config: DiplomacyConfig) -> dict[str, Any]:
    position, told = view.position, template_variables(view)
    return {
        "power": view.power,
        "title": told["title"],
        "last_year": view.last_year,
        "size": (WIDTH, HEIGHT),
        "names": NAMES,
        "board": board_with(view, ()),
        "last_moves": _last_moves(view),
        "stands": _stands(position, view.power),
        "homeland": [unit.province for unit in position.units[view.power]] or position.centers[view.power],
        "centers": {power: len(own) for power, own in position.centers.items()},
        "results": told["recent"],
        "orders": None if view.press_round else _orders(position, view.power),
        "press": _press(view, config, told) if config.negotiation_rounds else None,
    }


def board_with(view: View, orders: Iterable[Order]) -> str:
    """The board, with these of the power's own orders drawn on it."""
    results = [{"order": str(order), "outcome": Outcome.OK.value} for order in orders]
    return _drawn(view.position, {view.power: results})


def _last_moves(view: View) -> str | None:
    """The board of the last movement phase, with everyone's orders and what came of them."""
    if not (view.past and view.recent):
        return None
    before, _ = view.past[-1].unpacked()
    return _drawn(before, view.recent[0].results)


def _drawn(position: Position, results: Mapping[str, object]) -> str:
    frame = {"state": position.to_state(), "results": results}
    return picture.draw(frame, frame).markup


def _stands(position: Position, power: str) -> dict[str, tuple[float, float]]:
    """By province, the point at which its unit is drawn, or would be. A dislodged one of the power's comes first."""
    taken = {unit.province: unit.location for units in position.units.values() for unit in units}
    points = {province: stand(taken.get(province, province)) for province in NAMES}
    points |= {unit.province: stand(unit.location) + picture.ASIDE for unit in position.retreats[power]}
    return {province: (round(point.real), round(point.imag)) for province, point in points.items()}


def _orders(position: Position, power: str) -> dict[str, Any]:
    options, adjustment = position.options(power), position.adjustment(power)
    idle = {"M": Verb.HOLD, "R": Verb.DISBAND}.get(position.phase)
    return {
        "kind": position.phase if idle else "build" if adjustment > 0 else "disband",
        "owed": position.orders_owed(power),
        "clicks": clicks_by_order(position, power),
        # By province, what a unit does if it is given no order. Winter has none: its orders are counted.
        "defaults": {place: str(Order(idle, own[0].unit)) for place, own in options.items()} if idle else {},
        "waive": str(WAIVE),
    }


def _press(view: View, config: DiplomacyConfig, told: Mapping[str, object]) -> dict[str, Any]:
    position = view.position
    living = [power for power in POWERS if position.centers[power]]
    return {
        "round": view.press_round,
        "rounds": config.negotiation_rounds,
        "longest": config.max_message_length,
        "most_phases": MOST_PHASES,
        "others": [power for power in living if power != view.power],
        "letters": [letter._asdict() | {"phase": phase_title(letter.phase)} for letter in view.press],
        **{name: told[name] for name in ("deals", "offers", "breaches")},
        # For terms. They follow from the board.
        "legal": {power: position.legal_orders(power) for power in living} if view.press_round else {},
    }
