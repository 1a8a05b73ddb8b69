"""Reads and validates the `state` of a saved game."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from envs.diplomacy.rules.board import CENTERS, FIRST_YEAR, HOMES, POWERS, neighbours, province_of
from envs.diplomacy.rules.orders import REACH, Unit
from envs.diplomacy.rules.phase import Retreats

COMPLETED = "COMPLETED"
_NAME = re.compile(r"[SF][0-9]{4,}[MR]|W[0-9]{4,}A")
_UNITS = {str(unit): unit for unit in REACH}


class State(NamedTuple):
    """A saved game's `state` once it is validated: the parts from which a `Position` is made."""

    name: str
    year: int
    units: Mapping[str, Iterable[Unit]]
    retreats: Retreats
    centers: Mapping[str, Iterable[str]]


def require_power(power: str) -> str:
    if power not in POWERS:
        raise ValueError(f"unknown power {power!r}: the powers are {', '.join(POWERS)}")
    return power


def read_state(state: Mapping[str, Any]) -> State:
    if not isinstance(state, Mapping):
        raise ValueError(f"a state is a mapping, not {type(state).__name__}")
    name, year = _read_date(state)
    if state.get("units") is None:
        raise ValueError("the state has no units")
    listed = {power: _strings(texts, f"{power}'s units") for power, texts in _by_power(state, "units").items()}
    units = {power: [_unit(t) for t in texts if not t.startswith("*")] for power, texts in listed.items()}
    occupied = [unit.province for own in units.values() for unit in own]
    _require_distinct(occupied, "two units stand in")
    starred = {power: [_unit(t[1:]) for t in texts if t.startswith("*")] for power, texts in listed.items()}
    offered = _by_power(state, "retreats")
    retreats = {
        power: _read_retreats(power, starred.get(power, []), offered.get(power, {}), occupied) for power in POWERS
    }
    dislodged = [unit.province for own in retreats.values() for unit in own]
    _require_distinct(dislodged, "two units were dislodged from")
    if dislodged and not name.endswith("R"):
        raise ValueError(f"a unit is dislodged from {dislodged[0]}, but {name} is not a retreat phase")
    return State(name, year, units, retreats, _read_centers(state))


def _read_date(state: Mapping[str, Any]) -> tuple[str, int]:
    name = state.get("name")
    if name == COMPLETED:
        year = state.get("year", FIRST_YEAR)  # other programs do not save it
    elif isinstance(name, str) and _NAME.fullmatch(name):
        year = int(name[1:-1])
    else:
        raise ValueError(f"the state's name is {name!r}, not a phase such as S1901M, F1901R or W1901A")
    if not isinstance(year, int) or year < FIRST_YEAR:
        raise ValueError(f"the year is {year!r}, but play begins in {FIRST_YEAR}")
    return name, year


def _read_retreats(
    power: str, starred: list[Unit], offered: object, occupied: list[str]
) -> dict[Unit, tuple[str, ...]]:
    if not isinstance(offered, Mapping):
        raise ValueError(f"{power}'s retreats must map each dislodged unit to its destinations")
    retreats = {}
    for unit in [*starred, *map(_unit, offered)]:
        # Without a list, nothing says where the attack came from or where units bounced.
        refuges = _strings(offered.get(str(unit), neighbours(*unit)), f"the retreats of {unit}")
        for refuge in refuges:
            if refuge not in neighbours(*unit):
                raise ValueError(f"{unit} cannot retreat to {refuge}, which is not a neighbour")
        # Games saved by the `diplomacy` package offer occupied provinces after an attack by convoy.
        retreats[unit] = tuple(sorted({refuge for refuge in refuges if province_of(refuge) not in occupied}))
    return retreats


def _read_centers(state: Mapping[str, Any]) -> Mapping[str, Iterable[str]]:
    if state.get("centers") is None:
        return HOMES
    centers = {power: _strings(own, f"{power}'s centers") for power, own in _by_power(state, "centers").items()}
    owned = [center for own in centers.values() for center in own]
    for center in owned:
        if center not in CENTERS:
            raise ValueError(f"{center} is not a supply centre")
    _require_distinct(owned, "two owners are given for")
    return centers


def _by_power(state: Mapping[str, Any], key: str) -> dict[str, object]:
    section = state.get(key)
    if section is None:
        return {}
    if not isinstance(section, Mapping):
        raise ValueError(f"the state's {key} must be a mapping by power")
    return {require_power(power): value for power, value in section.items()}


def _strings(value: object, what: str) -> list[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise ValueError(f"{what} must be a list of strings, not {value!r}")
    return list(value)


def _unit(text: str) -> Unit:
    if text not in _UNITS:
        raise ValueError(f"{text!r} is not a unit that can stand on the map, such as A PAR or F STP/SC")
    return _UNITS[text]


def _require_distinct(provinces: list[str], complaint: str) -> None:
    for province, count in Counter(provinces).items():
        if count > 1:
            raise ValueError(f"{complaint} {province}")
