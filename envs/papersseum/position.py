"""What passes between a game and the engine's process. It is plain data, which needs no engine to read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from envs.papersseum.actions import Route, Steering
from envs.papersseum.arena import SEATS, Cell

# One string for each seat, with a digit for each step: 0 straight on, 1 left, 2 right.
Turns = tuple[str, ...]
NO_TURNS: Turns = ("",) * len(SEATS)


@dataclass(frozen=True, slots=True)
class BotMemory:
    """What one of the package's bots carries from step to step."""

    bot: str
    counters: dict[str, int]
    # Its generator's state as JSON text, since that has integers which not every JSON reader keeps.
    generator: str


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened to a seat between two decisions, with its time and place."""

    second: float
    seat: str
    kind: Literal["claimed", "turned_back", "died", "returned"]
    cell: Cell
    cells_claimed: int = 0
    killer: str | None = None


@dataclass(frozen=True, slots=True)
class SeatState:
    """One seat's head, land, trail and tallies at a moment of the match."""

    alive: bool
    head: Cell
    heading: str
    # Cells a second.
    speed: float
    # Percent of the arena: now, and averaged over the match so far.
    land: float
    mean_land: float
    # The north-west and south-east corners of a box around its land.
    bounds: tuple[Cell, Cell] | None
    trail_length: int
    distance_home: int
    seconds_to_return: float
    deaths: int
    kills: int
    # By the package's ranking, from 1.
    place: int


@dataclass(frozen=True, slots=True)
class Position:
    """The arena at a decision: each seat's state, the text map for prompts, and the land and trails to draw."""

    step: int
    seats: Mapping[str, SeatState]
    text_map: tuple[str, ...]
    # Each seat's land and trail, as `pack`ed runs of cells: row, first column and length.
    land: Mapping[str, str]
    trails: Mapping[str, str]
    # For the `planner` bot to draw from, since searching would hold up the event loop.
    good_routes: Mapping[str, tuple[Route, ...]]


@dataclass(frozen=True, slots=True)
class Opening:
    """A job for the engine's process, which asks for the position that `turns` lead to."""

    seed: int
    turns: Turns
    # The steps from that position to the next decision, which the planner's routes must fit.
    next_steps: int


@dataclass(frozen=True, slots=True)
class Period:
    """A job for the engine's process, which asks for the play from one decision to the next."""

    simulation: bytes
    steering: Mapping[str, Steering]
    memories: Mapping[str, BotMemory]
    steps: int
    next_steps: int


@dataclass(frozen=True, slots=True)
class Played:
    """The engine's answer to a job: the position reached, and what happened on the way."""

    # Opaque outside the engine's process, and never stored.
    simulation: bytes
    position: Position
    turns: Turns = NO_TURNS
    memories: Mapping[str, BotMemory] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    # The packed corners of the way that each head went, in one piece for each life.
    paths: Mapping[str, list[str]] = field(default_factory=dict)


def pack(items: Iterable[tuple[int, ...]]) -> str:
    """Tuples of numbers as one string, such as "1,2 3,4".

    Frames stay in memory, and as lists they would hold up the event loop at each garbage collection.
    """
    return " ".join(",".join(map(str, item)) for item in items)


def unpack(text: str) -> list[list[int]]:
    return [[int(number) for number in item.split(",")] for item in text.split()]
