"""The kind of bot that searches, which the core treats apart from the quick ones."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from envs.core.game import Bot


@dataclass(frozen=True)
class SearchBot:
    """A bot that computes for milliseconds in compiled code, and so needs the `search` extra.

    It always plays in a thread, and only where a config names it. A user's model or player may take its name.
    """

    play: Bot
    # Compiles it, or raises SetupError where the extra is missing.
    prepare: Callable[[], None]

    def __call__(self, view: object, rng: random.Random) -> Any:
        return self.play(view, rng)


def quick_bots(bots: Mapping[str, Bot]) -> dict[str, Bot]:
    """Those that every install has."""
    return {name: bot for name, bot in bots.items() if not isinstance(bot, SearchBot)}
