"""How much DumbBot wants a unit at each location."""

from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache

from envs.diplomacy.dumbbot_weights import ATTACK_AND_DEFENCE, LOCAL_WEIGHT, PROXIMITY_WEIGHTS, SPREAD
from envs.diplomacy.rules.board import CENTERS, neighbours
from envs.diplomacy.rules.orders import REACH, Unit
from envs.diplomacy.rules.position import Position

# A node is a kind of unit at a location. Values are kept in lists, in this order.
_NODES = tuple(REACH)
_PROVINCES = tuple(node.province for node in _NODES)
_INDEX = {node: index for index, node in enumerate(_NODES)}


def _size(centers: int) -> int:
    """DumbBot's measure of a power that has so many centres."""
    return centers * centers + 4 * centers + 16


class Valuation:
    """DumbBot's value of every node (a kind of unit at a location), for one power in one position."""

    def __init__(self, position: Position, power: str) -> None:
        sizes: dict[str | None, int] = {name: _size(len(own)) for name, own in position.centers.items()}
        sizes[None] = _size(len(CENTERS) - sum(map(len, position.centers.values())))

        entrants = _entrants(position)
        strength = entrants[power]
        # The most units that any one enemy can move into each province.
        self.competition: Counter[str] = Counter()
        for enemy, own in entrants.items():
            if enemy != power:
                for province, count in own.items():
                    if count > self.competition.get(province, 0):
                        self.competition[province] = count

        def threat(center: str) -> int:
            return max([sizes[enemy] for enemy, own in entrants.items() if enemy != power and center in own], default=0)

        defence = {center: threat(center) for center in position.centers[power]}
        attack_weight, defence_weight = ATTACK_AND_DEFENCE[position.season]
        pull = dict.fromkeys(CENTERS, attack_weight * sizes[None])
        for owner, centers in position.centers.items():
            pull |= dict.fromkeys(centers, attack_weight * sizes[owner])
        pull |= {center: defence_weight * size for center, size in defence.items()}
        self._values = _diffusion(position.season)(pull)
        self._winter = position.season == "W"
        self._defence, self._strength = defence, strength

    def value(self, node: Unit) -> float:
        province = node.province
        if self._winter:
            local = self._defence.get(province, 0)
        else:
            local = self._strength.get(province, 0) - self.competition.get(province, 0)
        return self._values[_INDEX[node]] + LOCAL_WEIGHT * local


# The matches of a cohort begin in one position.
valuation_of = lru_cache(maxsize=32)(Valuation)


@lru_cache(maxsize=4)  # The bots of one match are asked one after another.
def _entrants(position: Position) -> dict[str, Counter[str]]:
    """By power, how many of its units can move into each province."""
    return {
        power: Counter([province for unit in units for province in REACH[unit]])
        for power, units in position.units.items()
    }


@cache
def _diffusion(season: str) -> Callable[[dict[str, int]], list[float]]:
    """A function from the centres' pull to the nodes' values.

    The pull spreads one move at a time, and the weighted stages add up.
    """
    import numpy as np

    around = [[_INDEX[node], *(_INDEX[Unit(node.kind, near)] for near in neighbours(*node))] for node in _NODES]
    sources, firsts = np.concatenate(around), np.cumsum([0, *map(len, around[:-1])])
    weights = PROXIMITY_WEIGHTS[season]
    scales = np.array([[weight / SPREAD**moves] for moves, weight in enumerate(weights)])

    def values(pull: dict[str, int]) -> list[float]:
        # Whole numbers until one product a stage, added in order, so that every machine gets the same values.
        stages = np.empty((len(weights), len(_NODES)), dtype=np.int64)
        stages[0] = [pull.get(province, 0) for province in _PROVINCES]
        for moves in range(1, len(weights)):
            np.add.reduceat(stages[moves - 1][sources], firsts, out=stages[moves])
        summed: list[float] = np.add.accumulate(scales * stages)[-1].tolist()
        return summed

    return values
