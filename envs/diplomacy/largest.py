"""Made-up decisions that bound the size of real ones, and between them use every template."""

from collections.abc import Iterator
from dataclasses import replace

from envs.core.prompts import Prompts
from envs.core.replies import Rejection
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.deals.ledger import Breach, Deal, Ledger
from envs.diplomacy.deals.terms import peace
from envs.diplomacy.decision import OrdersDecision
from envs.diplomacy.memory import Letter, Played
from envs.diplomacy.press import PressDecision
from envs.diplomacy.rules.board import CENTERS, HOMES, POWERS, SOLO_CENTERS
from envs.diplomacy.rules.orders import REACH, Unit
from envs.diplomacy.rules.position import Position
from envs.diplomacy.view import View

_POWER = "RUSSIA"
_MOST_UNITS = SOLO_CENTERS - 1


def largest_decisions(config: DiplomacyConfig, prompts: Prompts) -> Iterator[OrdersDecision | PressDecision]:
    opening = Position.opening()
    recent = (Played.of(opening.name, opening.resolve({"FRANCE": ["A PAR - BUR"]}).results),)
    press = (Letter(opening.name, 1, "ITALY", _POWER, "Peace?"),) if config.negotiation_rounds else ()
    terms, breach = peace("ITALY", _POWER, 2), Breach("ITALY", _POWER, opening.name, "PEACE 1", 2)
    ledger = Ledger(binding=terms, offers=(Deal("ITALY", _POWER, terms, 1),), breaches=(breach,)) if press else Ledger()
    rejected = (Rejection("A MOS - PAR", "too far"),)
    for position in _positions():
        view = View(position, _POWER, recent, "Keep the peace.", rejected, press, ledger=ledger)
        yield OrdersDecision(view, config, prompts)
        if config.negotiation_rounds and position.phase == "M":
            yield PressDecision(replace(view, press_round=1), config, prompts)


def _positions() -> Iterator[Position]:
    """A position for each kind of prompt: movement, removals, builds and a retreat.

    The first is a full board, on which a power one centre short of a solo has the units with the most moves.
    """
    best: dict[str, Unit] = {}
    for unit in sorted(REACH, key=lambda unit: (-sum(map(len, REACH[unit].values())), unit)):
        best.setdefault(unit.province, unit)
    ranked = [str(unit) for unit in best.values()][: len(CENTERS)]
    own, others = ranked[:_MOST_UNITS], ranked[_MOST_UNITS:]
    by_claim = sorted(CENTERS, key=lambda center: (center not in HOMES[_POWER], center))
    rivals = [power for power in POWERS if power != _POWER]

    def dealt(mine: list[str], theirs: list[str]) -> dict[str, list[str]]:
        return {_POWER: mine} | {power: theirs[index :: len(rivals)] for index, power in enumerate(rivals)}

    centers = dealt(by_claim[:_MOST_UNITS], by_claim[_MOST_UNITS:])
    yield Position.from_state({"name": "F1910M", "units": dealt(own, others), "centers": centers})
    yield Position.from_state({"name": "W1910A", "units": dealt(own, others)})
    yield Position.from_state({"name": "W1910A", "units": dealt([], others), "centers": centers})
    yield Position.from_state(
        {"name": "F1910R", "units": {"GERMANY": ["A WAR"]}, "retreats": {_POWER: {"A WAR": ["MOS", "UKR"]}}}
    )
