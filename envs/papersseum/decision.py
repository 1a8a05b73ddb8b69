"""Asking a seat for its route."""

from collections.abc import Iterator
from dataclasses import dataclass

from envs.core.game import Decision, Reading
from envs.core.prompts import Prompts, shedding
from envs.core.replies import Rejection
from envs.papersseum.actions import Handover, Route, Steering
from envs.papersseum.arena import MAP_SCALE, MARKS, OWN_MARKS, PACKAGE_BOTS, SIZE, STEPS_PER_SECOND
from envs.papersseum.config import PapersseumConfig
from envs.papersseum.position import Event, Position
from envs.papersseum.reader import read_route, write_route
from proxy.calls import Messages

# What a prompt gives up to fit, first to last.
OPTIONAL_PARTS = ("events", "rejected")
_MAX_EVENTS = 8
_EXAMPLE_SIDES = {"A small loop": 9, "A large loop": 15}
_CHARACTERS_PER_LABEL = 5


@dataclass(frozen=True, slots=True)
class View:
    """What one seat may see at a decision: the whole board, recent events, and what was wrong with its last reply.

    The board hides nothing. A rival's route is its own, and so is the guard that turned it back.
    """

    seat: str
    position: Position
    # The engine's steps until the next decision.
    steps: int
    events: tuple[Event, ...] = ()
    rejected: tuple[Rejection, ...] = ()


@dataclass(frozen=True, slots=True)
class RouteDecision:
    """The decision in which a seat gives the route that it follows until the next one."""

    view: View
    config: PapersseumConfig
    templates: Prompts

    def prompts(self) -> Iterator[Messages]:
        constants: dict[str, object] = {
            "seat": self.view.seat,
            "match_seconds": self.config.match_seconds,
            "decision_seconds": self.config.decision_seconds,
            "death_penalty": self.config.death_penalty,
            "max_waypoints": self.config.max_waypoints,
        }
        return self.templates.wordings(constants, _template_variables(self.view), shedding(OPTIONAL_PARTS))

    def read(self, reply: str, cut_off: bool = False) -> Reading[Steering]:
        return read_route(reply, self.config.max_waypoints, cut_off=cut_off)

    def write(self, action: Steering) -> str:
        return _write_handover(action.bot) if isinstance(action, Handover) else write_route(action)

    def examples(self) -> dict[str, Route]:
        """Routes for a person to begin from: squares that lead from the head toward the middle of the arena."""
        row, column = self.view.position.seats[self.view.seat].head
        down, right = (1 if each < SIZE / 2 else -1 for each in (row, column))

        def loop(side: int) -> Route:
            far_row, far_column = row + down * side, column + right * side
            corners = ((row, far_column), (far_row, far_column), (far_row, column))
            return Route(corners[: self.config.max_waypoints], guard=side)

        return {**{label: loop(side) for label, side in _EXAMPLE_SIDES.items()}, "Go home": Route()}


def read_move(decision: Decision[Steering], text: str) -> Steering:
    """The action that a record's move stands for, which may be a handover.

    It is for a record's moves alone. Those are written from actions, so no model's text reaches this.
    """
    bot = next((bot for bot in PACKAGE_BOTS if text == _write_handover(bot)), None)
    return Handover(bot) if bot else decision.read(text).action


def _write_handover(bot: str) -> str:
    return f"[steered by {bot}]"


def _template_variables(view: View) -> dict[str, object]:
    position, own = view.position, view.position.seats[view.seat]
    as_own = str.maketrans(MARKS[view.seat], OWN_MARKS)
    labels = range(0, SIZE, MAP_SCALE * _CHARACTERS_PER_LABEL)
    return {
        "second": position.step // STEPS_PER_SECOND,
        "period": view.steps // STEPS_PER_SECOND,
        "reach": int(own.speed * max(0, view.steps / STEPS_PER_SECOND - own.seconds_to_return)),
        "you": own,
        "seats": position.seats,
        "marks": MARKS | {view.seat: OWN_MARKS},
        "ruler": "".join(str(label).ljust(_CHARACTERS_PER_LABEL) for label in labels).rstrip(),
        "rows": [(index * MAP_SCALE, row.translate(as_own)) for index, row in enumerate(position.text_map)],
        "events": view.events[-_MAX_EVENTS:],
        "rejected": view.rejected,
    }
