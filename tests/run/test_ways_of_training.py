"""Forks, credit, the league, shared calls and imitation."""

import json
import random
from collections import Counter
from pathlib import Path

import datasets
import pytest
from diplomacy import Game
from diplomacy.utils.export import to_saved_game_format

from envs import SetupError
from envs.core.config.parts import Lineup
from envs.run.train.league import League
from envs.run.train.process import process
from tests.support.fake_endpoint import MODEL, play_from_menu
from tests.support.runs import groups, load, play, records, running, trained_spans, until, wandb_run, write_config
from tests.support.shared import SHARED_DATA, needs_shared_data

FORKS = {"horizon": 1, "max_game_turns": 3, "max_num_workers": 1, "opponent_models": "dumbbot"}


def cohorts(size=4):
    played = records()
    return [played[start : start + size] for start in range(0, len(played), size)]


def chatty(prompt, rng):
    return f"<press>ALL: word {rng.randrange(10**6)}</press>" + play_from_menu(prompt, rng)


async def test_a_cohort_goes_on_from_one_match_of_the_last_until_the_game_ends(fake):
    policy = fake(reply=chatty)
    sent = await play(policy.entry(), total_steps=4, negotiation_rounds=1, **FORKS)
    assert sum(len(trained_spans(group)) for group in sent) == len(policy.decisions)
    assert [cohort[0].steps[-1].turn[1:5] for cohort in cohorts()] == ["1901", "1902", "1903", "1901"]
    for earlier, later in zip(cohorts()[:2], cohorts()[1:], strict=False):
        (parent,) = [record for record in earlier if record.end.snapshot == later[0].setup.start]
        assert all(record.start.frame["state"] == parent.steps[-1].frame["state"] for record in later)
        prompt = later[0].calls[0].messages[-1]["content"]
        assert parent.calls[-1].reply.partition("<notes>")[2].removesuffix("</notes>") in prompt
        assert [s for s in parent.steps if s.frame.get("press")][-1].frame["press"][0]["text"] in prompt
    for record in records():
        first, last = (
            len(frame["state"]["centers"]["FRANCE"]) for frame in (record.start.frame, record.steps[-1].frame)
        )
        assert [record.outcomes["FRANCE"].parts[part] for part in ("centers", "survival")] == [last - first, 0.2]


async def test_the_match_that_goes_on_is_drawn_without_regard_to_score(fake):
    drawn = []
    for weight in (1, -1):
        await play(fake().entry(), total_steps=12, supply_center_weight=weight, game_logs_dir=str(weight), **FORKS)
        played = records(str(weight))
        starts = [record.setup.start for record in played]
        drawn.append([record.setup.index for record in played if record.end.snapshot in filter(None, starts)])
    assert drawn[0] == drawn[1] and len(set(drawn[0])) > 2


async def test_a_user_s_reward_is_also_the_end_s_less_the_start_s(fake):
    Path("unit_reward.py").write_text(
        "def units(record, seat):\n    return len(record.steps[-1].frame['state']['units'][seat])\n"
    )
    await play(fake().entry(), total_steps=2, scoring="unit_reward:units", credit="to_go", **FORKS)
    changes = []
    for record in records():
        first, last = (len(frame["state"]["units"]["FRANCE"]) for frame in (record.start.frame, record.steps[-1].frame))
        assert record.outcomes["FRANCE"].parts["reward"] == sum(s.gains["FRANCE"] for s in record.steps) == last - first
        changes.append(last - first)
    assert any(changes)


async def test_starts_come_from_our_records_with_their_notes(fake):
    await play(fake().entry(), max_game_turns=3, group_size=1, game_logs_dir="old")
    (path,), (old,) = Path("old").iterdir(), records("old")
    await play(fake().entry(), start_positions=f"{path}#f1902m", **FORKS)
    same_moment = next(call for call in old.calls if call.turn == "F1902M")
    notes = [
        line for line in same_moment.messages[-1]["content"].splitlines() if line.startswith(("Your notes", "France"))
    ]
    assert len(notes) > 1 and all(line in records()[0].calls[0].messages[-1]["content"] for line in notes)
    await play((), policy="hold", start_positions="old", total_steps=20, max_game_turns=3, game_logs_dir="new")
    assert len({record.steps[0].turn for record in records("new")}) == 3


def saved_game(**changes):
    game = Game()
    for _ in range(2):
        game.set_orders("FRANCE", ["A MAR - SPA"])
        game.process()
    saved = to_saved_game_format(game)
    saved["phases"][0]["state"] |= changes.pop("state", {})
    Path("saved.json").write_text(json.dumps(saved | changes), encoding="utf-8-sig")
    return "saved.json"


async def test_starts_come_from_the_package_s_saved_games(fake):
    await play(fake().entry(), start_positions=[f"{saved_game()}#W1901A"], **FORKS)
    assert (records()[0].steps[0].turn, records()[0].steps[-1].turn[:5]) == ("W1901A", "F1902")
    assert "SPA" in records()[0].start.frame["state"]["centers"]["FRANCE"]


async def test_the_package_s_own_file_of_one_game_a_line_is_read():
    for phases in (0, 2):
        game = Game()
        for _ in range(phases):
            game.process()
        to_saved_game_format(game, output_path="games.jsonl")
    await play((), policy="hold", start_positions="games.jsonl", total_steps=12, group_size=1, max_game_turns=2)
    assert {record.steps[0].turn for record in records()} == {"S1901M", "S1902M"}


@needs_shared_data
async def test_starts_come_from_cicero_s_games_where_the_seat_is_alive():
    settings = {"horizon": 1, "max_game_turns": 9, "total_steps": 40, "group_size": 1, "max_num_workers": 40}
    await play((), policy="hold", training_power="AUSTRIA", start_positions=str(SHARED_DATA / "cicero"), **settings)
    assert len({record.steps[0].turn for record in records()}) > 5
    assert all(record.start.frame["state"]["centers"]["AUSTRIA"] for record in records())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (lambda: {"start_positions": saved_game(map="ancmed")}, "saved.json is on the map 'ancmed'"),
        (lambda: {"start_positions": saved_game(state={"units": {"ITALY": ["A NTH"]}})}, "breaks the rules at S1901M"),
        (lambda: {"start_positions": saved_game(state={"centers": {"ITALY": ["ROM"]}})}, "more units than centres"),
        (lambda: {"start_positions": saved_game(state={"centers": None})}, "no `centers`"),
        (lambda: {"start_positions": saved_game(phases=3)}, "not a saved game"),
        (lambda: {"start_positions": f"{saved_game()}#S1950M"}, "no position to play on from"),
        (lambda: {"start_positions": "nowhere.json"}, "no file or folder nowhere.json"),
        (lambda: {"horizon": 1, "scoring": "Draw_Size"}, "horizon needs a score that changes"),
        (lambda: {"opponent_pool": [{"opponents": "hold", "weight": 0}]}, "no line-up with a positive weight"),
        (lambda: {"opponent_pool": ["hold", ["nobody"]]}, "opponent_pool: there is no bot or model named 'nobody'"),
        (lambda: {"discount": 0.9}, "credit: to_go"),
    ],
)
async def test_bad_input_is_refused_by_name(fake, settings, message):
    with pytest.raises(SetupError, match=message):
        await play(fake().entry(), **settings())


@pytest.mark.parametrize("discount", [1, 0.5])
async def test_to_go_scores_a_row_by_what_followed_its_first_decision(fake, discount):
    settings = {"credit": "to_go", "discount": discount, "transcript": "fresh", "opponent_models": "dumbbot"}
    sent = await play(fake().entry(), max_game_turns=4, include_messages=True, **settings)
    turn_of = {call.messages[-1]["content"]: call.turn for record in records() for call in record.calls}
    by_turn = {}
    for group in sent:
        (turn,) = {turn_of[chat[1]["content"]] for chat in group["messages"] if chat}
        by_turn[turn] = group
    assert len(by_turn) == len(sent) and any(any(group["overrides"]) for group in sent)
    for index, record in enumerate(records()):
        outcome, moves = record.outcomes["FRANCE"], [step.moves.get("FRANCE") for step in record.steps]
        parts = sum(move.parts for move in moves if move)
        rewards = [
            s.gains["FRANCE"] - (move.faults / parts if move else 0)
            for s, move in zip(record.steps, moves, strict=True)
        ]
        assert sum(rewards) == pytest.approx(outcome.score)
        expected = [
            sum(
                r * discount ** (s.elapsed - record.steps[at].elapsed)
                for r, s in [*zip(rewards, record.steps, strict=True)][at:]
            )
            for at, move in enumerate(moves)
            if move
        ]
        turns = [step.turn for step, move in zip(record.steps, moves, strict=True) if move]
        scores = {turn: group["scores"][index] for turn, group in by_turn.items() if not group["overrides"][index]}
        assert scores == pytest.approx(dict(zip(turns, expected, strict=True)), abs=1e-6)
        for turn, group in by_turn.items():
            if group["overrides"][index] and turn[0] == "W":
                assert group["scores"][index] == pytest.approx(by_turn[f"S{int(turn[1:5]) + 1}M"]["scores"][index])


async def test_line_ups_are_drawn_by_weight_with_metrics_for_each():
    pool = [
        {"opponents": "hold", "weight": 3},
        {"opponents": ["random", "hold"], "name": "mixed"},
        {"opponents": "dumbbot", "weight": 0},
    ]
    await play((), policy="hold", opponent_pool=pool, total_steps=100, group_size=1, use_wandb=True)
    drawn = Counter(record.setup.lineup for record in records())
    assert set(drawn) == {"hold", "mixed"} and 60 < drawn["hold"] < 90
    rows = wandb_run()[2]
    assert sum(row.get("diplomacy_train/lineup/mixed/num_games", 0) for row in rows) == drawn["mixed"]
    assert any("diplomacy_train/lineup/hold/avg_score" in row for row in rows)


def test_hardest_favours_the_line_ups_that_the_policy_does_worst_against():
    league, rng = League(), random.Random(0)
    lineups = [Lineup(opponents=name) for name in ("hard", "fair", "easy", "new")]
    for _ in range(100):
        for name, mean in (("hard", -1), ("fair", 0), ("easy", 9)):
            league.observe(name, rng.gauss(mean, 1))
    hard, fair, easy, new = league.weights(lineups, hardest=True)
    assert hard == new > 1.5 * fair > 1.5 * easy > 0 and league.weights(lineups, hardest=False) == [1] * 4


async def test_even_favours_the_line_up_that_the_policy_is_a_match_for():
    pool = {"opponent_pool": ["hold", "dumbbot", "search1"], "pool_sampling": "even", "save_game_logs": True}
    await play((), policy="dumbbot", max_game_turns=3, total_steps=60, max_num_workers=1, **pool)
    drawn = Counter(record.setup.lineup for record in records()[80:])
    assert drawn["dumbbot"] > drawn["hold"] + drawn["search1"] > 0


async def test_a_line_up_with_a_search_bot_keeps_its_own_games():
    await play((), policy="dumbbot", opponent_pool=["random", "search1"], total_steps=12, group_size=1, **FORKS)
    forks = [
        (one, later) for one in records() for later in records() if one.end.snapshot == later.setup.start is not None
    ]
    assert len(forks) > 4 and all(one.setup.lineup == later.setup.lineup for one, later in forks)


async def test_a_frozen_snapshot_joins_the_pool_by_a_live_edit(fake):
    policy, env = fake(), {"total_steps": 10**6, "max_num_workers": 1, "pool_sampling": "hardest"}
    policy.adapters = ["frozen"]
    async with running(process(load(policy.entry(), opponent_pool=["hold"], **env))):
        await until(lambda: policy.decisions)
        write_config(
            policy.entry(), models={"old": policy.entry(model_name="frozen")}, opponent_pool=["hold", "old"], **env
        )
        await until(lambda: any(sample.body["model"] == "frozen" for sample in policy.decisions))
    assert {s.body["model"] for s in policy.decisions if "You are FRANCE" in s.prompt} == {MODEL}


async def test_an_opponent_is_asked_once_for_the_same_prompt_and_a_trained_seat_never_shares(fake, caplog):
    policy, rival = fake(), fake("openai")
    await play(policy.entry(), models={"rival": rival.entry()}, opponent_models="rival")
    calls = [call for record in records() for call in record.calls if call.model == "rival"]
    assert len(rival.decisions) == len({str(call.messages) for call in calls}) == sum(not call.shared for call in calls)
    assert sum("Spring 1901." in sample.prompt for sample in rival.decisions) == 6
    assert f"calls saved {len(calls) - len(rival.decisions)}" in caplog.text
    assert sum("Autumn" not in sample.prompt for sample in policy.decisions) == 4


async def test_a_bot_s_examples_are_a_model_s_very_prompts_and_datasets_loads_them(fake):
    settings = {"max_game_turns": 3, "group_size": 1, "max_token_length": 2500, "tokenizer_name": MODEL}
    examples = await play((), policy="dumbbot", **settings)
    labels = iter(message["content"] for e in examples for message in e["messages"] if message["role"] == "assistant")
    pupil = fake(reply=lambda prompt, rng: next(labels) if "You are FRANCE" in prompt else "OK")
    await play(pupil.entry(), include_messages=True, data_path_to_save_groups="pupil.jsonl", **settings)
    assert len(examples) > 1
    assert [group["messages"][0] for group in groups("pupil.jsonl")] == [example["messages"] for example in examples]
    loaded = datasets.Dataset.from_json("data/diplomacy.jsonl", cache_dir="cache")
    assert loaded[0]["messages"] == examples[0]["messages"]


async def test_a_noisy_bot_strays_while_its_labels_do_not():
    await play((), policy="hold", imitation_noise=0.3, total_steps=25)
    played = [(r.calls[0].reply, r.steps[0].moves["FRANCE"].action) for r in records()]
    assert {label for label, _ in played} == {"<orders>\nF BRE H\nA MAR H\nA PAR H\n</orders>"}
    assert 15 < sum(label != action for label, action in played) < 45


async def test_imitation_top_distils_the_best_matches_of_a_text_only_model(fake):
    examples = await play(fake("openai", model="big").entry(), imitation_top=0.25, total_steps=4)
    scores = sorted((record.outcomes["FRANCE"].score for record in records()), reverse=True)
    kept = {example["match_id"]: example["score"] for example in examples}
    assert sorted(kept.values(), reverse=True) == scores[:4] and scores[3] > scores[-1]
    assert [message["role"] for message in examples[0]["messages"]] == ["system", "user", "assistant"]
