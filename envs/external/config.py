"""The settings of an outside harness."""

import shlex
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from envs.core.config.parts import Names, seats_field
from envs.core.config.schema import EnvConfig
from proxy.endpoint import UserPath


def _refuse_a_shell_line(value: object) -> object:
    if isinstance(value, str) and len(shlex.split(value)) > 1:
        raise ValueError("it is never run through a shell, so write it as a list, such as [python, harness.py]")
    return [value] if isinstance(value, str) else value


class ExternalConfig(EnvConfig):
    """The `env` settings of an outside harness: how it is run, which seats it has, and how it is scored."""

    command: Annotated[tuple[str, ...], BeforeValidator(_refuse_a_shell_line)] = ()
    """The harness, as a list. {seed}, {base_url}, {api_key}, {dir} and {cwd} are filled in."""
    training_seats: Names = seats_field(default="player")
    """The model names whose calls go to the policy."""
    seats: Names = ()
    """Every seat, in the order that opponent_models fills them. Unset: in the order of their first calls."""
    scorer: str | None = Field(None, pattern=r"^[\w.]+:\w+$")
    """my_module:function, which takes a match's folder and returns seat to score. Unset: read TURNHALL_RESULT."""
    anthropic: bool = False
    """Also point the harness's ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY at us. Unset: those calls go where they did."""
    constrain_training: bool = False
    """Hold trained seats to a request's response schema in training too. Their logprobs may then mislead a trainer."""
    match_timeout: float = Field(3600, gt=0)
    """Seconds that a harness may run before its match is void."""
    harness_dir: UserPath = Path("harness_runs")
    """Where each match gets a folder. That of a void match is kept."""
    keep_harness_dirs: bool = False
    """Keep the folders of finished matches too."""
    max_num_workers: int = Field(4, ge=-1)
    """The most cohorts in play, each of group_size processes. -1: enough to fill the policy's slots twice."""

    @model_validator(mode="after")
    def _check_harness(self) -> Self:
        if self.credit != "match":
            raise ValueError("a harness scores only the end of a match, so credit must be match")
        if self.training_seats in (("all",), ("rotate",)) and not self.seats:
            raise ValueError(f"training_seats is {self.training_seats[0]}, so list the harness's seats under seats")
        return self

    @property
    def named_seats(self) -> tuple[str, ...]:
        return self.seats or self.training_seats
