"""Scripted players. Each gives one legal order for every order that its power owes."""

import random
from collections.abc import Callable
from functools import partial

from envs.diplomacy.bots import searching
from envs.diplomacy.bots.dumbbot import dumbbot
from envs.diplomacy.bots.simple import hold, random_legal
from envs.diplomacy.rules.orders import Order
from envs.diplomacy.rules.position import Position

Bot = Callable[[Position, str, random.Random], list[Order]]

BOTS: dict[str, Bot] = {"random": random_legal, "hold": hold, "dumbbot": dumbbot}
BOTS |= {tier: partial(searching.without_a_past, tier) for tier in searching.TIERS}
