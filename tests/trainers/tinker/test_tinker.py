"""What the conformance test leaves out: credit, forks, the league, resuming, the other loops and bad input."""

import itertools
import json
import os
from pathlib import Path

import pytest
import tinker
from tinker_cookbook.rl.train import AsyncConfig, StreamMinibatchConfig

from envs.training.credit import to_go_credit
from tests.library.support import QUIET, scripted
from tests.support.runs import records
from tests.trainers.tinker.driver import Service
from turnhall import SetupError

LOGS = "out/game_logs"


def service(*script):
    policy, seeds = scripted(*script), itertools.count()
    return Service(lambda ids: policy.sample(ids, 640, next(seeds)))


def config(**changes):
    return {"env": QUIET | {"group_size": 2} | changes}


def logged():
    return [json.loads(line) for line in Path("out/metrics.jsonl").read_text().splitlines()]


def test_each_row_keeps_its_own_advantage_under_credit_to_go():
    env = config(credit="to_go", transcript="fresh", max_game_turns=2, group_size=3, opponent_models="dumbbot")
    trained = service().train("diplomacy", env).trained
    ours = [row for group in to_go_credit(records(LOGS), "FRANCE", 1) for row in group.rows if row]
    assert len({row.advantage for row in ours}) > 3, "a match's rows should differ"
    assert abs(sum(row.advantage for row in ours)) > 0.1, "centring them again should show"
    ours.sort(key=lambda row: row.ids)
    trained.sort(key=lambda row: row.ids)
    assert [row.ids for row in trained] == [row.ids for row in ours]
    assert [row.advantage for row in trained] == pytest.approx([row.advantage for row in ours], abs=1e-5)


def test_replies_for_an_opponent_are_sampled_but_not_trained():
    done = service().train("diplomacy", config(opponent_models=["policy", *["hold"] * 5]))
    own = [call.tokens.ids for record in records(LOGS) for call in record.policy_calls]
    assert len(done.sequences) > len(own) > 0
    assert sum(sum(row.mask) for row in done.trained) == sum(map(len, own))


def test_a_later_step_goes_on_from_an_earlier_one_and_the_game_s_metrics_are_logged():
    pool = [{"opponents": ["hold"]}, {"opponents": ["random"]}]
    env = {"horizon": 1, "max_game_turns": 3, "group_size": 2, "opponent_pool": pool, "pool_sampling": "hardest"}
    service().train("diplomacy", {"env": env}, max_steps=2)
    played = records(LOGS)
    assert played[0].setup.start is None and played[2].setup.start in [record.end.snapshot for record in played[:2]]
    scores = [record.outcomes["FRANCE"].score for record in played]
    assert logged()[0]["env/all/game/avg_score"] == pytest.approx(sum(scores[:2]) / 2)


def test_a_run_that_resumes_or_loads_weights_plays_new_seeds():
    logs = config(game_logs_dir="logs")
    service().train("diplomacy", logs, max_steps=1)
    assert len(service().train("diplomacy", logs, max_steps=2).batches) == 1
    service().train("diplomacy", logs, log_path="other", load_checkpoint_path="tinker://run/final")
    assert len({record.setup.seed for record in records("logs")}) == 3
    service().train("diplomacy", logs, log_path="again")
    assert len({record.setup.seed for record in records("logs")}) == 3, "a fresh run should repeat the first"


@pytest.mark.parametrize(
    "loop",
    [
        {"async_config": AsyncConfig(groups_per_batch=2, max_steps_off_policy=1)},
        {"stream_minibatch_config": StreamMinibatchConfig(groups_per_batch=2, num_minibatches=2)},
    ],
    ids=["async", "streaming"],
)
def test_the_other_loops_train_every_reply_with_its_provenance(loop):
    done = service().train("diplomacy", config(), groups_per_batch=2, max_steps=2, **loop)
    named = []
    for datum, row in zip(itertools.chain(*done.batches), done.trained, strict=True):
        end = 1
        for span in datum.loss_fn_input_spans:
            end += span.length
            if isinstance(span, tinker.SampledProvenanceSpan):
                assert done.sequences[span.sequence_id] == (
                    row.ids[: end - span.length],
                    row.ids[end - span.length : end],
                )
                named.append(span.sequence_id)
    assert len(records(LOGS)) == 8 and sorted(named) == sorted(done.sequences)


def test_a_batch_of_void_matches_is_skipped_with_the_reason(caplog):
    def broken(_):
        raise ConnectionError("no route")

    assert Service(broken).train("diplomacy", config(), groups_per_batch=2).batches == []
    (warning,) = [record.message for record in caplog.records if record.name == "turnhall.tinker"]
    assert "All 4 matches were void" in warning and "no route" in warning


def test_a_batch_of_ties_is_named_and_has_no_advantage(caplog):
    trained = service(lambda *_: "Hm.").train("diplomacy", config()).trained
    assert {row.advantage for row in trained} == {0}
    assert "Every match tied" in caplog.text


def test_the_service_s_telemetry_is_off_and_our_config_stays_out_of_the_log(monkeypatch):
    monkeypatch.delenv("TINKER_TELEMETRY")
    service().train("diplomacy", config(game_logs_dir="private-name"))
    assert os.environ["TINKER_TELEMETRY"] == "0"
    assert "private-name" not in Path("out/config.json").read_text()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ({}, {"group_size": 3}, "group_size is 2 in the config, but group_size= is 3"),
        ({"max_reply_tokens": 64}, {}, "max_reply_tokens is 64 in the config, but max_tokens is 640"),
        ({}, {"max_steps": None}, "Set max_steps"),
        ({}, {"num_epochs": 2}, "num_epochs at 1"),
        ({}, {"groups_per_batch": 0}, "Give 1 or more"),
        ({}, {"temperature": 0.7}, "temperature to 1"),
        ({}, {"loss_fn": "gspo"}, "another loss_fn"),
        ({}, {"dataset_builder": None}, "place of dataset_builder"),
        ({}, {"tokenizer": object()}, "no chat template"),
        ({}, {"async_config": AsyncConfig(groups_per_batch=4, max_steps_off_policy=0)}, "4 in async_config"),
        ({"workers": 2}, {}, "Take workers out"),
    ],
)
def test_bad_input_is_refused_before_the_service_is_called(env, options, message):
    unused = service()
    with pytest.raises(SetupError, match=message):
        unused.train("diplomacy", config(**env), **options)
    assert unused.connections == 0
