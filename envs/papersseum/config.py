"""papersseum's own settings."""

from pydantic import Field, model_validator

from envs.core.config.parts import Lineup, Names
from envs.core.config.schema import EnvConfig
from envs.papersseum.arena import LONGEST_MATCH_SECONDS

_MIXES = (
    Lineup(name="mixed", opponents=("hunter", "safe_expander", "greedy", "random"), weight=2),
    Lineup(name="hunters", opponents=("hunter", "hunter", "hunter", "safe_expander")),
    Lineup(name="builders", opponents=("safe_expander", "greedy")),
    Lineup(name="easy", opponents=("random", "greedy")),
)


class PapersseumConfig(EnvConfig):
    """The `env` settings for papersseum: opponents, match and turn lengths, the death penalty and reply limits."""

    opponent_models: Names | None = Field(None, min_length=1)
    """Fills the other seats in turn: bots, names under `models`, `policy`, or openai:MODEL@URL#KEY.
    Unset: opponent_pool."""
    opponent_pool: tuple[Lineup, ...] | None = Field(default_factory=lambda: _MIXES)
    """Line-ups to train against, one drawn for each cohort: a list of {opponents, weight, name}.
    Unset: four mixes of the package's bots, unless opponent_models is given."""
    max_reply_tokens: int = Field(256, ge=1)
    """The longest reply, thinking included."""
    match_seconds: int = Field(60, ge=1, le=LONGEST_MATCH_SECONDS)
    """Game seconds in a match."""
    decision_seconds: int = Field(6, ge=1, le=LONGEST_MATCH_SECONDS)
    """Game seconds between a seat's decisions. This is the turn that `horizon` and `discount` count."""
    death_penalty: float = Field(1.0, ge=0)
    """Taken from the score for each death. The score is in percent of the arena."""
    max_waypoints: int = Field(8, ge=4, le=64)
    """Waypoints in one reply. Any more are rejected."""

    @model_validator(mode="before")
    @classmethod
    def _named_opponents_beat_the_default_pool(cls, given: object) -> object:
        if isinstance(given, dict) and given.get("opponent_models") is not None:
            return {"opponent_pool": None, **given}
        return given
