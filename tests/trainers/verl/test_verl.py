import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from verl.experimental.agent_loop.agent_loop import DictConfigWrap

from proxy.tokens.loading import load_tokenizer
from tests.library.support import QUIET, sampled_spans, scripted
from tests.support.fake_endpoint import MODEL
from tests.support.runs import records
from tests.trainers.verl.driver import WEIGHTS_STEP, settings, step, write_tasks
from turnhall import GaveUp, SetupError
from turnhall.verl import GameLoop

ROLLOUT = "actor_rollout_ref.rollout"


class Server:
    """A scripted model, which aborts its first `aborts` replies."""

    def __init__(self, aborts=0, policy=None):
        self.aborts, self.policy, self.params = aborts, policy or scripted(), []

    def __call__(self, ids, params):
        self.params.append(params)
        sampled = self.policy.sample(ids, params["max_tokens"], len(self.params))
        return replace(sampled, finish="abort") if len(self.params) <= self.aborts else sampled


def quiet(count=1, **env):
    write_tasks("diplomacy", {"env": QUIET | env}, count)


async def judge(record, seat):
    if record.setup.index == 0:
        raise ValueError("no verdict")
    return record.setup.index


def test_only_the_trained_seat_s_replies_are_rows_and_the_weights_step_is_told():
    write_tasks("hearts", {"env": {"opponent_models": ["duck", "policy"]}})
    done = step(server := Server(), {f"{ROLLOUT}.temperature": 0.7, f"{ROLLOUT}.calculate_log_probs": False})
    spans = [span for row in done.rows if any(row.mask) for span in sampled_spans(row)]
    calls = [call for record in records("run/game_logs") for call in record.policy_calls]
    assert len(spans) == len(calls) < len(server.params)
    assert {name for call in calls for name in call.weight_versions} == {str(WEIGHTS_STEP)}
    assert done.metrics["training/off_policy/trajectory_staleness_worst/max"] == 0
    wanted = {"temperature": 0.7, "max_tokens": 128, "stop_token_ids": [2], "logprobs": True}
    assert all(wanted.items() <= params.items() for params in server.params)


def test_a_reply_at_the_limit_is_recorded_as_cut_off():
    quiet()
    step(Server(), {"data.max_response_length": 4})
    assert {call.finish for record in records("run/game_logs") for call in record.calls} == {"length"}


def test_a_lone_survivor_is_dropped_and_other_groups_are_trained():
    quiet(2)
    done = step(Server(aborts=1), {"data.train_batch_size": 2})
    assert sum(record.finished for record in records("run/game_logs")) == 3
    assert sum(any(row.mask) for row in done.rows) == 2
    assert "1 of 2 matches were void" in str(done.errors[0])


def test_a_group_of_void_matches_says_why():
    quiet()
    with pytest.raises(GaveUp, match=r"All 2 matches were void.*aborted the reply"):
        step(Server(aborts=2))


def test_a_failed_reward_drops_its_group(monkeypatch):
    monkeypatch.setattr("envs.core.reward.ATTEMPTS", 1)
    quiet(scoring=f"{__name__}:judge")
    with pytest.raises(GaveUp, match=r"1 of 3 matches were void.*no verdict"):
        step(Server(), {f"{ROLLOUT}.n": 3})


def test_a_run_of_tied_groups_names_the_fix_once(caplog):
    quiet(8)
    step(Server(policy=scripted(lambda *_: "Hm.")), {"data.train_batch_size": 8})
    (said,) = [record.message for record in caplog.records if record.name == "turnhall.verl"]
    assert "invalid share is 100%" in said


def test_validation_plays_single_matches_and_logs_our_metrics():
    quiet(2, transcript="fresh")
    metrics = step(Server(), validate=True)
    scores = [record.outcomes[record.setup.policy_seats[0]].score for record in records("run/game_logs")]
    assert len(scores) == 2
    assert metrics["val-core/diplomacy/reward/mean@1"] == pytest.approx(sum(scores) / 2, abs=1e-6)
    assert metrics["val-aux/diplomacy/avg_rows/mean@1"] >= 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("trainer.use_v1", False),
        *(("algorithm.adv_estimator", name) for name in ("gae", "rloo", "grpo_vectorized")),
        ("algorithm.use_kl_in_reward", True),
        ("algorithm.rollout_correction.rollout_rs", "token_k1"),
        ("actor_rollout_ref.actor.loss_agg_mode", "seq-mean-token-mean"),
        ("actor_rollout_ref.actor.policy_loss.loss_mode", "sapo"),
        ("reward.reward_model.enable", True),
        (f"{ROLLOUT}.top_p", 0.9),
        (f"{ROLLOUT}.n", 1),
    ],
)
async def test_a_setting_that_would_train_wrongly_is_refused(name, value):
    config = settings({name: value})
    loop = GameLoop(DictConfigWrap(config), None, load_tokenizer(MODEL), None, None, DictConfigWrap(config.data))
    with pytest.raises(SetupError, match=name):
        await loop.run({})


@pytest.mark.parametrize(
    ("env", "why"),
    [
        ({"group_size": 3}, r"rollout\.n is 2"),
        ({"max_reply_tokens": 99}, "max_response_length is 128"),
        ({"max_token_length": 4096}, "max_model_len - 1 is 4095"),
    ],
)
def test_a_limit_that_disagrees_is_refused(env, why):
    quiet(**env)
    with pytest.raises(SetupError, match=why):
        step(None, {f"{ROLLOUT}.max_model_len": 4096})


def test_a_task_of_several_seats_is_refused_though_the_config_has_changed():
    quiet(training_seats=["FRANCE", "ITALY"])
    Path("config.yaml").write_text(json.dumps({"env": QUIET}))
    with pytest.raises(SetupError, match="training_seats"):
        step(Server())


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_command_writes_tasks_and_refuses_several_seats(monkeypatch):
    monkeypatch.setattr("verl.experimental.agent_loop.agent_loop._agent_loop_registry", {})
    monkeypatch.setattr(sys, "argv", ["", "diplomacy", "tasks.jsonl", "--config", "config.yaml", "--count", "3"])
    Path("config.yaml").write_text("env: {training_seats: rotate}")
    runpy.run_module("turnhall.verl", run_name="__main__")
    assert len(Path("tasks.jsonl").read_text().splitlines()) == 3
    Path("config.yaml").write_text("env: {training_seats: all}")
    with pytest.raises(SystemExit, match="training_seats"):
        runpy.run_module("turnhall.verl", run_name="__main__")


def test_another_version_names_the_extra():
    Path("verl-0.8.0.dist-info").mkdir()
    Path("verl-0.8.0.dist-info/METADATA").write_text("Name: verl\nVersion: 0.8.0\n")
    done = subprocess.run([sys.executable, "-c", "import turnhall.verl"], capture_output=True, text=True, timeout=60)
    assert "verl 0.8.0 is installed" in done.stderr and "'.[verl]'" in done.stderr
