"""`evaluate`, `compare`, and evaluation inside `serve`."""

import asyncio
import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from envs import SetupError
from envs.cli.compare import compare_folders
from envs.cli.evaluate import evaluate
from envs.diplomacy.spec import SPEC
from envs.evaluation.folder import EvaluationFolder
from envs.run.train import training_run
from envs.run.train.serve import serve
from tests.support.fake_endpoint import MODEL
from tests.support.runs import COMMAND, cli, groups, load, play, records, running, until, wandb_run, write_config

PRICED = {"input_price_per_million": 100, "output_price_per_million": 1000}


async def evaluated(policy=(), /, folder="eval", **settings):
    await evaluate(SPEC, load(policy, **{"data_dir_to_save_evals": folder, "eval_episodes": 4, **settings}).config)
    return json.loads(Path(folder, "metrics.json").read_text())


def samples(folder="eval"):
    return groups(f"{folder}/samples.jsonl")


def played(folder):
    return [
        (record.steps, [(c.turn, c.row, c.reply, c.tokens) for c in record.calls])
        for record in records(f"{folder}/records")
    ]


async def test_a_bot_takes_each_seat_in_turn_against_each_line_up(capsys):
    lineups = {"weak": "random", "../[b]odd": ["hold", "random"]}
    metrics = await evaluated(policy="DumbBot", training_power="all", eval_episodes=8, eval_opponents=lineups)
    assert Counter((s["seat"], s["lineup"]) for s in samples()) == {(p, n): 2 for p in SPEC.seats for n in lineups}
    assert len({s["seed"] for s in samples()}) == len(records("eval/records")) == 28
    results, scores = metrics["results"], [sample["score"] for sample in samples()]
    assert (results["all"]["num_completed"], results["seat:ITALY"]["num_completed"], metrics["complete"]) == (
        28,
        4,
        True,
    )
    assert results["all"]["avg_score_low"] < results["all"]["avg_score"] == pytest.approx(sum(scores) / 28)
    wanted = (
        "win_rate",
        "top_rate",
        "survival_rate",
        "avg_centers",
        "avg_sum_of_squares",
        "invalid_share",
        "avg_tokens",
    )
    assert all(f"{name}_high" in results["lineup:weak"] for name in wanted)
    assert "lineup:../[b]odd" in capsys.readouterr().out


async def test_the_default_opponent_is_the_first_bot_on_seeds_that_training_never_uses(fake):
    await evaluated(fake().entry(), opponent_models=None, horizon=1, max_game_turns=2)
    await play(fake().entry(), total_steps=20, group_size=1)
    assert set(records("eval/records")[0].setup.players.values()) == {"policy", "dumbbot"}
    assert records("eval/records")[0].steps[-1].turn[1:5] == "1902"
    assert {s["seed"] % 2 for s in samples()} == {1} and {record.setup.seed % 2 for record in records()} == {0}


@pytest.mark.parametrize(("tokenizer", "transcript", "messages"), [(None, "fresh", 2), (MODEL, "grow", 4)])
async def test_a_text_only_policy_grows_only_with_a_tokenizer(fake, caplog, tokenizer, transcript, messages):
    policy = fake("openai", model="hosted")
    policy.delay = lambda: 0.05
    metrics = await evaluated(policy.entry(), tokenizer_name=tokenizer, max_eval_workers=2)
    assert metrics["config_general"]["transcript"] == transcript and metrics["results"]["all"]["avg_tokens"] > 500
    assert (len(policy.decisions[-1].body["messages"]), policy.most_in_flight) == (messages, 2)
    assert ("starts afresh" in caplog.text) == (tokenizer is None)


async def test_a_void_match_is_reported_never_scored_and_tried_again_on_the_next_run(fake):
    rival, doomed = fake("openai"), []

    def fault(body):
        doomed.extend([body["seed"]] if "AUSTRIA" in str(body) and not doomed else [])
        return 400 if body["seed"] in doomed else None

    rival.fault = fault
    settings = {"policy": "dumbbot", "models": {"rival": rival.entry()}, "opponent_models": ["rival", *["hold"] * 5]}
    overall = (await evaluated(**settings))["results"]["all"]
    scores = [sample["score"] for sample in samples() if sample["status"] == "finished"]
    assert (overall["num_completed"], overall["num_void"], overall["avg_score"]) == (
        3,
        1,
        pytest.approx(sum(scores) / 3),
    )
    assert [sample["score"] for sample in samples() if "HTTP 400" in sample["reason"]] == [None]
    rival.fault = lambda body: None
    assert (await evaluated(**settings))["results"]["all"]["num_completed"] == 4


async def test_killed_and_run_again_it_pays_for_no_recorded_call_twice(fake):
    policy, settings = fake(), {"max_game_turns": 3, "eval_episodes": 6, "max_eval_workers": 2}
    await evaluated(policy.entry(), "whole", **settings)
    calls, policy.delay = len(policy.decisions), lambda: 0.05
    policy.samples.clear()
    config = write_config(policy.entry(), data_dir_to_save_evals="eval", **settings)
    with subprocess.Popen([*COMMAND, "evaluate", "--config", config], stderr=subprocess.DEVNULL) as process:
        await until(lambda: len(policy.decisions) > calls / 2)
        process.kill()
    await until(lambda: not policy.in_flight)
    half_played = [record for record in records("eval/records") if not record.end]
    with Path(f"eval/records/{half_played[0].setup.match_id}.jsonl").open("a") as file:
        file.write('{"kind":"call","tu')
    recorded = sum(len(record.calls) for record in records("eval/records"))
    policy.samples.clear()
    await evaluated(policy.entry(), **settings)
    assert any(record.calls for record in half_played) and len(policy.decisions) == calls - recorded
    assert samples() == samples("whole") and played("eval") == played("whole")


async def test_a_record_cut_at_any_byte_is_resumed_to_the_same_end(fake):
    entry = fake().entry()
    await evaluated(entry, eval_episodes=1)
    (path,) = Path("eval/records").iterdir()
    whole = path.read_bytes()
    line_ends = [index + shift for index, byte in enumerate(whole[:-2]) if byte == ord("\n") for shift in (0, 1, 9)]
    for length in (0, 20, *line_ends):
        path.write_bytes(whole[:length])
        await evaluated(entry, eval_episodes=1)
        assert path.read_bytes() == whole


async def test_more_episodes_extend_it_and_fewer_lose_nothing(fake):
    policy = fake()
    await evaluated(policy.entry())
    first, calls = samples(), len(policy.decisions)
    await evaluated(policy.entry(timeout=555), eval_episodes=6)
    assert samples()[:4] == first and len(policy.decisions) == calls + 4
    policy.stop()
    assert (await evaluated(policy.entry(), eval_episodes=2))["results"]["all"]["num_completed"] == 6


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"checkpoint_step": 200}, "checkpoint_step is 100 in one and 200 in the other"),
        ({"policy": "random"}, "policy.bot is hold in one and random"),
        ({"opponent_models": "random"}, "opponents.random"),
        ({"scoring": "draw_size"}, "scoring is centers in one"),
        ({"seed": 1}, "schedule.seed"),
    ],
)
async def test_a_folder_with_a_different_evaluation_is_refused_untouched(change, named):
    await evaluated(policy="hold", checkpoint_step=100)
    before = {path: path.read_bytes() for path in Path("eval").rglob("*.*")}
    with pytest.raises(SetupError, match=named):
        await evaluated(**{"policy": "hold", "checkpoint_step": 100, **change})
    assert {path: path.read_bytes() for path in Path("eval").rglob("*.*")} == before


async def test_a_folder_in_use_or_of_another_program_is_refused():
    with EvaluationFolder(Path("eval")).locked(), pytest.raises(SetupError, match="Another evaluation is running"):
        await evaluated(policy="hold")
    Path("eval/metrics.json").write_text("{}")
    with pytest.raises(SetupError, match="no evaluation of ours"):
        await evaluated(policy="hold")


async def test_the_cap_stops_new_calls_and_a_higher_one_resumes(fake):
    rival = fake("openai")
    models = {"rival": rival.entry(**PRICED, num_requests_for_eval=2)}
    settings = {"policy": "hold", "models": models, "opponent_models": "rival", "max_eval_workers": 1}
    assert not (await evaluated(**settings, max_cost=1.3))["complete"]
    costs = [call.cost for record in records("eval/records") for call in record.calls]
    assert len(costs) == len(rival.decisions) and 1.3 <= sum(costs) < 1.3 + 2 * max(costs)
    assert sum(costs) == pytest.approx(sum(len(s.prompt_ids) / 1e4 + len(s.ids) / 1e3 for s in rival.decisions))
    requests = len(rival.samples)
    await evaluated(**settings, max_cost=1.3)
    assert len(rival.samples) == requests
    assert (await evaluated(**settings, max_cost=100))["complete"]
    assert len(rival.decisions) == sum(len(record.calls) for record in records("eval/records"))


async def test_wandb_gets_the_checkpoint_s_point_and_a_table():
    settings = {"use_wandb": True, "wandb_project": "p", "wandb_group": "g", "checkpoint_step": 300}
    overall = (await evaluated(policy="dumbbot", **settings))["results"]["all"]
    await evaluated(policy="dumbbot", **settings)  # A finished one adds no second run.
    run, _, (row,) = wandb_run()
    assert (run.project, run.run_group, row["checkpoint_step"]) == ("p", "g", 300)
    for name in ("avg_score", "avg_score_low", "win_rate", "num_completed"):
        assert row[f"diplomacy_eval/{name}"] == overall[name]
    (table,) = Path("wandb").rglob("matches*.table.json")
    assert [line[0] for line in json.loads(table.read_text())["data"]] == [sample["match_id"] for sample in samples()]


async def test_compare_gives_a_verdict_on_each_against_the_first(capsys):
    for folder in ("dumbbot", "random", "hold"):
        await evaluated(folder=folder, policy=folder, eval_episodes=12 + len(folder), opponent_models="random")
    await evaluated(folder="same", policy="random", eval_episodes=9, opponent_models="random")
    capsys.readouterr()
    compare_folders(SPEC, [Path(name) for name in ("random", "dumbbot", "same")])
    compare_folders(SPEC, [Path("dumbbot"), Path("hold")])
    out = capsys.readouterr().out
    verdicts = [line.rpartition("by score: ")[2] for line in out.splitlines() if "by score" in line]
    assert verdicts == ["better.", "no difference: every match scored the same.", "worse."]
    assert "18 paired matches" in out and "9 paired matches" in out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"win_bonus": 1}, "different rules: win_bonus is 5.0 in one and 1.0"),
        ({"eval_opponents": {"hold": "random"}}, "different opponents: hold.bot is hold in one and random"),
        ({"opponent_models": "random"}, "different opponents"),
        ({"seed": 1}, "no match in common: seed is 0 in one and 1"),
    ],
)
async def test_compare_refuses_what_cannot_be_compared(change, message):
    await evaluated(folder="a", policy="hold")
    await evaluated(folder="b", policy="random", **change)
    with pytest.raises(SetupError, match=message):
        compare_folders(SPEC, [Path("a"), Path("b")])


async def test_the_commands_that_read_an_evaluation():
    await evaluated(policy="dumbbot")
    record = next(Path("eval/records").iterdir())
    assert "index.html" in cli("replay", "eval", "--out", "pages").stdout
    assert "avg_score" in Path("pages/index.html").read_text().replace("Score", "avg_score")
    assert [cli("export", record, "--out", "game.json").returncode for _ in range(2)] == [0, 2]
    assert json.loads(Path("game.json").read_text())["phases"][0]["name"] == "S1901M"
    assert "pages holds no evaluation" in cli("compare", "eval", "pages").stderr


async def test_a_wrong_key_is_not_also_taken_for_a_host_that_wants_text(fake, caplog):
    with pytest.raises(SetupError, match="key was refused"):
        await evaluated(fake("openai", model="hosted", key="right").entry(api_key="wrong"))
    assert "chat text" not in caplog.text


async def test_serve_evaluates_beside_training_and_says_which_steps_that_spanned(fake, rollout, caplog):
    policy, rival = fake(), fake("openai")
    rollout.register_trainer(batch_size=4)
    env = {"total_steps": 99, "steps_per_eval": 2, "eval_episodes": 3, "data_dir_to_save_evals": "evals"}
    env |= {"rollout_server_url": rollout.url, "eval_opponents": {"slow": "rival"}, "max_batches_offpolicy": 1}
    rival.fault = lambda body: 503 if "AUSTRIA" in str(body) else None
    received = []
    async with running(serve(load(policy.entry(), models={"rival": rival.entry()}, use_wandb=True, **env))):
        await until(lambda: received.extend(rollout.batch()) or "No evaluation at step 4" in caplog.text)
        rival.fault = lambda body: None
        await until(lambda: "The evaluation spanned steps 2 to" in caplog.text)
        await asyncio.sleep(0.5)
    (folder,) = Path("evals").iterdir()
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["steps"][0] == 2 and metrics["steps"][1] >= 4 and metrics["results"]["all"]["num_completed"] == 3
    assert all(record.finished and record.setup.purpose == "train" for record in records())
    rows = wandb_run()[2]
    assert sum(row.get("diplomacy_train/num_games", 0) for row in rows) == len(records())
    assert rows[-1]["run/calls"] == sum(len(record.calls) for record in records())
    assert [row["diplomacy_eval/num_completed"] for row in rows if "diplomacy_eval/last_step" in row] == [3]


async def test_the_cap_holds_for_serve(fake, rollout, caplog):
    policy = fake()
    rollout.register_trainer(batch_size=64)
    env = {"total_steps": 99, "rollout_server_url": rollout.url, "max_cost": 5}
    await serve(load(policy.entry(**PRICED, num_max_requests_at_once=4), **env))
    costs = [call.cost for record in records() for call in record.calls]
    assert len(costs) == len(policy.decisions) and 5 <= sum(costs) < 5 + 4 * max(costs)
    assert (
        "max_cost is reached" in caplog.text
        and rollout.queued() > 0
        and "void" not in {r.end.status for r in records()}
    )


async def test_a_run_whose_money_is_spent_blames_the_cap(fake, monkeypatch):
    causes = []
    monkeypatch.setattr(training_run, "_CHORE_SECONDS", 0)
    monkeypatch.setattr(training_run.Report, "update", lambda report, step, cause, *rest: causes.append(cause))
    await play(fake().entry(**PRICED), total_steps=99, max_num_workers=1, max_cost=5)
    assert causes[0] != "max_cost" == causes[-1]


async def test_a_text_only_policy_begins_a_new_row_when_its_server_says_too_long(fake):
    entry, settings = fake("openai", context=1500).entry(), {"max_game_turns": 3, "eval_episodes": 1}
    assert (await evaluated(entry, **settings))["results"]["all"]["num_completed"] == 1
    (record,), (path,) = records("eval/records"), Path("eval/records").iterdir()
    assert record.calls[-1].row > 1 and not any(call.shed for call in record.calls)
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(b'{"kind":"call"')])
    await evaluated(entry, **settings)
    assert path.read_bytes() == whole


async def test_compare_warns_of_an_incomplete_evaluation_and_fewer_episodes_cost_nothing(fake, caplog):
    policy = fake()
    await evaluated(folder="bot", policy="hold")
    await evaluated(policy.entry(**PRICED), eval_episodes=30, max_eval_workers=1, max_cost=1)
    compare_folders(SPEC, [Path("bot"), Path("eval")])
    assert "eval is incomplete" in caplog.text and "bot is incomplete" not in caplog.text
    calls = len(policy.samples)
    assert (await evaluated(policy.entry(**PRICED), eval_episodes=1))["complete"] and len(policy.samples) == calls
