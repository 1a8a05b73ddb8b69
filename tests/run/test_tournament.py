"""`tournament`."""

import json
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from envs import SetupError
from envs.cli.checkpoints import checkpoints
from envs.cli.evaluate import evaluate
from envs.cli.tournament import tournament
from envs.diplomacy.spec import SPEC as DIPLOMACY
from envs.hearts.spec import SPEC as HEARTS
from tests.run.test_evaluate import PRICED
from tests.support.runs import cli, load, records, running, until, wandb_run
from tests.support.servers import program


def config_of(entrants, policy=(), spec=DIPLOMACY, **settings):
    settings = {"data_dir_to_save_evals": "t", "tournament_matches": 7, "entrants": entrants, **settings}
    return load(policy, spec=spec, **settings).config


async def rated(entrants, policy=(), spec=DIPLOMACY, status=0, **settings):
    assert await tournament(spec, config_of(entrants, policy, spec, **settings)) == status
    return json.loads(Path("t/ratings.json").read_text())


def saved():
    return {path.name: path.read_bytes() for path in Path("t/records").iterdir()}


async def test_every_seat_of_every_match_counts(capsys):
    standings = await rated(["hold", "DumbBot", "random"], max_game_turns=2)
    played = records("t/records")
    seats = Counter(pair for record in played for pair in record.setup.players.items())
    assert len(played) == 7 and all(seats[seat, name] == seats["ITALY", name] for seat, name in seats)
    assert next(iter(standings["ratings"])) == standings["anchor"] == "dumbbot" and standings["complete"]
    assert standings["ratings"]["dumbbot"]["rating"] == 1000 > standings["ratings"]["hold"]["rating_high"]

    def scores(record, name):
        return [record.outcomes[seat].score for seat, player in record.setup.players.items() if player == name]

    duels = [(a > b) + (a == b) / 2 for each in played for a in scores(each, "random") for b in scores(each, "hold")]
    assert standings["cross_play"]["random"]["hold"] == {"ahead_share": sum(duels) / len(duels), "matches": 7}
    own = [score for record in played for score in scores(record, "random")]
    assert standings["measures"]["random"]["avg_score"] == pytest.approx(sum(own) / len(own))
    assert "Ratings, with dumbbot at 1,000: 7 matches" in capsys.readouterr().out


async def test_two_copies_of_a_bot_cannot_be_told_apart():
    ratings = (await rated(["duck", "duck", "random"], spec=HEARTS, tournament_matches=120))["ratings"]
    assert ratings["duck-2"]["rating_low"] < 1000 < ratings["duck-2"]["rating_high"]
    assert ratings["random"]["rating_high"] < 1000


@pytest.mark.parametrize("game", ["hearts", "papersseum", "pokemon"])
async def test_with_no_entrants_named_a_game_s_bots_are_rated(game):
    if game == "pokemon":
        program("node")
    spec, settings = import_module(f"envs.{game}.spec").SPEC, {"match_seconds": 18} if game == "papersseum" else {}
    standings = await rated(None, spec=spec, tournament_matches=2, **settings)
    assert standings["complete"] and standings["anchor"] == next(iter(spec.bots)) and "random" in standings["ratings"]
    assert all(own["matches"] >= 2 and own["rating"] for own in standings["ratings"].values())


async def test_a_newcomer_replays_nothing_and_one_who_leaves_keeps_its_rating(fake):
    first = await rated(["duck", "random"], spec=HEARTS, tournament_matches=8)
    before = saved()
    assert await rated(["duck", "random"], spec=HEARTS, tournament_matches=8) == first and saved() == before
    rival = fake("openai", reply=lambda prompt, rng: "pass")
    second = await rated(["duck", "rival"], spec=HEARTS, tournament_matches=8, models={"rival": rival.entry()})
    assert before.items() < saved().items() and second["num_completed"] == 16
    assert {name: own["matches"] for name, own in second["ratings"].items()} == {"duck": 16, "random": 8, "rival": 8}
    assert second["measures"]["rival"]["invalid_share"] > 0.5 and second["measures"]["rival"]["avg_tokens"] > 100
    rival.stop()  # It has had its matches, so it is not needed.
    assert await rated(["duck", "rival"], spec=HEARTS, tournament_matches=8, models={"rival": rival.entry()}) == second


async def test_the_cap_stops_it_and_a_higher_cap_goes_on_without_a_call_made_twice(fake, caplog):
    model = fake("openai")
    settings = {"models": {"m": model.entry(**PRICED)}, "max_eval_workers": 1}
    capped = await rated(["m", "hold"], max_cost=2, **settings)
    assert 0 < capped["num_completed"] < 7 and not capped["complete"] and "max_cost is reached" in caplog.text
    calls = len(model.decisions)
    await rated(["m", "hold"], max_cost=2, **settings)
    assert len(model.decisions) == calls
    whole = await rated(["m", "hold"], max_cost=1000, **settings)
    played = records("t/records")
    assert whole["complete"] and len(model.decisions) == sum(len(record.calls) for record in played)
    seats = sum([*record.setup.players.values()].count("m") for record in played)
    assert whole["measures"]["m"]["avg_cost"] * seats == pytest.approx(sum(record.cost for record in played))


async def test_ctrl_c_keeps_what_is_finished_and_the_result_is_that_of_one_sitting(fake):
    model = fake("openai")
    settings = {"models": {"m": model.entry()}, "max_eval_workers": 1}
    whole = await rated(["m", "random"], **settings)
    Path("t").rename("whole")
    calls = len(model.decisions)
    model.delay = lambda: 600 * (len(model.decisions) > 1.5 * calls)
    async with running(tournament(DIPLOMACY, config_of(["m", "random"], **settings))):
        await until(lambda: len(model.decisions) > 1.5 * calls)
    assert 0 < json.loads(Path("t/ratings.json").read_text())["num_completed"] < 7
    model.delay = lambda: 0
    assert await rated(["m", "random"], **settings) == whole


async def test_an_entrant_that_is_down_is_named_and_nothing_is_lost(fake):
    await rated(["hold", "random"])
    before, ratings, model = saved(), Path("t/ratings.json").read_text(), fake("openai")
    model.stop()
    with pytest.raises(SetupError, match=r"(?s)rival.*take it out of env\.entrants"):
        await rated(["hold", "random", "rival"], models={"rival": model.entry()})
    assert saved() == before and Path("t/ratings.json").read_text() == ratings


async def test_void_matches_are_not_rated_and_are_tried_again(fake, caplog, capsys):
    model = fake("openai")
    model.fault = lambda body: 400 if "You are" in str(body) else None
    failed = await rated(["hold", "m"], models={"m": model.entry()}, status=1)
    assert (failed["num_void"], failed["ratings"]["m"]["rating"]) == (7, None) and "are not rated" in caplog.text
    assert "Conduct and cost" not in capsys.readouterr().out
    model.fault = lambda body: None
    assert (await rated(["hold", "m"], models={"m": model.entry()}))["num_completed"] == 7


async def test_each_checkpoint_is_sampled_from_its_own_adapter(fake):
    server = fake()
    server.adapters = ["step_20", "step_3", "other"]
    standings = await rated(["hold", "step_N"], server.entry(adapter="newest"))
    assert set(standings["ratings"]) == {"hold", "base", "step_3", "step_20"}
    asked = {sample.body["seed"]: sample.body["model"] for sample in server.decisions}
    made = {(each.setup.players[c.seat], asked[c.seed]) for each in records("t/records") for c in each.calls}
    assert made == {("base", server.model), ("step_3", "step_3"), ("step_20", "step_20")}


@pytest.mark.parametrize(
    ("entrants", "settings", "message"),
    [
        (["hold"], {}, "needs two entrants or more, and has hold"),
        (["hold"] * 101, {}, "100 entrants at most"),
        (["hold", "dumbot"], {}, "Did you mean dumbbot"),
        (["hold", "step_5"], {}, "step_5 is taken for a checkpoint"),
        (["hold", "policy"], {}, "No endpoint is given for the policy"),
        (["hold", "random"], {"rating_anchor": "dumbbot"}, "no entrant named 'dumbbot'"),
    ],
)
async def test_bad_entrants_are_refused_before_any_match(entrants, settings, message):
    with pytest.raises(SetupError, match=message):
        await rated(entrants, **settings)
    assert not Path("t/records").exists()


async def test_a_folder_takes_no_other_rules_no_other_model_under_a_name_and_no_evaluation(fake):
    model = fake("openai")
    await rated(["hold", "m"], models={"m": model.entry()})
    with pytest.raises(SetupError, match="different tournament: max_game_turns is 1 in one and 2"):
        await rated(["hold", "m"], models={"m": model.entry()}, max_game_turns=2)
    with pytest.raises(SetupError, match=r"m is not what played under that name.*max_reply_tokens"):
        await rated(["hold", "m"], models={"m": model.entry(max_reply_tokens=9)})
    with pytest.raises(SetupError, match="no evaluation of ours"):
        await evaluate(DIPLOMACY, config_of(None, policy=model.entry()))


def test_the_command_logs_to_wandb_once():
    for _ in range(2):
        done = cli("tournament", "--env.entrants", "hold,dumbbot", "--env.max_game_turns", 1)
        assert done.returncode == 0, done.stderr
    rating = json.loads(Path("tournaments/diplomacy/ratings.json").read_text())["ratings"]["hold"]["rating"]
    run, _, (row,) = wandb_run()
    assert run.job_type == "tournament" and row["diplomacy_tournament/hold/rating"] == rating
    assert row["diplomacy_tournament/cross_play.nrows"] == 2


async def test_a_folder_of_checkpoints_takes_no_tournament():
    await checkpoints(DIPLOMACY, config_of(None, checkpoints=["hold"], eval_episodes=1))
    with pytest.raises(SetupError, match=r"holds checkpoints\.json, but no tournament"):
        await rated(["hold", "random"])


async def test_an_anchor_that_left_with_no_finished_match_gives_way(fake):
    model = fake("openai")
    model.fault = lambda body: 400 if "You are" in str(body) else None
    await rated(["dumbbot", "m"], models={"m": model.entry()}, status=1)
    standings = await rated(["hold", "random"])
    assert standings["anchor"] == "hold" and standings["ratings"]["random"]["rating"]


async def test_those_whom_no_match_links_to_the_anchor_are_not_rated(caplog):
    await rated(["dumbbot", "dumbbot"])
    with pytest.raises(SetupError, match="no finished match links dumbbot to the entrants"):
        await rated(["hold", "random"], rating_anchor="dumbbot")
    apart = await rated(["hold", "random"])
    assert apart["anchor"] == "hold" and "links dumbbot, dumbbot-2 to the anchor" in caplog.text
    assert apart["ratings"]["dumbbot"] == {"rating": None, "rating_low": None, "rating_high": None, "matches": 7}
    joined = await rated(["hold", "random", "dumbbot"])
    assert joined["anchor"] == "dumbbot" and all(own["rating"] for own in joined["ratings"].values())


async def test_an_entrant_whose_weights_changed_is_named(fake, caplog):
    server = fake()
    server.adapters = ["step_1"]
    await rated(["hold", "policy", "base"], server.entry(adapter="newest"))
    assert "mixes" not in caplog.text
    server.adapters = ["step_1", "step_2"]
    await rated(["hold", "policy", "base"], server.entry(adapter="newest"), tournament_matches=8)
    assert caplog.text.count("mixes") == 1 and "The rating of policy mixes the weights step_1, step_2." in caplog.text
