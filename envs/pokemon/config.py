"""Pokémon's own settings."""

from pydantic import Field, field_validator

from envs.core.config.schema import EnvConfig

SEATS = ("p1", "p2")
FORMATS = ("gen9randombattle", "gen4randombattle")


def other(seat: str) -> str:
    return "p2" if seat == "p1" else "p1"


class PokemonConfig(EnvConfig):
    """The `env` settings for Pokémon: the format, the turn limit, what prompts show, and the rewards."""

    format: str = FORMATS[0]
    """gen9randombattle or gen4randombattle."""
    max_game_turns: int = Field(100, ge=1, le=1000)
    """Battle turns after which a battle ends as truncated, with neither reward."""
    show_likely_sets: bool = False
    """Show what the opponent's active Pokémon may carry, from the format's public set data."""
    win_reward: float = 1.0
    """Added for a win."""
    loss_reward: float = -1.0
    """Added for a loss."""
    faint_self: float = Field(0, le=0)
    """Added for each of the seat's own Pokémon that has fainted, so 0 or below."""
    faint_opponent: float = Field(0, ge=0)
    """Added for each of the opponent's Pokémon that has fainted."""

    @field_validator("format")
    @classmethod
    def _supported(cls, value: str) -> str:
        # Showdown's own spelling is "[Gen 9] Random Battle".
        if (name := "".join(filter(str.isalnum, value.lower()))) not in FORMATS:
            raise ValueError(f"{value!r} is not a supported format; use {' or '.join(FORMATS)}")
        return name

    def why_only_the_end_scores(self) -> str | None:
        if self.faint_self or self.faint_opponent or ":" in self.scoring:
            return None
        return "only a win or a loss scores; set faint_opponent (say 0.1) and faint_self (say -0.1)"
