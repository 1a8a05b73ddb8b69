"""`checkpoints`."""

import json
from pathlib import Path

import pytest

from envs import SetupError
from envs.cli.checkpoints import checkpoints
from envs.cli.compare import compare_folders
from envs.cli.evaluate import evaluate
from envs.diplomacy.spec import SPEC
from tests.run.test_evaluate import PRICED
from tests.support.runs import load, records, wandb_run
from tests.support.servers import dead_url


async def curve(names, policy=(), **settings):
    settings = {"data_dir_to_save_evals": "c", "eval_episodes": 2, "checkpoints": names, **settings}
    assert await checkpoints(SPEC, load(policy, **settings).config) == 0
    return {each["name"]: each for each in json.loads(Path("c/checkpoints.json").read_text())["checkpoints"]}


async def test_the_verdicts_are_those_of_compare(capsys):
    rows = await curve(["hold", "dumbbot", "random"], eval_episodes=12, max_game_turns=2)
    assert rows["hold"]["against_first"] is None and "The last against the first" in capsys.readouterr().out
    assert (rows["dumbbot"]["against_first"]["verdict"], rows["random"]["against_previous"]["verdict"]) == (
        "better",
        "worse",
    )
    gap = rows["random"]["results"]["avg_score"] - rows["hold"]["results"]["avg_score"]
    assert rows["random"]["against_first"]["difference"] == pytest.approx(gap)
    compare_folders(SPEC, [Path("c/hold"), Path("c/random")])
    assert f"by score: {rows['random']['against_first']['verdict']}." in capsys.readouterr().out


async def test_every_adapter_is_evaluated_once_and_stays_on_the_curve_when_it_is_unloaded(fake):
    server = fake()
    server.adapters = ["step_20", "step_3"]
    assert list(await curve(None, server.entry(adapter="newest"))) == ["base", "step_3", "step_20"]
    assert list(dict.fromkeys(sample.body["model"] for sample in server.decisions)) == [
        server.model,
        "step_3",
        "step_20",
    ]
    server.samples.clear()
    server.adapters = ["step_20", "step_100"]
    rows = await curve(None, server.entry(adapter="newest"), use_wandb=True)
    assert {sample.body["model"] for sample in server.decisions} == {"step_100"}
    logged = [(row["checkpoint_step"], row["diplomacy_eval/avg_score"]) for row in wandb_run()[2]]
    assert logged == [
        (step, row["results"]["avg_score"]) for step, row in zip((0, 3, 20, 100), rows.values(), strict=True)
    ]


async def test_one_cap_holds_for_them_all_and_a_name_stays_inside_the_folder(fake, caplog):
    models = {name: fake("openai").entry(**PRICED) for name in ("a", "../b", "c")}
    names = ["hold", *models]
    whole = await curve(names, models=models)
    cost = sum(record.cost for record in records("c/a/records"))
    Path("c").rename("whole")
    rows = await curve(names, models=models, max_cost=1.2 * cost, max_eval_workers=1)
    assert {name: row["complete"] for name, row in rows.items()} == {"hold": True, "a": True, "../b": False}
    assert "max_cost is reached" in caplog.text and not Path("b").exists()
    assert await curve(names, models=models, max_cost=10 * cost) == whole


async def test_a_checkpoint_that_is_missing_is_named_and_those_before_it_are_shown(fake):
    server = fake()
    server.adapters = ["step-1"]
    with pytest.raises(SetupError, match=r"no checkpoint step_2.*step-1"):
        await curve(["step_1", "step_2"], server.entry())
    assert "step_1" in Path("c/curve.html").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "holds no checkpoint named like step_100"), ({"opponent_models": ["policy"]}, "the same opponents")],
)
async def test_what_cannot_make_a_curve_is_refused(fake, settings, message):
    with pytest.raises(SetupError, match=message):
        await curve(None, fake().entry(), **settings)
    assert not Path("c").exists()


async def test_an_unloaded_adapter_keeps_its_place_whatever_was_listed_in_between(fake):
    server = fake()
    server.adapters = ["step_3", "step_20"]
    first = await curve(None, server.entry())
    server.adapters = ["step_20"]
    await curve(["random"], server.entry())
    assert await curve(None, server.entry()) == first
    assert list(await curve(["step_N", "hold"], server.entry())) == ["base", "step_3", "step_20", "hold"]


async def test_the_adapters_are_listed_by_any_replica_that_is_up(fake):
    server = fake()
    server.adapters, down = ["step_3"], server.entry() | {"base_url": dead_url()}
    with pytest.raises(SetupError, match="Cannot list the checkpoints on"):
        await curve(None, [down])
    assert list(await curve(None, [down, server.entry()])) == ["base", "step_3"]


async def test_an_adapter_that_is_unloaded_before_its_turn_stops_no_other(fake, caplog):
    server = fake()
    server.adapters = ["step_3", "step_20"]
    server.fault = lambda body: setattr(server, "adapters", ["step_20"])
    assert list(await curve(None, server.entry())) == ["base", "step_20"]
    assert "step_3 was unloaded" in caplog.text and "INCOMPLETE" not in caplog.text


async def test_the_cap_counts_a_checkpoint_that_the_last_list_left_out(fake):
    models = {name: fake("openai").entry(**PRICED) for name in "ab"}
    await curve(["a"], models=models)
    await curve(["hold"], models=models)
    cost = sum(record.cost for record in records("c/a/records"))
    assert list(await curve(["hold", "b"], models=models, max_cost=0.9 * cost)) == ["hold"]


async def test_two_adapters_of_one_step_are_both_evaluated_and_evaluate_keeps_out_of_the_folder(fake):
    server = fake()
    server.adapters = ["b-step_1", "a-step_1"]
    assert list(await curve(None, server.entry())) == ["base", "a-step_1", "b-step_1"]
    with pytest.raises(SetupError, match=r"holds checkpoints\.json, but no evaluation"):
        await evaluate(SPEC, load(server.entry(), data_dir_to_save_evals="c").config)
