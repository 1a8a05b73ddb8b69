"""The two ways in which a seat can be steered until its next decision."""

from dataclasses import dataclass

from envs.core.replies import Rejection
from envs.papersseum.arena import Cell


@dataclass(frozen=True, slots=True)
class Route:
    """An action that steers along the waypoints, then home.

    With a `guard`, the head goes home early if a rival comes that near to the trail.
    """

    waypoints: tuple[Cell, ...] = ()
    guard: int = 0
    rejected: tuple[Rejection, ...] = ()


@dataclass(frozen=True, slots=True)
class Handover:
    """An action that lets one of the package's bots steer every step. No reply reads as this."""

    bot: str


Steering = Route | Handover
