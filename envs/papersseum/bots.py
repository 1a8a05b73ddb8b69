"""The bots, strongest first."""

import random

from envs.core.game import Bot
from envs.papersseum.actions import Handover, Route
from envs.papersseum.arena import PACKAGE_BOTS
from envs.papersseum.decision import View


def planner(view: View, rng: random.Random) -> Route:
    """The bot that draws one of the routes found by the search in engine/planning.py."""
    return rng.choice(view.position.good_routes[view.seat])


def idle(view: View, rng: random.Random) -> Route:
    return Route()


def _of_the_package(name: str) -> Bot:
    return lambda view, rng: Handover(name)


BOTS: dict[str, Bot] = {"planner": planner, **{name: _of_the_package(name) for name in PACKAGE_BOTS}, "idle": idle}
