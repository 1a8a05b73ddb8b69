"""A cohort's start as plain data, which any process with the same config can play."""

from typing import Final, Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from envs.core.game import Seat, Snapshot
from envs.core.record import Stored, too_new
from proxy.errors import SetupError, first_problem

TASK_FORMAT: Final = "turnhall.task"
TASK_VERSION = 1
MAX_CHARACTERS = 16 * 1024 * 1024


class Task(Stored):
    """What the matches of one cohort share: the seed, who sits where, and the position. It holds no time or secret."""

    format: Literal["turnhall.task"] = TASK_FORMAT
    version: int = TASK_VERSION
    game: str
    number: NonNegativeInt
    seed: int
    policy_seats: tuple[Seat, ...]
    players: dict[Seat, str]
    lineup: str
    opponents: tuple[str, ...]
    start: Snapshot | None
    horizon: PositiveInt | None


class _Header(BaseModel):
    """What a task of any version begins with."""

    format: Literal["turnhall.task"]
    version: int


def read_task(text: str, game: str) -> Task:
    if not isinstance(text, str | bytes) or len(text) > MAX_CHARACTERS:
        raise SetupError(f"A task is JSON text of up to {MAX_CHARACTERS >> 20} MiB. Get one from arena.task(number).")
    try:
        if (version := _Header.model_validate_json(text).version) > TASK_VERSION:
            raise SetupError(f"This task {too_new(version, TASK_VERSION)}")
        task = Task.model_validate_json(text)
    except ValidationError as error:
        raise SetupError(f"This is no task ({first_problem(error)}). Get one from arena.task(number).") from None
    if task.game != game:
        raise SetupError(f"This task is for {task.game[:80]!r}, and the arena plays {game}. Use one of its own.")
    return task
