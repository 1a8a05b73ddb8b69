"""Each model's own prompts."""

import json
from pathlib import Path

import pytest

from envs import SetupError
from envs.core.prompts import Prompts
from envs.diplomacy.spec import SPEC
from tests.run.test_evaluate import evaluated
from tests.support.runs import play


def mine(text):
    Path(text).mkdir()
    Path(text, "system.jinja").write_text(text)
    return text


async def test_a_model_has_the_prompts_of_env_unless_its_entry_names_its_own(fake):
    policy, usual, strong, odd = fake(), fake("openai"), fake("openai"), fake("openai")
    models = {
        "usual": usual.entry(),
        "strong": strong.entry(prompt_style="Full"),
        "odd": odd.entry(prompts_dir=mine("Odd")),
    }
    settings = {"models": models, "opponent_models": [*models], "prompts_dir": mine("Usual"), "eval_episodes": 1}
    await evaluated(policy.entry(prompts_dir=mine("Pupil")), **settings)
    marks = ("Pupil", "Usual", "THE MAP", "Odd")
    for endpoint, mark in zip((policy, usual, strong, odd), marks, strict=True):
        assert {each for sample in endpoint.decisions for each in marks if each in sample.prompt} == {mark}
    identity = json.loads(Path("eval/evaluation.json").read_text())
    assert len({player["prompts"] for player in (identity["policy"], *next(iter(identity["opponents"].values())))}) == 4


async def test_the_game_must_fit_each_model_in_its_own_style(fake):
    await play(
        fake().entry(), max_token_length=1500, models={"big": fake().entry(prompt_style="full")}, opponent_models="big"
    )
    with pytest.raises(SetupError, match="does not fit policy"):
        await play(fake().entry(prompt_style="full"), max_token_length=1500)


def test_a_style_s_hash_covers_only_its_own_templates():
    Path("game/full").mkdir(parents=True)
    Path("game/decision.jinja").write_text("Short")
    hashes = []
    for text in ("Long", "Longer"):
        Path("game/full/decision.jinja").write_text(text)
        hashes.append([Prompts(Path("game"), style=style).hash for style in ("compact", "full")])
    assert hashes[0][0] == hashes[1][0] and hashes[0][1] != hashes[1][1]
    with pytest.raises(SetupError, match="this game has no legacy prompts"):
        Prompts(Path("game"), style="legacy")


def test_the_legacy_prompts_are_those_that_were_released():
    stored = Path(__file__).parents[1] / "stored/v1/evaluation-of-an-unnamed-model/evaluation.json"
    assert Prompts(SPEC.prompts_dir, style="legacy").hash == json.loads(stored.read_text())["policy"]["prompts"]
