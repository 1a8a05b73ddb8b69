"""The environment behind verifiers' own server, with the client that keeps tokens."""

import itertools
import json
import logging
import sys
from functools import partial
from pathlib import Path

import pytest
import verifiers.v1 as vf
from transformers import AutoTokenizer

import turnhall
from tests.library.support import QUIET, sampled_spans, scripted, short
from tests.support.fake_endpoint import MODEL
from tests.support.runs import records
from tests.trainers.conformance import Scenario
from tests.trainers.verifiers.driver import env_config, play, rows_of, train
from turnhall import SetupError
from turnhall.verifiers import _warn_once

HARNESS = Path(turnhall.__file__).parents[1] / "examples" / "harness.py"
OTHERS = {
    "examples.kuhn_poker:SPEC": {},
    "external": {"command": [sys.executable, str(HARNESS)], "max_reply_tokens": 16},
}


class Sampler:
    """A scripted engine that keeps what it drew. It fails first with each of `faults`."""

    def __init__(self, policy=None, faults=()):
        self.policy, self.faults, self.drawn, self.limits = policy or scripted(), iter(faults), [], set()

    def __call__(self, ids, params):
        if fault := next(self.faults, None):
            return fault
        self.limits.add(params["max_tokens"])
        sampled = self.policy.sample(ids, params["max_tokens"], seed=len(self.drawn))
        self.drawn.append((ids, sampled.ids))
        return sampled


def diplomacy(**env):
    return env_config("diplomacy", {"env": QUIET | env})


@pytest.fixture(autouse=True)
def _warn_afresh():
    _warn_once.cache_clear()


def warnings(caplog):
    return [each.message for each in caplog.records if "turnhall" in each.name and each.levelno == logging.WARNING]


@pytest.mark.parametrize("game", ["diplomacy", "hearts", "papersseum", "pokemon", *OTHERS])
async def test_a_game_gives_a_trace_a_seat_and_only_trained_seats_are_trainable(game):
    env = (OTHERS[game] if game in OTHERS else short(game)) | {"game_logs_dir": "logs"}
    env |= {"diplomacy": {"max_game_turns": 1}, "hearts": {"credit": "match"}}.get(game, {})
    sampler = Sampler()
    (episode,) = await play(env_config(game, {"env": env}, baseline_per_seat=True), sampler)
    assert episode.ok, episode.errors
    (record,) = records("logs")
    assert sorted((trace.agent.name, trace.agent.trainable, trace.num_turns) for trace in episode.traces) == sorted(
        (seat, seat in record.setup.policy_seats, sum(call.seat == seat for call in record.calls))
        for seat in {call.seat for call in record.calls}
    )
    trained = [trace for trace in episode.traces if trace.agent.trainable]
    assert {trace.agent.name: (trace.reward, trace.metrics["invalid_share"]) for trace in trained} == {
        seat: (record.outcomes[seat].score, record.outcomes[seat].invalid_share) for seat in record.setup.policy_seats
    }
    assert {trace.info["match_id"] for trace in trained} == {record.setup.match_id}
    spans = [span for trace in episode.traces for row in rows_of(trace) for span in sampled_spans(row)]
    assert sorted(spans) == sorted(sampler.drawn)


def test_a_renderer_that_extends_its_ids_keeps_several_decisions_in_a_row():
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tags = ("think", "tool_call", "tool_response")
    tokenizer.add_tokens([f"<{slash}{tag}>" for tag in tags for slash in ("", "/")])
    tokenizer.unk_token = None
    tokenizer.save_pretrained("chatml")
    scenario = Scenario(("FRANCE",))
    renderer = {"name": "qwen3", "thinking_retention": "all"}
    rows = train(scenario, renderer=renderer, renderer_model_name=str(Path("chatml").resolve()))
    scenario.check(rows)
    finished = [record for record in records("conformance_logs") if record.finished]
    ours = sum(len({call.row for call in record.calls}) for record in finished)
    assert len(rows) == ours < sum(len(record.calls) for record in finished)


async def test_a_task_s_number_is_its_start_in_any_arena():
    env = {"training_seats": "rotate", "game_logs_dir": "logs"}
    (episode,) = await play(diplomacy(**env), Sampler(), number=3)
    async with turnhall.Arena("diplomacy", {"env": QUIET | env}) as arena:
        task = json.loads(arena.task(3))
    assert records("logs")[0].setup.seed == task["seed"]
    assert [trace.agent.name for trace in episode.traces] == task["policy_seats"]


async def test_one_seat_s_failure_spoils_every_trace_and_the_log_names_the_cause(caplog):
    config = env_config("diplomacy", {"env": QUIET | {"training_seats": "FRANCE,ITALY"}}, baseline_per_seat=True)
    (episode,) = await play(config, Sampler(faults=[None, None, 400]))
    assert not episode.ok and [trace.ok for trace in episode.traces] == [False, False]
    (warning,) = warnings(caplog)
    assert "All 1 matches were void" in warning and "the engine is unwell" in warning


async def test_a_passing_fault_of_the_engine_is_tried_again():
    sampler = Sampler(faults=[503])
    (episode,) = await play(diplomacy(), sampler)
    assert episode.ok and episode.traces[0].num_turns == len(sampler.drawn)


async def test_a_limit_of_verifiers_that_ends_a_trace_makes_the_match_void():
    (episode,) = await play(env_config("diplomacy", {"env": QUIET}, player={"max_turns": 1}), Sampler())
    assert not episode.traces[0].ok and "max_turns" in episode.errors[0].message


async def test_ties_are_reported_while_the_run_goes_on(caplog, monkeypatch):
    monkeypatch.setattr(turnhall, "GradientWatch", partial(turnhall.GradientWatch, matches=2))
    await play(diplomacy(), Sampler(scripted(lambda prompt, rng: "Hm.")), size=4)
    assert [each.startswith("Every match tied") for each in warnings(caplog)] == [True, True]


@pytest.mark.parametrize(("ours", "theirs"), [({"max_reply_tokens": 20}, None), ({}, 20)])
async def test_the_reply_limit_may_be_set_on_either_side(ours, theirs):
    sampler = Sampler()
    await play(diplomacy(**ours), sampler, max_tokens=theirs)
    assert sampler.limits == {20}


async def test_limits_that_disagree_are_named_once(caplog):
    sampler = Sampler()
    episodes = await play(diplomacy(max_reply_tokens=20, group_size=8), sampler, size=2, max_tokens=30)
    assert not sampler.drawn and not any(episode.ok for episode in episodes)
    group, limit = warnings(caplog)
    assert "group_size has no effect" in group
    assert "max_reply_tokens is 20 in the config, but sampling.max_tokens is 30" in limit


@pytest.mark.parametrize(
    ("env", "block", "named"),
    [
        ({"training_seats": "all"}, {}, "baseline_per_seat"),
        ({"credit": "to_go"}, {}, "credit"),
        ({"horizon": 1}, {}, "start_positions"),
        ({"pool_sampling": "hardest"}, {}, "pool_sampling"),
        ({"workers": 2}, {}, "workers"),
        ({"thinking_mode": True}, {}, "renderer"),
        ({"max_game_trns": 1}, {}, "max_game_turns"),
        ({}, {"player": {"model": "another"}}, "opponent_models"),
        ({}, {"player": {"harness": {"id": "null"}}}, "harness"),
        ({}, {"taskset": {"id": "turnhall-verifiers", "system_prompt": "mine.txt"}}, "prompts_dir"),
    ],
)
def test_what_cannot_be_trained_rightly_is_refused_with_the_run_s_config(env, block, named):
    with pytest.raises(SetupError, match=named):
        env_config("diplomacy", {"env": env}, **block)


def test_a_game_must_be_named():
    with pytest.raises(SetupError, match=r"Set env\.game"):
        vf.load_environment(env_config("", None))


def test_tasks_never_end_and_differ_in_their_keys():
    taskset = vf.load_taskset(diplomacy().taskset)
    assert not taskset.bounded and len({task.key for task in itertools.islice(taskset, 100)}) == 100


def test_the_runtime_stays_local_when_the_player_s_block_is_edited():
    assert env_config("diplomacy", None, player={"sampling": {"temperature": 1}}).player.runtime.type == "subprocess"
