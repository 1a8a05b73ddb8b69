"""A view as chat messages, in ever shorter wordings."""

from collections.abc import Iterator

from envs.core.prompts import Prompts, shedding
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.rules.board import FIRST_YEAR
from envs.diplomacy.view import View, press_rounds, template_variables
from proxy.calls import Messages

# What a prompt gives up once its press is gone, first to last. Notes have no bound in tokens, so they can go too.
OPTIONAL_PARTS = ("results", "destination_notes", "supports", "memory")
_SHEDDING = shedding(OPTIONAL_PARTS)


def wordings(view: View, config: DiplomacyConfig, templates: Prompts) -> Iterator[Messages]:
    constants: dict[str, object] = {
        "power": view.power,
        "last_year": FIRST_YEAR + config.max_game_turns - 1,
        "max_notes_length": config.max_notes_length,
        "negotiation_rounds": config.negotiation_rounds,
        "max_message_length": config.max_message_length,
    }
    press, (whole, *shorter) = press_rounds(view), _SHEDDING
    variants = [whole | {"press": press[shed:]} for shed in range(len(press) + 1)]
    variants += [variant | {"press": []} for variant in shorter]
    return templates.wordings(constants, template_variables(view), variants)
