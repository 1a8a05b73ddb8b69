"""Deals among bots, and a fake model's way of playing."""

import random
import re

from envs.core.prompts import Prompts
from envs.hearts.cards import CARDS_BY_NAME
from envs.hearts.config import HeartsConfig
from envs.hearts.game import Hearts
from envs.hearts.spec import SPEC

CONFIG = HeartsConfig()
PROMPTS = Prompts(SPEC.prompts_dir)
FULL = Prompts(SPEC.prompts_dir, style="full")


def cards(text):
    return tuple(CARDS_BY_NAME[name] for name in text.split())


def new_game(seed=0, start=None, config=CONFIG, prompts=PROMPTS):
    return Hearts(config, prompts, seed, start)


async def decisions_of(game, seed=0):
    """Each decision of a deal that is played at random."""
    rng = random.Random(seed)
    while decisions := game.decisions():
        ((seat, decision),) = decisions.items()
        yield decision
        await game.apply({seat: rng.choice(decision.view.legal)})


def legal_in(prompt):
    return (re.findall(r"Legal cards: ([0-9A-Z ]+)", prompt) or ["2C"])[-1].split()


def play_a_legal_card(prompt, rng):
    return f"<card>{rng.choice(legal_in(prompt))}</card>"
