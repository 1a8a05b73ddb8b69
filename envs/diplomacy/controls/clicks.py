"""Each legal order as the clicks that give it. The page offers only what leads on to one of these."""

from collections import Counter

from envs.diplomacy.rules.board import province_of
from envs.diplomacy.rules.orders import KINDS, Order, Verb
from envs.diplomacy.rules.position import Position

_COASTS = {"NC": "north coast", "SC": "south coast", "EC": "east coast"}

# Each is a province on the board, or else the label of a button.
Clicks = tuple[str, ...]


def clicks_by_order(position: Position, power: str) -> dict[str, Clicks]:
    """No order's clicks begin another's. A coast or a way to go is asked for only where there are two."""
    plain = {order: (place, *_after_unit(order)) for place, own in position.options(power).items() for order in own}
    sharing = Counter(plain.values())
    return {str(order): clicks if sharing[clicks] == 1 else (*clicks, _way(order)) for order, clicks in plain.items()}


def _after_unit(order: Order) -> Clicks:
    assert order.unit
    verb = order.verb.name.capitalize()
    if order.target:
        return verb, order.target.province, province_of(order.destination or order.target.province)
    if order.destination:
        return (province_of(order.destination),)
    if order.verb is Verb.BUILD:
        return (", ".join(filter(None, [f"Build {KINDS[order.unit.kind]}", _coast(order.unit.location)])),)
    return (verb,)


def _way(move: Order) -> str:
    return _coast(move.destination or "").capitalize() or ("By convoy" if move.via else "By land")


def _coast(location: str) -> str:
    return _COASTS.get(location.partition("/")[2], "")
