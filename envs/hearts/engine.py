"""OpenSpiel's Hearts, in our cards and seats. Nothing else imports it."""

import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any

from envs.core.extras import import_extra
from envs.hearts.cards import SEATS, SUITS, Card
from envs.hearts.config import HeartsConfig
from envs.hearts.scoring import ALL_POINTS

# The engine draws a direction to pass in even where there is no passing.
_NO_PASS = 0


def load_rules(config: HeartsConfig) -> Any:
    """OpenSpiel's game object for these settings, or SetupError if OpenSpiel is not installed."""
    import_extra("pyspiel", "hearts", "Hearts")
    return _rules(config.qs_breaks_hearts, config.no_pts_on_first_trick)


@cache
def _rules(qs_breaks_hearts: bool, no_pts_on_first_trick: bool) -> Any:
    options = {"qs_breaks_hearts": qs_breaks_hearts, "no_pts_on_first_trick": no_pts_on_first_trick}
    return importlib.import_module("pyspiel").load_game("hearts", {"pass_cards": False, **options})


class Engine:
    """One deal on OpenSpiel's engine, which says whose turn it is, what is legal, and the final penalties."""

    def __init__(self, config: HeartsConfig, deck: Sequence[Card]) -> None:
        """Deals `deck` one card at a time, from the first seat."""
        self._state = load_rules(config).new_initial_state()
        self._state.apply_action(_NO_PASS)
        for card in deck:
            self.play(card)

    @property
    def over(self) -> bool:
        return bool(self._state.is_terminal())

    @property
    def seat_to_play(self) -> str:
        return SEATS[int(self._state.current_player())]

    def legal_cards(self) -> tuple[Card, ...]:
        return tuple(sorted(Card(action % len(SUITS), action // len(SUITS)) for action in self._state.legal_actions()))

    def play(self, card: Card) -> None:
        self._state.apply_action(card.rank * len(SUITS) + card.suit)

    def final_penalties(self) -> dict[str, int]:
        return {seat: ALL_POINTS - round(value) for seat, value in zip(SEATS, self._state.returns(), strict=True)}
