"""What a power sees when it is asked for orders, and the same as plain values for the templates."""

import itertools
import json
import re
from dataclasses import dataclass, field
from functools import lru_cache, partial

from envs.core.replies import Rejection
from envs.diplomacy.deals.ledger import Ledger
from envs.diplomacy.deals.terms import spell
from envs.diplomacy.memory import Given, Letter, Played
from envs.diplomacy.rules.board import CENTERS, POWERS, SEAS, SEASONS, neighbours, province_of
from envs.diplomacy.rules.convoys import routes_from
from envs.diplomacy.rules.orders import REACH, Order, Unit, Verb
from envs.diplomacy.rules.position import Position
from envs.diplomacy.rules.results import Outcome

_ADJECTIVES = dict(
    zip(POWERS, ("Austrian", "English", "French", "German", "Italian", "Russian", "Turkish"), strict=True)
)
_SHOWN_REJECTIONS = 6
# The seats of a match are asked one after the other, and share what is made for their position.
_POSITIONS_KEPT = 64
_UNIT_KIND = re.compile(r"\b[AF] ")


@dataclass(frozen=True, slots=True)
class View:
    """What one power may see at a decision: the board, recent results, and its own notes, rejections and press."""

    position: Position
    power: str
    # The last movement phase, and those that followed it.
    recent: tuple[Played, ...] = ()
    notes: str = ""
    rejected: tuple[Rejection, ...] = ()
    # What it sent or was sent, oldest first.
    press: tuple[Letter, ...] = ()
    # Which round of press it is asked for, from 1; 0 when it is asked for orders.
    press_round: int = 0
    # Everyone's orders in the last few movement phases, oldest first.
    past: tuple[Given, ...] = ()
    # The year with which the match ends, where that is known.
    last_year: int | None = None
    # Its own deals.
    ledger: Ledger = field(default_factory=Ledger)
    # For a search bot in this seat, if those negotiate. No prompt shows it.
    temperament: str | None = None


def phase_title(name: str) -> str:
    return f"{SEASONS[name[0]]} {name[1:-1]}" + (" retreats" if name.endswith("R") else "")


def template_variables(view: View) -> dict[str, object]:
    position, power = view.position, view.power
    options = position.options(power)
    return {
        "title": phase_title(position.name),
        "phase": position.phase,
        "press_round": view.press_round,
        "adjustment": position.adjustment(power),
        **_board(position),
        "recent": [shown for played in view.recent if (shown := _shown_results(played, power))["orders"]],
        "notes": view.notes,
        "rejected": view.rejected[:_SHOWN_REJECTIONS],
        "more_rejected": max(0, len(view.rejected) - _SHOWN_REJECTIONS),
        "options": [_unit_options(view, orders) for orders in options.values() if orders],
        **_centers_in_play(view),
        **_dealings(view),
        "nearby": partial(_nearby, view),
    }


def _centers_in_play(view: View) -> dict[str, object]:
    """The centres that would change hands if nothing moved before the end of autumn."""
    position, power = view.position, view.power
    held = [unit.province for unit in position.units[power]]
    return {
        "taking": [center for center in held if center in CENTERS and position.owner(center) != power],
        "losing": [center for center in position.centers[power] if center not in held and position.occupant(center)],
    }


def _dealings(view: View) -> dict[str, object]:
    ledger, power = view.ledger, view.power
    partners = sorted({term.toward if term.power == power else term.power for term in ledger.binding})
    return {
        "deals": {other: spell(ledger.between(power, other)) for other in partners},
        "offers": {offer.sender: spell(offer.terms) for offer in ledger.offers if offer.recipient == power},
        "breaches": [breach._asdict() | {"title": phase_title(breach.phase)} for breach in ledger.breaches],
    }


def _nearby(view: View) -> list[dict[str, object]]:
    """Other powers' units that can enter a province that this one holds, owns or can enter; and all their moves."""
    position, own = view.position, view.position.units[view.power]
    ours = {*position.centers[view.power], *(near for unit in own for near in (unit.province, *REACH[unit]))}
    return [
        {"power": power, "unit": str(unit), "moves": neighbours(*unit)}
        for power, units in position.units.items()
        for unit in units
        if power != view.power and not ours.isdisjoint((unit.province, *REACH[unit]))
    ]


@lru_cache(maxsize=_POSITIONS_KEPT)
def _board(position: Position) -> dict[str, object]:
    return {
        "board": [
            {
                "power": name,
                "units": [str(unit) for unit in position.units[name]],
                "dislodged": [str(unit) for unit in position.retreats[name]],
                "centers": position.centers[name],
            }
            for name in POWERS
            if position.units[name] or position.retreats[name] or position.centers[name]
        ],
        "free_centers": sorted(set(CENTERS).difference(*position.centers.values())),
    }


def press_rounds(view: View) -> list[dict[str, object]]:
    """The view's press for the templates, round by round.

    Texts are quoted as JSON on one line, so that none can close its quotes and pass for another's words, or for
    the terms that follow them.
    """
    return [
        {
            "title": f"{phase_title(phase)}, round {number}",
            "messages": [
                {
                    "sender": letter.sender,
                    "recipient": letter.recipient,
                    "quoted": f"{json.dumps(letter.text, ensure_ascii=False)} {letter.terms}".rstrip(),
                }
                for letter in letters
            ],
        }
        for (phase, number), letters in itertools.groupby(view.press, key=lambda letter: (letter.phase, letter.round))
    ]


def _shown_results(played: Played, viewer: str) -> dict[str, object]:
    orders = {}
    for power, results in played.results.items():
        is_own, is_movement = power == viewer, played.phase.endswith("M")
        if shown := [text for result in results if (text := _shown(is_own, is_movement, **result))]:
            orders[power] = shown
    return {"title": phase_title(played.phase), "orders": orders}


@lru_cache(maxsize=16384)
def _shown(is_own: bool, is_movement: bool, order: str, outcome: str, **flags: bool) -> str:
    """One result as a prompt has it. A quiet hold is plain from the board, and so are the kinds of others' units."""
    remarks = [] if outcome == Outcome.OK else [outcome.replace("_", " ")]
    if flags.get("destroyed") or flags.get("dislodged"):
        remarks.append("destroyed" if flags.get("destroyed") else "dislodged")
    if flags.get("default") and is_own:
        remarks.append("default")
    if not remarks and order.endswith(" H"):
        return ""
    order = _UNIT_KIND.sub("", order) if is_movement and not is_own else order
    return f"{order} ({', '.join(remarks)})" if remarks else order


def _unit_options(view: View, orders: tuple[Order, ...]) -> dict[str, object]:
    """One unit's legal orders, for the templates.

    Supports and convoys are grouped, since each spelt out would take several times the tokens.
    """
    moves, by_convoy, convoys = [], [], []
    supported: dict[str | None, list[str]] = {}
    likely: dict[str, list[str]] = {}
    for verb, _, target, to, via in orders:
        if verb is Verb.SUPPORT and target:
            supported.setdefault(to, []).append(origin := target.province)
            if to and (to in REACH[target] or to in _own_shores(view.position, target)):
                likely.setdefault(to, []).append(origin)
        elif verb is Verb.CONVOY:
            convoys.append(target)
        elif via:
            by_convoy.append(to)
        elif to:
            moves.append(_destination(view, to))
    return {
        "unit": str(orders[0].unit),
        "orders": orders,
        "moves": moves,
        "by_convoy": by_convoy,
        "support_holds": supported.pop(None, []),
        "support_moves": supported,
        "likely_support_moves": likely,
        "convoys": [str(army) for army in dict.fromkeys(convoys)],
    }


@lru_cache(maxsize=256)
def _own_shores(position: Position, army: Unit) -> frozenset[str]:
    """Where an army's own power could convoy it."""
    fleets = next(SEAS & {unit.location for unit in units} for units in position.units.values() if army in units)
    return frozenset(routes_from(army.province, fleets))


def _destination(view: View, location: str) -> dict[str, object]:
    """A place to move to, and what there is to win or to fight there."""
    province = province_of(location)
    occupant = view.position.occupant(province)
    return {
        "to": location,
        "center_to_gain": province in CENTERS and view.position.owner(province) != view.power,
        "rival": _ADJECTIVES[occupant[0]] if occupant and occupant[0] != view.power else None,
    }
