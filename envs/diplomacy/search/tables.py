"""The map and the orders as numbers, for compiled code.

A *node* is a kind of unit at a location. A set of provinces is two words of bits: one for the centres, and one for the
rest.
"""

from collections.abc import Iterable

import numpy as np

from envs.diplomacy.rules import board
from envs.diplomacy.rules.orders import REACH, Unit

POWERS = len(board.POWERS)
CENTERS = len(board.CENTERS)
# The centres come first, so that a centre's number is its bit.
PROVINCE_NAMES = (*sorted(board.CENTERS), *sorted(board.NAMES.keys() - board.CENTERS))
UNITS = tuple(REACH)
POWER_NUMBERS = {name: number for number, name in enumerate(board.POWERS)}
PROVINCE_NUMBERS = {name: number for number, name in enumerate(PROVINCE_NAMES)}
NODE_NUMBERS = {unit: number for number, unit in enumerate(UNITS)}

# Each stands for "none". Tables have a blank last row for it, which spares the code a test.
NOBODY, NOWHERE, NO_NODE = POWERS, len(PROVINCE_NAMES), len(UNITS)
PLACES, NODES = NOWHERE + 1, NO_NODE + 1
FARTHEST = 6
ALL_CENTERS = (1 << CENTERS) - 1

_SEAS = sorted(board.SEAS)


def center_bits(provinces: Iterable[str]) -> int:
    return sum(1 << PROVINCE_NUMBERS[name] for name in provinces if name in board.CENTERS)


def other_bits(provinces: Iterable[str]) -> int:
    return sum(1 << PROVINCE_NUMBERS[name] - CENTERS for name in provinces if name not in board.CENTERS)


def sea_bits(provinces: Iterable[str]) -> int:
    return sum(1 << _SEAS.index(name) for name in provinces if name in board.SEAS)


def _steps(unit: Unit) -> list[Unit]:
    return [Unit(unit.kind, location) for location in board.neighbours(*unit)]


def _centers_within(unit: Unit) -> list[int]:
    reached, within = {unit}, []
    for _ in range(FARTHEST):
        within.append(center_bits({each.province for each in reached}))
        reached |= {step for each in reached for step in _steps(each)}
    return within


# By node.
PROVINCE = np.array([*(PROVINCE_NUMBERS[unit.province] for unit in UNITS), NOWHERE], np.int8)
IS_FLEET = np.array([*(unit.kind == "F" for unit in UNITS), 0], np.int8)
STEP_COUNT = np.array([len(_steps(unit)) for unit in UNITS], np.int8)
STEPS = np.array([np.resize([NODE_NUMBERS[step] for step in _steps(unit)], 16) for unit in UNITS], np.int8)
REACHES = np.array([[name in REACH[unit] for name in (*PROVINCE_NAMES, "")] for unit in UNITS])
AT = np.array([*([center_bits([unit.province]), other_bits([unit.province])] for unit in UNITS), [0, 0]], np.int64)
AROUND = np.array([*([center_bits(REACH[unit]), other_bits(REACH[unit])] for unit in UNITS), [0, 0]], np.int64)
# And then by a number of moves, from 0.
CENTERS_WITHIN = np.array([_centers_within(unit) for unit in UNITS], np.int64)

# By province.
ARMY = np.array([NODE_NUMBERS.get(Unit("A", name), NO_NODE) for name in PROVINCE_NAMES], np.int8)
SEA = np.array([sea_bits([name]) for name in PROVINCE_NAMES], np.int64)
SEAS_BESIDE = np.array([sea_bits(board.BORDERS[name]) for name in PROVINCE_NAMES], np.int64)

# By a sea's bit, and by power.
SEA_PROVINCE = np.array([PROVINCE_NUMBERS[name] for name in _SEAS], np.int8)
HOMES = np.array([center_bits(board.HOMES[power]) for power in board.POWERS], np.int64)
