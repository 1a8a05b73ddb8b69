"""A view as chat messages, in ever shorter wordings."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from envs.core.prompts import Prompts, shedding
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.memory import Letter
from envs.diplomacy.rules.board import BORDERS, CENTERS, FIRST_YEAR, HOMES, NAMES, SEAS
from envs.diplomacy.view import View, press_rounds, template_variables
from proxy.calls import Messages

# What a prompt gives up once its press is gone, first to last. Notes have no bound in tokens, so they can go too.
OPTIONAL_PARTS = ("results", "destination_notes", "supports", "memory")
_SHEDDING = shedding(OPTIONAL_PARTS)
# This many of the newest rounds of press are shed one at a time.
_FEW_ROUNDS = 6
# About the characters that a letter takes beside its text.
_ADDRESS_LENGTH = 22
_MAP = {
    "homes": HOMES,
    "provinces": [
        {"name": name, "is_sea": name in SEAS, "is_center": name in CENTERS, "borders": BORDERS[name]}
        for name in sorted(NAMES)
    ],
}


def wordings(view: View, config: DiplomacyConfig, templates: Prompts) -> Iterator[Messages]:
    constants: dict[str, object] = {
        "power": view.power,
        "last_year": FIRST_YEAR + config.max_game_turns - 1,
        "max_notes_length": config.max_notes_length,
        "negotiation_rounds": config.negotiation_rounds,
        "max_message_length": config.max_message_length,
        "scoring": config.scoring,
        "map": _MAP,
    }
    press, (whole, *shorter) = press_rounds(view), _SHEDDING
    variants = [whole | {"press": press[shed:]} for shed in _rounds_to_shed(view.press)]
    variants += [variant | {"press": []} for variant in shorter]
    return templates.wordings(constants, template_variables(view), variants)


def _rounds_to_shed(press: Sequence[Letter]) -> Iterator[int]:
    """How many of the oldest rounds each wording leaves out, from none to all.

    Every wording that is tried gets rendered and encoded, so a round at a time would be quadratic. Each instead
    sheds all that it can while it keeps half of the last one's press.
    """
    rounds = groupby(press, key=lambda letter: (letter.phase, letter.round))
    sizes = [sum(len(letter.text) + len(letter.terms) + _ADDRESS_LENGTH for letter in letters) for _, letters in rounds]
    kept = [*accumulate(reversed(sizes), initial=0)][::-1]
    last = 0
    for shed in range(len(sizes) + 1):
        if not shed or len(sizes) - shed <= _FEW_ROUNDS or 2 * kept[shed + 1] < last:
            last = kept[shed]
            yield shed
