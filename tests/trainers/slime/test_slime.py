import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest

from tests.library.support import QUIET, sampled_spans, scripted
from tests.support.runs import records
from tests.trainers.slime.driver import meta_info, roll_out, slime, trained, write_tasks
from tests.trainers.slime.stand_in import GenerateState, Sample
from turnhall import SetupError


class Server:
    """A scripted model. `faults` change the first answers, one each."""

    def __init__(self, *faults, policy=None):
        self.faults, self.policy, self.params = iter(faults), policy or scripted(), []

    def __call__(self, body):
        self.params.append(params := body["sampling_params"])
        sampled = self.policy.sample(body["input_ids"], params["max_new_tokens"], len(self.params))
        return meta_info(body, sampled) | next(self.faults, {})


ABORT = {"finish_reason": {"type": "abort"}}


def quiet(count=1, **env):
    return write_tasks("diplomacy", {"env": QUIET | env}, count)


def rows_of(group, index, count=1, *, reward_failed=False, **scores):
    match = {"scores": scores, "void": None if scores else "it broke", "reward_failed": reward_failed, "metrics": {}}
    return [
        Sample("", {"seat": seat, "match": match}, group, index, reward=score, remove_sample=not seat)
        for seat, score in (scores or {None: 0.0}).items()
        for _ in range(count)
    ]


def hook(samples, by_spread=True):
    return slime.advantages(Namespace(grpo_std_normalization=by_spread), samples)


def test_the_hook_counts_a_match_once_and_keeps_groups_and_seats_apart():
    samples = [*rows_of(0, 0, 3, a=1), *rows_of(0, 1, a=0), *rows_of(0, 2)]
    samples += [*rows_of(1, 3, a=10, b=5), *rows_of(1, 4, a=12, b=-5)]
    assert hook(samples) == ([1, 1, 1, 0, 0, 10, 5, 12, -5], [1, 1, 1, -1, 0, -1, 1, 1, -1])
    assert hook(samples, by_spread=False)[1] == [0.5, 0.5, 0.5, -0.5, 0, -1, 5, 1, -5]


def test_a_lone_survivor_has_no_advantage():
    assert hook([*rows_of(0, 0, 2, a=3), *rows_of(0, 1)])[1] == [0, 0, 0]


def test_a_failed_reward_drops_its_group_only():
    samples = [*rows_of(0, 0, a=1), *rows_of(0, 1, a=2), *rows_of(0, 2, reward_failed=True)]
    samples += [*rows_of(1, 3, a=1), *rows_of(1, 4, a=2)]
    assert hook(samples)[1] == [0, 0, 0, -1, 1]
    assert [sample.remove_sample for sample in samples] == [True, True, True, False, False]


def test_the_hook_refuses_samples_of_another_generate_function():
    with pytest.raises(SetupError, match="--custom-generate-function-path"):
        hook([Sample("", {}, 0, 0, reward=1.0)])


def test_one_batch_mixes_games_and_trains_only_the_policy_s_seats():
    hearts = write_tasks("hearts", {"env": {"opponent_models": ["duck", "policy"]}})
    hearts[0]["metadata"]["config"] = str(Path("config.yaml").rename("hearts.yaml"))
    samples, _ = roll_out(hearts + quiet(), server := Server(), {"temperature": 0.7}, save="run")
    played = records("run/game_logs")
    assert sorted(record.setup.game for record in played) == ["diplomacy", "diplomacy", "hearts", "hearts"]
    spans = [span for sample in samples for span in sampled_spans(trained(sample, 0))]
    assert len(spans) == sum(len(record.policy_calls) for record in played) < len(server.params)
    assert all(params == {"temperature": 0.7, "max_new_tokens": 128, "stop_token_ids": [2]} for params in server.params)
    assert all(sample.weight_versions == ["7"] for sample in samples)


def test_each_decision_has_a_seed_of_its_own_and_a_cut_reply_is_marked():
    samples, _ = roll_out(quiet(), server := Server(), {"sampling_seed": 1}, rollout_max_response_len=4)
    assert len({params["sampling_seed"] for params in server.params}) == len(server.params) > 2
    assert {sample.status for sample in samples} == {Sample.Status.TRUNCATED}


def test_an_aborted_reply_is_drawn_again():
    samples, _ = roll_out(quiet(), Server(ABORT, ABORT))
    assert {sample.status for sample in samples} == {Sample.Status.COMPLETED}


def test_matches_stop_once_the_batch_is_full(monkeypatch):
    monkeypatch.setattr(GenerateState, "aborted", True)
    samples, _ = roll_out(quiet(), server := Server())
    assert not server.params and all(sample.remove_sample for sample in samples)


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        (ABORT, "aborted"),
        ({"prompt_tokens": 3}, "cut the prompt"),
        ({"output_token_logprobs": [[None, 2]]}, "NoneType"),
    ],
)
def test_a_batch_of_void_matches_trains_nothing_and_says_why(fault, why, caplog):
    samples, (_, advantages) = roll_out(quiet(), Server(*[fault] * 6))
    assert advantages == [0, 0] and not any(any(sample.loss_mask) for sample in samples)
    (said,) = [record.message for record in caplog.records if record.name == "turnhall.slime"]
    assert "2 of 2 matches were void" in said and why in said


def test_a_tied_batch_names_the_fix(caplog):
    roll_out(quiet(), Server(policy=scripted(lambda *_: "Hm.")))
    assert "invalid share is 100%" in caplog.text


def test_an_evaluation_has_one_sample_a_match():
    lines = quiet(training_seats=["FRANCE", "ITALY"], transcript="fresh", game_logs_dir="logs")
    samples, _ = roll_out(lines, Server(), evaluation=True)
    means = [(record.outcomes["FRANCE"].score + record.outcomes["ITALY"].score) / 2 for record in records("logs")]
    assert [sample.reward for sample in samples] == pytest.approx(means)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("custom_reward_post_process_path", None),
        ("custom_reward_post_process_path", "mine.hook"),
        ("custom_convert_samples_to_train_data_path", "mine.convert"),
        ("advantage_estimator", "ppo"),
        ("normalize_advantages", True),
        ("use_dynamic_batch_size", False),
        ("partial_rollout", True),
        ("rollout_top_p", 0.9),
        ("n_samples_per_prompt", 1),
    ],
)
def test_a_flag_that_would_train_wrongly_is_refused_before_any_play(flag, value):
    with pytest.raises(SetupError, match="--" + flag.replace("_", "-")):
        roll_out([{"prompt": "", "metadata": {}}], None, **{flag: value})


@pytest.mark.parametrize(
    ("env", "flag"),
    [
        ({"group_size": 3}, "--n-samples-per-prompt is 2"),
        ({"max_reply_tokens": 99}, "--rollout-max-response-len is 128"),
        ({"max_token_length": 5000}, "--rollout-max-context-len is 4096"),
    ],
)
def test_a_limit_that_disagrees_is_refused(env, flag):
    with pytest.raises(SetupError, match=flag):
        roll_out(quiet(**env), None, rollout_max_context_len=4096)


def test_a_config_that_changed_after_the_tasks_were_written_is_checked_again():
    lines = quiet()
    Path("config.yaml").write_text("env: {credit: to_go}")
    with pytest.raises(SetupError, match="credit: to_go"):
        roll_out(lines, None)


def test_a_prompt_with_no_task_names_the_command():
    with pytest.raises(SetupError, match=r"python -m turnhall\.tasks"):
        roll_out([{"prompt": "", "metadata": {}}], None)


async def test_an_old_slime_is_refused():
    with pytest.raises(SetupError, match="or later"):
        await slime.generate(Namespace(), Namespace(index=0), {})


def test_a_missing_slime_names_its_source():
    done = subprocess.run([sys.executable, "-c", "import turnhall.slime"], capture_output=True, text=True, timeout=60)
    assert "THUDM/slime" in done.stderr and "PyPI is unrelated" in done.stderr
