"""A record as the saved-game JSON that the `diplomacy` package and other programs exchange."""

import itertools
from collections.abc import Container, Iterator, Mapping
from typing import Any

from envs.core.game import Frame
from envs.core.record import Record
from envs.diplomacy.memory import EVERYONE
from envs.diplomacy.rules.board import HOMES, POWERS
from envs.diplomacy.rules.orders import Order, Verb
from envs.diplomacy.rules.position import Position
from envs.diplomacy.rules.results import NOT_PLAYED, Outcome
from proxy.errors import SetupError

Json = dict[str, Any]

_FAILURES = {
    Outcome.BOUNCED: "bounce",
    Outcome.CUT: "cut",
    Outcome.VOID: "void",
    Outcome.NO_CONVOY: "no convoy",
    Outcome.DISRUPTED: "disrupted",
}


def to_saved_game(record: Record) -> Json:
    """A record as a saved game: every phase that was played, and then the position in which the record ends."""
    setup = record.setup
    if setup.game != "diplomacy":
        raise SetupError(f"Match {setup.match_id} is a game of {setup.game!r}. Only Diplomacy can be exported.")
    if record.start is None:
        raise SetupError(f"The record of match {setup.match_id} ends before the match began. Export another.")
    try:
        phases = list(_phases(record.start.frame, [step.frame for step in record.steps]))
    except (LookupError, ValueError, TypeError, AttributeError) as error:  # A frame is free-form JSON.
        raise SetupError(f"The record of match {setup.match_id} is damaged ({error!r}). Restore it.") from None
    had_press = any("press" in step.frame for step in record.steps)
    rules = ["POWER_CHOICE"] if had_press else ["NO_PRESS", "POWER_CHOICE"]
    for phase in phases:
        phase["state"] |= {"game_id": setup.match_id, "map": "standard", "rules": list(rules)}
    return {"id": setup.match_id, "map": "standard", "rules": rules, "phases": phases}


def _phases(start: Frame, frames: list[Frame]) -> Iterator[Json]:
    position = Position.from_state(start["state"])
    holders = {center: power for power, centers in position.centers.items() for center in centers}
    # The package files messages by their time, so no two may share one.
    clock = itertools.count(1)
    messages: list[Json] = []
    for frame in frames:
        messages += [_message(sent, position.name, next(clock)) for sent in frame.get("press") or ()]
        # A round of press leaves the position as it was.
        if frame["state"]["name"] != position.name:
            holders |= _occupied(position)
            yield _phase(position, holders, frame["results"], messages)
            position, messages = Position.from_state(frame["state"]), []
    yield _phase(position, holders | _occupied(position), {}, messages)


def _occupied(position: Position) -> dict[str, str]:
    return {unit.province: power for power, units in position.units.items() for unit in units}


def _message(sent: Json, phase: str, time: int) -> Json:
    recipient = "GLOBAL" if sent["recipient"] == EVERYONE else sent["recipient"]
    return {
        "sender": sent["sender"],
        "recipient": recipient,
        "time_sent": time,
        "phase": phase,
        "message": " ".join(filter(None, [sent["text"], sent.get("terms")])),
    }


def _phase(position: Position, holders: Mapping[str, str], played: Json, messages: list[Json]) -> Json:
    orders: dict[str, list[str]] = {power: [] for power in POWERS}
    given = {}
    for power, own in played.items():
        for result in own:
            # The format has no order for a waived build.
            if result["outcome"] not in NOT_PLAYED and (order := Order.parse(result["order"])).unit:
                orders[power].append(str(order))
                given[order] = result
    stranded = {
        (order.unit, order.destination)
        for order, result in given.items()
        if order.verb is Verb.MOVE and result["outcome"] in (Outcome.NO_CONVOY, Outcome.DISRUPTED)
    }
    results = {str(order.unit): _result(position, order, result, stranded) for order, result in given.items()}
    state = _state(position, holders)
    return {"name": position.name, "state": state, "orders": orders, "results": results, "messages": messages}


def _result(position: Position, order: Order, result: Json, stranded: Container[object]) -> list[str]:
    """An order's result in the `diplomacy` package's words.

    `stranded` has the armies that found no convoy, each with its destination.
    """
    if position.phase == "A":
        return [""]
    outcome = Outcome(result["outcome"])
    if (order.unit, order.destination) in stranded:
        outcome = Outcome.NO_CONVOY
    elif order.verb is Verb.SUPPORT and (order.target, order.destination) in stranded:
        outcome = Outcome.VOID
    words = [] if outcome is Outcome.OK else [_FAILURES[outcome]]
    if result.get("dislodged"):
        words.append("dislodged")
    if position.phase == "R" and (order.verb is Verb.DISBAND or result.get("destroyed")):
        words.append("disband")
    return words


def _state(position: Position, holders: Mapping[str, str]) -> Json:
    """A position as the `diplomacy` package's `state`.

    `holders` has the power that last stood in each province, which the package's maps shade by.
    """
    return position.to_state() | {
        "note": f"Victory by: {position.winner[:3]}" if position.winner else "",
        "homes": {power: list(homes) for power, homes in HOMES.items()},
        "influence": {power: sorted(place for place in holders if holders[place] == power) for power in POWERS},
        "civil_disorder": dict.fromkeys(POWERS, 0),
        "builds": {power: _builds(position, power) for power in POWERS},
    }


def _builds(position: Position, power: str) -> Json:
    count = position.adjustment(power)
    return {"count": count, "homes": sorted(position.options(power)) if count > 0 else []}
