"""`check_game`, and the example of a game from outside our packages."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from envs import SetupError, check_game
from envs.run.train.serve import serve
from examples import kuhn_poker
from tests.support import broken_games
from tests.support.runs import load, play, running, trained_spans, until
from tests.support.servers import program

EXAMPLE = Path(kuhn_poker.__file__)


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("diplomacy", {"max_game_turns": 3, "negotiation_rounds": 1}),
        ("hearts", {}),
        ("papersseum", {"match_seconds": 12}),
        ("pokemon", {"max_game_turns": 12}),
    ],
)
def test_our_games_pass(game, settings):
    if game == "pokemon":
        program("node")
    assert check_game(importlib.import_module(f"envs.{game}.spec").SPEC, settings, matches=2) is None


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("GLOBAL_DICE", "One seed must give one match"),
        ("ORDER_OF_A_SET", "One seed must give one match"),
        ("REMEMBERING", "must replay from the moves in its record"),
        ("SHARING_FORKS", "share nothing"),
        ("ONE_NAME", "a `turn` of its own"),
        ("MISSPELLING", "survive being written and read"),
        ("LOSSY", "survive being written and read"),
        ("ENDLESS", "must play to its end"),
        ("GULLIBLE", "garbage reply must get the default"),
        ("BRITTLE", "garbage reply must get the default.*IndexError"),
        ("WORDY", "shortest prompt"),
    ],
)
def test_a_broken_game_is_told_its_rule(name, rule):
    with pytest.raises(AssertionError, match=rule):
        check_game(getattr(broken_games, name))


def test_a_sound_game_passes_unless_it_cannot_fit():
    check_game(broken_games.FORKING)
    with pytest.raises(AssertionError, match="must fit max_token_length"):
        check_game(kuhn_poker.SPEC, {"max_token_length": 520})


async def test_the_example_is_short_and_trains(fake, rollout):
    assert len(EXAMPLE.read_text().splitlines()) < 100
    policy = fake(reply=lambda prompt, rng: rng.choice(["I bet.", "Pass", "Hmm"]))
    settings = {"spec": kuhn_poker.SPEC, "opponent_models": "bold"}
    written = await play(policy.entry(), total_steps=4, **settings)
    assert sum(len(trained_spans(group)) for group in written) == len(policy.samples) - 1
    rollout.register_trainer(batch_size=8)
    async with running(serve(load(policy.entry(), rollout_server_url=rollout.url, total_steps=9, **settings))):
        assert all(map(trained_spans, await until(rollout.batch)))
    with pytest.raises(SetupError, match="kuhn cannot fork"):
        load(policy.entry(), horizon=1, **settings)


def test_the_example_as_a_command():
    def run(*arguments):
        return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True, check=True).stdout

    run("evaluate", "--env.policy", "bold", "--env.opponent_models", "random", "--env.use_wandb", "false")
    assert json.loads(Path("evals/kuhn/metrics.json").read_text())["results"]["seat:first"]["num_completed"] == 5
    assert "index.html" in run("replay", "evals/kuhn", "--out", "pages")


@pytest.mark.parametrize(("spec", "status"), [("SPEC", 0), ("own := replace(SPEC)", 1)])
def test_a_script_with_no_guard_passes_or_is_told_to_have_one(spec, status):
    imports = "from dataclasses import replace; from envs import check_game; from kuhn_poker import SPEC"
    Path("kuhn_poker.py").write_text(EXAMPLE.read_text())
    Path("check.py").write_text(f"{imports}\ncheck_game({spec})")
    run = subprocess.run([sys.executable, "check.py"], capture_output=True, text=True, timeout=900)
    assert run.returncode == status and ("Put it under" in run.stderr) == bool(status)
