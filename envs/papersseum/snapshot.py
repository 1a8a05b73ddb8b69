"""A match so far, as JSON. The engine gets back to the position by playing the turns again."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from envs.core.game import Snapshot
from envs.core.replies import Rejection
from envs.papersseum.arena import LONGEST_MATCH_SECONDS, SEATS, STEPS_PER_SECOND
from envs.papersseum.position import NO_TURNS, BotMemory, Event, Turns
from proxy.errors import SetupError

_SeatTurns = Annotated[str, Field(pattern="^[012]*$", max_length=LONGEST_MATCH_SECONDS * STEPS_PER_SECOND)]


class History(BaseModel):
    """A match's snapshot: its seed, every seat's turn at every step so far, and what seats and bots remember."""

    # The seed of the match's first position, however many forks ago that was.
    seed: int = Field(ge=0)
    turns: tuple[_SeatTurns, ...] = Field(NO_TURNS, min_length=len(SEATS), max_length=len(SEATS))
    memories: dict[str, BotMemory] = Field(default_factory=dict)
    # The events since the last decision, and what was wrong with each seat's reply to it.
    events: tuple[Event, ...] = ()
    rejected: dict[str, tuple[Rejection, ...]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(set(map(len, self.turns))) > 1:
            raise ValueError("every seat has as many turns as the others")
        return self

    @classmethod
    def at_start(cls, seed: int, start: Snapshot | None) -> Self:
        if start is None:
            return cls(seed=abs(seed))  # The engine takes no negative seed.
        try:
            return cls.model_validate(start)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, ("start", *problem["loc"])))
            raise SetupError(f"A papersseum record is damaged ({where}: {problem['msg']}). Leave it out.") from None

    def add(self, turns: Turns) -> None:
        self.turns = tuple(old + new for old, new in zip(self.turns, turns, strict=True))
