"""Diplomacy's own settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from envs.core.config.parts import Names, seats_field
from envs.core.config.schema import EnvConfig
from proxy.endpoint import AnyCase


class DiplomacyConfig(EnvConfig):
    """The `env` settings for Diplomacy: the length of a match, its scoring, notes and press."""

    training_seats: Names = seats_field("training_power", default="FRANCE")
    """The policy's power; or a list, `all`, or `rotate` for one power a cohort in turn."""
    max_game_turns: int = Field(10, ge=1, le=1000)
    """Years in a match. It ends when the last autumn's centres have been counted."""
    scoring: str = "centers"
    """centers, sum_of_squares, draw_size, or my_module:function for a reward of your own."""
    supply_center_weight: float = 1.0
    """In `centers`: the worth of each centre gained or lost."""
    survival_bonus: float = Field(0.1, ge=0)
    """In `centers`: paid for each spring and autumn that the power lives through."""
    win_bonus: float = 5.0
    """In `centers`: paid for a solo."""
    max_notes_length: int = Field(200, ge=0)
    """Characters of notes that a seat may carry to its next decision; 0 for none."""
    negotiation_rounds: int = Field(0, ge=0, le=20)
    """Rounds of press before each movement phase."""
    max_message_length: int = Field(200, ge=1, le=4000)
    """Characters in one message of press. The rest is cut off, and its sender is told."""
    bot_press: Annotated[Literal["silent", "faithful", "retaliating", "treacherous", "mixed"], AnyCase] = "silent"
    """How the search bots negotiate: not at all, by that temperament, or each by one that the seed draws."""
    price_promises: bool = False
    """Also measure what each promise was worth, which needs the `search` extra. bot_press turns it on."""

    @model_validator(mode="after")
    def _check_press(self) -> Self:
        if self.prices_promises and not self.negotiation_rounds:
            name = "price_promises" if self.price_promises else "bot_press"
            raise ValueError(f"{name} has no effect without press; set negotiation_rounds to 2, say")
        return self

    @property
    def prices_promises(self) -> bool:
        return self.price_promises or self.bot_press != "silent"

    def why_only_the_end_scores(self) -> str | None:
        if self.scoring.lower() == "draw_size":
            return "draw_size is a final result; use centers or sum_of_squares"
        if self.scoring.lower() == "centers" and not (self.supply_center_weight or self.survival_bonus):
            return "only a solo scores with these weights; give supply_center_weight a value"
        return None

    def why_no_value(self) -> str | None:
        if self.negotiation_rounds:
            return "the value knows nothing of press; set negotiation_rounds to 0, or use horizon: 1 in its place"
        if self.scoring.lower() == "centers" and not self.supply_center_weight:
            return "the value is in centres, which supply_center_weight makes worthless; give that a value"
        return super().why_no_value()
