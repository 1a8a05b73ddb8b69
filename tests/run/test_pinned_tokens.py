"""Tuning must leave every token as it was. Only a change of prompts, seeds or scores may change these digests.

They use the prompts of the first release, and so also show that its templates' variables still work.
"""

import hashlib
import json

import pytest

from tests.support.runs import play

FIELDS = ("tokens", "masks", "inference_logprobs", "scores", "advantages", "overrides", "messages")
RUNS = {
    "self-play": (
        {"training_power": "all", "opponent_models": None, "max_game_turns": 4, "group_size": 2},
        "97ebd375387b9d35",
    ),
    "press": (
        {"opponent_models": ["policy", "dumbbot"], "negotiation_rounds": 1, "max_game_turns": 2},
        "2dedb19cbd9601b7",
    ),
    "to go": (
        {"opponent_models": ["dumbbot"], "max_game_turns": 8, "credit": "to_go", "total_steps": 2},
        "6e8c9da32f417eb9",
    ),
}


@pytest.mark.parametrize("name", RUNS)
async def test_groups_are_as_pinned(name, fake):
    settings, expected = RUNS[name]
    groups = await play(fake(keep=False).entry(), include_messages=True, prompt_style="legacy", **settings)
    lines = sorted(json.dumps([group[field] for field in FIELDS]) for group in groups)
    assert hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16] == expected


async def test_with_press_only_the_scores_differ_from_the_first_release(fake):
    groups = await play(fake(keep=False).entry(), include_messages=True, prompt_style="legacy", **RUNS["press"][0])
    lines = sorted(json.dumps([group[f] for f in FIELDS if f not in ("scores", "advantages")]) for group in groups)
    assert hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16] == "c5b434ba248e5519"
