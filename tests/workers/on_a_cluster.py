"""Runs that join a Ray by its address, whose workers are on another host with none of our files."""

import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support.runs import COMMAND, groups, records, trained_spans, until, wandb_run, write_config
from tests.support.servers import fetch
from tests.workers.cluster import ADDRESS, NEAR, two_hosts
from tests.workers.support import matches, only_in_the_sandbox, started

pytestmark = only_in_the_sandbox
KEY = "sk-only-on-the-near-host"
OWN_GAME = """
from dataclasses import replace
from envs import EnvConfig, main
from kuhn_poker import SPEC

class Settings(EnvConfig):
    stake: int = 1

main(replace(SPEC, config=Settings))
"""


@pytest.fixture(scope="module", autouse=True)
def _cluster(tmp_path_factory):
    with two_hosts(hidden=tmp_path_factory.getbasetemp()):
        yield


def on_the_cluster(*words, workers=2, **variables):
    return started([*words, "--env.workers", workers, "--env.ray_address", ADDRESS], **variables)


def both_ways(*words, folder_flag):
    with started([*words, folder_flag, "alone"]) as alone, on_the_cluster(*words, folder_flag, "spread") as spread:
        alone.finish()
        return spread.finish()


def test_forked_bot_games_are_those_of_one_process_with_the_user_s_prompts_and_reward():
    Path("prompts").mkdir()
    Path("prompts/system.jinja").write_text("My own words.")
    Path("mine.py").write_text(
        "def reward(record, seat):\n    return len(record.steps[-1].frame['state']['units'][seat])"
    )
    settings = {"policy": "dumbbot", "opponent_models": ["random"], "max_game_turns": 4, "horizon": 1, "group_size": 2}
    write_config([], **settings, total_steps=40, prompts_dir="prompts", scoring="mine:reward", imitation_noise=0.3)
    both_ways(*COMMAND, "process", "--config", "config.yaml", folder_flag="--env.game_logs_dir")
    assert matches("spread") == matches("alone") and len(matches("spread")) == 80
    assert sum(record.setup.start is not None for record in records("spread")) == 48
    first, second = ([example["messages"] for example in groups(path)] for path in Path("data").iterdir())
    assert first == second and first[0][0]["content"] == "My own words."


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("diplomacy", ["--env.policy", "search2", "--env.max_game_turns", 2, "--env.move_quality", "true"]),
        ("hearts", ["--env.policy", "duck", "--env.opponent_models", "search"]),
        ("pokemon", ["--env.policy", "heuristic"]),
        ("papersseum", ["--env.policy", "planner", "--env.match_seconds", 10]),
        ("own", ["--env.policy", "bold", "--env.stake", 2]),
    ],
)
def test_every_game_evaluates_as_in_one_process(game, settings):
    shutil.copy(Path(__file__).parents[2] / "examples/kuhn_poker.py", ".")
    Path("own.py").write_text(OWN_GAME)
    program = ["own.py"] if game == "own" else ["-m", f"envs.{game}"]
    words = [sys.executable, *program, "evaluate", *settings, "--env.eval_episodes", 4, "--env.use_wandb", "false"]
    both_ways(*words, folder_flag="--env.data_dir_to_save_evals")
    assert matches("spread/records") == matches("alone/records") and len(matches("spread/records")) >= 4
    assert Path("spread/samples.jsonl").read_text() == Path("alone/samples.jsonl").read_text()


async def test_serve_shares_the_slots_follows_edits_and_outlives_a_worker(fake, rollout):
    policy, rival = fake(host=NEAR, key=KEY), fake("openai", host=NEAR, key=KEY)
    policy.delay = lambda: 0.05
    Path("key").write_text(KEY)
    entry = policy.entry(num_max_requests_at_once=5, api_key_env="POLICY_KEY", adapter="newest")
    settings = {"rollout_server_url": rollout.url, "total_steps": 10**6, "max_game_turns": 2, "use_wandb": True}
    settings |= {"models": {"rival": rival.entry(api_key_file="key")}, "max_num_workers": 8}
    settings["ensure_scores_are_not_same"] = False
    write_config(entry, **settings)
    rollout.register_trainer(batch_size=16)
    received = []

    def trained_until(condition):
        return until(lambda: run.alive() and (received.extend(rollout.drain()) or condition()))

    with on_the_cluster(*COMMAND, "serve", "--config", "config.yaml", POLICY_KEY=KEY) as run:
        await trained_until(lambda: len(received) >= 12)
        assert 3 < policy.most_in_flight <= 5 + 1  # One more for the probe of its weights.
        await trained_until(lambda: policy.in_flight >= 5)
        begun = {path.name.rpartition("-m")[0] for path in Path("game_logs").glob("*.jsonl")}
        run.kill_worker(2)
        policy.adapters = ["step_7"]
        write_config(entry, **settings, opponent_models=["rival", "hold"])
        await trained_until(lambda: run.output.count("Worker 2 is process") == 2 and rival.decisions)
        await trained_until(lambda: "worker 2 heard" in run.output.rpartition("Worker 2 is process")[2])
        await trained_until(lambda: begun <= {group["group_overrides"]["cohort_id"] for group in received})
        await trained_until(lambda: any(g["group_overrides"]["weight_versions"][0] == ["step_7"] for g in received))
        registered = fetch(f"{rollout.url}/status-env", {"env_id": 0}, method="GET")
        run.process.terminate()
        output = run.finish()
    received += rollout.drain()

    names = Counter((group["group_overrides"]["cohort_id"], group["group_overrides"]["row"]) for group in received)
    assert max(names.values()) == 1 and all(map(trained_spans, received))
    assert {group["env_id"] for group in received} == {0} and registered["env_weight"] == 1
    played = records()
    assert {record.end.status for record in played} <= {"finished", "stopped"}
    finished = {record.setup.match_id for record in played if record.finished}
    assert all(finished.issuperset(group["group_overrides"]["match_ids"]) for group in received)
    totals = wandb_run()[2][-1]
    assert totals["run/workers_lost"] == 1 and totals["run/cohorts_replayed"] > 0 and "Worker 2 is lost" in output
    assert totals["run/calls"] >= sum(len(record.calls) for record in played if record.setup.lineup == "hold")
    saved = [path for folder in (Path(), Path.home()) for path in folder.rglob("*") if path.is_file()]
    assert [path.name for path in saved if KEY.encode() in path.read_bytes()] == ["key"]


async def test_evaluate_goes_on_from_a_killed_worker_s_records_and_stops_at_the_cap(fake):
    policy = fake("openai", host=NEAR, model="hosted")
    policy.delay = lambda: 0.1
    write_config(policy.entry(output_price_per_million=1000), max_game_turns=6, eval_episodes=4)
    words = [*COMMAND, "evaluate", "--config", "config.yaml"]
    with on_the_cluster(*words, "--env.max_cost", 0.5) as run:
        assert "INCOMPLETE" in run.finish()
    costs = [call.cost for record in records("evals/diplomacy/records") for call in record.calls]
    assert 0.5 <= sum(costs) <= 0.5 + 4 * max(costs)

    policy.delay = lambda: 0.3
    with on_the_cluster(*words) as run:
        await until(lambda: run.alive() and len(policy.decisions) >= len(costs) + 16)
        run.kill_worker(1)
        assert "Worker 1 is lost" in run.finish()
    played = records("evals/diplomacy/records")
    assert len(played) == 4 and all(record.finished for record in played)
    # Only the calls since the last heartbeat are paid for again: a few for each of that worker's two matches.
    assert 0 <= len(policy.decisions) - sum(len(record.calls) for record in played) <= 8
    assert json.loads(Path("evals/diplomacy/metrics.json").read_text())["results"]["all"]["num_completed"] == 4


def test_what_a_worker_cannot_do_is_said_at_the_start(fake):
    write_config(fake("openai", model="hosted").entry())
    words = [*COMMAND, "evaluate", "--config", "config.yaml"]
    with on_the_cluster(*words, workers=1) as run:
        assert "cannot play: Every replica of policy is down" in run.finish(2)
    with on_the_cluster(*words, workers=3) as run:
        assert "has 2 CPU(s)" in run.finish(2)
    with started([*words, "--env.workers", 1, "--env.ray_address", "127.0.0.1:6"]) as run:
        assert "nothing answers at 127.0.0.1:6" in run.finish(2)
