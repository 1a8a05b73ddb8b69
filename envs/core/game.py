"""What a game gives the core. A game knows nothing of models or tokens."""

import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from envs.core.replies import Rejection
from proxy.calls import Messages

Seat = str
# JSON that shows a position, and how it came about, to a reader who has no engine.
Frame = dict[str, Any]
# JSON from which a game goes on exactly, what its seats remember included.
Snapshot = dict[str, Any]
Action = TypeVar("Action")
# From a decision's view to an action, drawing only on the generator that it is given.
Bot = Callable[[Any, random.Random], Any]


@dataclass(frozen=True, slots=True)
class Reading(Generic[Action]):
    """What a reply came to. `faults` of its `parts` were missing or illegal, and get the default."""

    action: Action
    parts: int = 1
    faults: int = 0
    rejected: tuple[Rejection, ...] = ()
    # It is talk, and no move. Its parts then dilute no penalty and its length costs nothing, but a fault still does.
    talk: bool = False


@dataclass(frozen=True, slots=True)
class Standing:
    """How a seat stands. Its score is the sum of `parts`; `stats` are only reported, booleans as rates."""

    parts: Mapping[str, float]
    won: bool
    stats: Mapping[str, float | bool] = field(default_factory=dict)
    # It will never be asked again, though the game may go on.
    out: bool = False


class Decision(Protocol[Action]):
    """What one seat is asked now, with only what that seat may see."""

    @property
    def view(self) -> object:
        """What the seat may see, as a bot gets it."""

    def prompts(self) -> Iterator[Messages]:
        """The decision as chat messages, in wordings that each stand on their own, fullest first."""

    def read(self, reply: str) -> Reading[Action]:
        """The action that a reply stands for, and what was wrong with it. Never raises, whatever the reply.

        If it also takes `cut_off`, that is True where the reply limit ended the reply.
        """

    def write(self, action: Action) -> str:
        """A reply that reads as `action`."""


def read_reply(decision: Decision[Action], reply: str, *, cut_off: bool) -> Reading[Action]:
    """Have a decision read a reply, and tell it of a cut if it can be told."""
    read: Callable[..., Reading[Action]] = decision.read
    return read(reply, cut_off=True) if cut_off and "cut_off" in inspect.signature(read).parameters else read(reply)


class Game(Protocol[Action]):
    """The rules and a position: which seats must decide now, what their actions do, and how each stands."""

    @property
    def turn(self) -> str:
        """A name for this moment, unique in the match, and the same in any match that reaches it."""

    @property
    def elapsed(self) -> int:
        """How many of the game's own turns have passed: the unit of `horizon` and `discount`."""

    def decisions(self) -> Mapping[Seat, Decision[Action]]:
        """The decisions that are due now, all at once. Empty when the game is over."""

    async def apply(self, actions: Mapping[Seat, Action]) -> None:
        """Play the due seats' actions. Any error makes the match void; raise GaveUp for one that needs no traceback."""

    def frame(self) -> Frame: ...

    def standings(self) -> Mapping[Seat, Standing]: ...


@runtime_checkable
class Forkable(Protocol):
    """A game that can save its position, so that other matches can start from it."""

    async def snapshot(self) -> Snapshot: ...
