"""A game that raises, and a cohort that is lost, cost no more than they must."""

import secrets
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest

from envs import SetupError
from envs.cli.compare import compare_folders
from envs.core.failures import FAILURES_TO_STOP
from envs.core.seeds import sampling_seed
from envs.diplomacy.game import Diplomacy
from envs.diplomacy.spec import SPEC
from tests.run.test_evaluate import evaluated
from tests.run.test_serve import serving, take
from tests.support.runs import ONE_QUIET_YEAR, play, records
from tests.support.servers import RolloutServer
from turnhall import Arena


def breaks(monkeypatch, method, when):
    original, calls = getattr(Diplomacy, method), []

    def maybe(self, *arguments):
        calls.append(None)
        if when(len(calls)):
            raise KeyError("the engine broke")
        return original(self, *arguments)

    monkeypatch.setattr(Diplomacy, method, maybe)


@pytest.mark.parametrize("method", ["apply", "decisions", "frame", "standings"])
async def test_an_error_in_the_game_makes_that_match_void_and_is_logged(fake, monkeypatch, caplog, method):
    breaks(monkeypatch, method, lambda count: count == 3)
    assert len(await play(fake().entry())) == 1
    assert sorted(record.end.status for record in records()) == ["finished"] * 4 + ["void"]
    assert "Traceback" in caplog.text and "the engine broke" in caplog.text


async def test_many_in_a_row_stop_a_run_and_an_evaluation(fake, monkeypatch):
    breaks(monkeypatch, "apply", lambda count: True)
    with pytest.raises(SetupError, match=r"The game failed in the last 5.*the engine broke"):
        await play(fake().entry(), total_steps=100, max_num_workers=1, group_size=1)
    assert [record.void for record in records()] == [True] * 2 * FAILURES_TO_STOP
    assert not (await evaluated(policy="hold", eval_episodes=100))["complete"]


async def test_a_game_that_fails_at_once_on_some_seeds_stops_nothing(fake, monkeypatch):
    breaks(monkeypatch, "frame", lambda count: count <= 16)
    assert len(await play(fake().entry(), total_steps=24, group_size=1, max_num_workers=24)) == 24


async def test_a_partial_s_arguments_are_part_of_a_reward():
    for worth in (1, 100):
        async with Arena(
            "diplomacy", {"env": ONE_QUIET_YEAR | {"policy": "hold"}}, reward=partial(constant, worth)
        ) as arena:
            with pytest.raises(SetupError, match="was edited") if worth == 100 else nullcontext():
                await arena.evaluate(folder="eval")


def constant(worth, record, seat):
    return worth


async def test_a_lost_cohort_s_siblings_stop_and_process_plays_another(fake):
    policy, doomed = fake(), set()

    def fault(body):
        """The first match fails at its first decision, twice. Its siblings' first calls are never answered."""
        setups = [record.setup for record in records()] if len(body["prompt"]) > 3 else []
        lost = [setup for setup in setups if setup.cohort == 0]
        doomed.update(sampling_seed(*setup.seed_parts("FRANCE", "S1901M")) for setup in lost if setup.index == 0)
        return 400 if body["seed"] in doomed else "hang" if setups and setups == lost else None

    policy.fault = fault
    assert len(await play(policy.entry(), total_steps=2, max_num_workers=1)) == 2
    lost = [record.end.status for record in records() if record.setup.cohort == 0]
    assert lost == ["void", "void", "stopped", "stopped", "stopped"]


async def test_serves_with_one_config_on_two_machines_play_distinct_cohorts(fake, monkeypatch, tmp_path):
    monkeypatch.setattr("envs.run.train.serve.secrets", secrets)
    seeds = []
    for machine in ("one", "two"):
        (tmp_path / machine).mkdir()
        monkeypatch.chdir(tmp_path / machine)
        server = RolloutServer().start()
        try:
            server.register_trainer(batch_size=4)
            async with serving(fake(), server):
                await take(server, 3)
        finally:
            server.stop()
        seeds.append({record.setup.seed for record in records()})
    assert len(seeds[0]) >= 3 and not seeds[0] & seeds[1]


async def test_an_evaluation_is_neither_extended_nor_compared_once_its_reward_is_edited(monkeypatch):
    async def with_reward(source, folder="eval", **settings):
        Path("my_reward.py").write_text(f"{source}\n\ndef reward(record, seat):\n    return WORTH\n")
        monkeypatch.delitem(sys.modules, "my_reward", raising=False)
        return await evaluated(folder=folder, policy="hold", scoring="my_reward:reward", **settings)

    monkeypatch.syspath_prepend(Path.cwd())
    await with_reward("WORTH = 1", eval_episodes=2)
    assert (await with_reward("WORTH=1  # A comment changes nothing."))["results"]["all"]["num_completed"] == 4
    with pytest.raises(SetupError, match="the code of the reward my_reward:reward was edited"):
        await with_reward("WORTH = 100", eval_episodes=6)
    await with_reward("WORTH = 100", "other")
    with pytest.raises(SetupError, match="was edited"):
        compare_folders(SPEC, [Path("eval"), Path("other")])


async def test_length_penalty_is_one_of_an_evaluation_s_rules():
    await evaluated(policy="hold")
    with pytest.raises(SetupError, match=r"length_penalty is 0(\.0)? in one and 0\.5"):
        await evaluated(policy="hold", length_penalty=0.5)
