"""Hearts, as it is handed to the commands."""

from contextlib import nullcontext

from envs.core.shipped import PROMPTS
from envs.core.spec import GameSpec
from envs.hearts.bots import BOTS
from envs.hearts.cards import SEATS
from envs.hearts.config import HeartsConfig
from envs.hearts.decision import largest_decisions
from envs.hearts.drawing import DRAWING
from envs.hearts.engine import load_rules
from envs.hearts.game import Hearts
from envs.hearts.remote import REMOTE, caveat

SPEC = GameSpec(
    name="hearts",
    summary="Hearts for four, one deal a match, for training and evaluating language models.",
    seats=SEATS,
    config=HeartsConfig,
    prompts_dir=PROMPTS / "hearts",
    bots=BOTS,
    open=lambda config, prompts, seed, start: nullcontext(Hearts(config, prompts, seed, start)),
    largest_decisions=largest_decisions,
    mirrored=True,
    forks=True,
    prepare=load_rules,
    commands={"remote": REMOTE},
    drawing=DRAWING,
    caveat=caveat,
)
