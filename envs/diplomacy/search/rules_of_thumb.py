"""The value before any fitting, which the fit starts from and leans toward."""

from collections.abc import Callable
from functools import partial

import numpy as np

from envs.diplomacy.search.value import AUTUMN, CENTER, LAST_AUTUMN, LAST_SPRING, SPRING, STAGE_NAMES, TABLES, Tables

_NEUTRAL = 2
_EMPTY, _OURS, _THEIRS = range(3)


def _center(is_spring: bool, owner: int, occupant: int, friends: int, foes: int) -> float:
    """What a centre is likely to gain or lose. After spring, the next count is only one move away."""
    force, against = friends + (occupant == _OURS), foes + (occupant == _THEIRS)
    if owner < _NEUTRAL:
        loss = {_EMPTY: 0.3 * (foes > 0), _OURS: 0.1 * (foes > 1), _THEIRS: 0.7}[occupant]
        worth = -loss * (1 + 0.3 * np.clip(against - force - 1, -2, 1))
    else:
        gain = {_EMPTY: 0.2 + 0.2 * (foes == 0), _OURS: 0.7, _THEIRS: 0.15 * (friends > 1) + 0.04}[occupant]
        worth = gain * (1 + 0.25 * np.clip(force - against - 1, -2, 1))
    return float(worth if is_spring else 0.6 * worth)


def rules_of_thumb() -> Tables:
    rows = []
    for stage in range(len(STAGE_NAMES)):
        rules: dict[str, Callable[..., float]] = {"centers": lambda count: count}
        if stage != LAST_AUTUMN:
            rules["center"] = partial(_center, stage in (SPRING, LAST_SPRING))
        if stage not in (LAST_SPRING, LAST_AUTUMN):
            rules |= {
                "centers": lambda count: 0.75 * count,
                "distance": lambda is_fleet, moves: -0.04 * moves,
                "targets": lambda is_fleet, count: 0.012 * count,
                "node": lambda node: 0.25,
            }
        if stage == AUTUMN:
            rules |= {"builds": lambda count: 0.22 * count, "removals": lambda count: -0.2 * count}
        rows.append(
            [
                round(CENTER * rules[name](*index)) if name in rules else 0
                for name, shape in TABLES.items()
                for index in np.ndindex(shape)
            ]
        )
    return Tables(np.array(rows, np.int32))
