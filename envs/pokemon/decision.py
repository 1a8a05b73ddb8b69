"""Asking a seat for a move or a switch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from envs.core.game import Reading
from envs.core.prompts import Prompts
from envs.pokemon.config import PokemonConfig
from envs.pokemon.reader import read_choice, write_choice
from envs.pokemon.view import Choice, View
from envs.pokemon.wording import wordings
from proxy.calls import Messages


@dataclass(frozen=True, slots=True)
class BattleDecision:
    """The decision in which a seat chooses a move or a switch."""

    view: View
    config: PokemonConfig
    templates: Prompts

    def prompts(self) -> Iterator[Messages]:
        return wordings(self.view, self.config, self.templates)

    def read(self, reply: str, cut_off: bool = False) -> Reading[Choice]:
        return read_choice(reply, self.view, cut_off)

    def write(self, action: Choice) -> str:
        return write_choice(action, self.view)

    def choices(self) -> dict[str, Choice]:
        view = self.view
        moves = {f"{move.slot}. {move.name}": move for move in view.moves}
        with_tera = {f"{label} + Tera {view.tera_type}": replace(move, tera=True) for label, move in moves.items()}
        switches = {f"{'Revive' if view.reviving else 'Switch to'} {each.name}": each for each in view.switches}
        return moves | (with_tera if view.tera_type else {}) | switches
