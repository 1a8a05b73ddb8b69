"""Diplomacy, as it is handed to the commands."""

import random
from contextlib import nullcontext

from envs.core.game import Bot
from envs.core.search_bot import SearchBot
from envs.core.shipped import PROMPTS
from envs.core.spec import Expert, GameSpec
from envs.diplomacy.bots import BOTS, searching
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.controls import CONTROLS
from envs.diplomacy.decision import Orders
from envs.diplomacy.drawing import DRAWING
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.largest import largest_decisions
from envs.diplomacy.press import Press
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.saved_game import to_saved_game
from envs.diplomacy.saved_records import import_saved_games
from envs.diplomacy.saved_starts import read_saved_game
from envs.diplomacy.scoring import SCORINGS
from envs.diplomacy.view import View


def _seated(name: str) -> Bot:
    """The bot of that name as a `Bot`, which takes a view. Only the search bots send press."""

    def plain(view: View, rng: random.Random) -> Orders | Press:
        return Press(()) if view.press_round else Orders(tuple(BOTS[name](view.position, view.power, rng)))

    def search(view: View, rng: random.Random) -> Orders | Press:
        if view.press_round:
            return searching.press_for(name, view, rng)
        return Orders(searching.orders_for(name, view, rng))

    return SearchBot(search, searching.prepare) if name in searching.TIERS else plain


def _worth(view: View, action: Orders | Press, seed: int) -> float | None:
    return searching.worth_of(view, action.orders, seed) if isinstance(action, Orders) else None


def _prepare(config: DiplomacyConfig) -> None:
    if config.credit == "value" or config.move_quality or config.prices_promises:
        searching.prepare()


SPEC = GameSpec(
    name="diplomacy",
    summary="Diplomacy on the standard map, for training and evaluating language models.",
    seats=POWERS,
    seat_noun="power",
    config=DiplomacyConfig,
    prompts_dir=PROMPTS / "diplomacy",
    bots={name: _seated(name) for name in ("dumbbot", *searching.TIERS, "hold", "random")},
    scorings=SCORINGS,
    open=lambda config, prompts, seed, start: nullcontext(Diplomacy(config, prompts, start, seed)),
    largest_decisions=largest_decisions,
    forks=True,
    value=Diplomacy.value,
    expert=Expert("search3", _seated("search3"), _worth),
    prepare=_prepare,
    read_saved=read_saved_game,
    import_saved=import_saved_games,
    export=to_saved_game,
    drawing=DRAWING,
    controls=CONTROLS,
)
