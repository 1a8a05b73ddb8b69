"""`credit: value`: a cohort forks at one decision, which the game's value scores."""

import statistics

import pytest

from benchmarks.forks import Match
from envs import SetupError
from envs.core.catalog import find_game
from envs.diplomacy import Position, read_orders
from examples import grpo_trainer
from tests.library.support import all_rows, scripted
from tests.run.test_ways_of_training import cohorts
from tests.support.fake_endpoint import MODEL
from tests.support.runs import load, play, records, trained_spans
from turnhall import Arena, advantages

VALUE = {"credit": "value", "max_game_turns": 2, "max_num_workers": 1, "opponent_models": "dumbbot"}


def first_moves(cohort, seat="FRANCE"):
    return [record.steps[0].moves[seat].action for record in cohort]


async def test_each_cohort_is_one_decision_and_the_game_goes_on_from_one_of_its_matches(fake):
    policy = fake()
    sent = await play(policy.entry(), total_steps=7, **VALUE)
    assert [len(trained_spans(group)) for group in sent] == [4] * 7 and len(policy.decisions) == 28
    turns = [cohort[0].steps[0].turn for cohort in cohorts()]
    assert turns[:2] == ["S1901M", "F1901M"] and "F1902M" in turns and turns.count("S1901M") == 2
    for earlier, later in zip(cohorts(), cohorts()[1:], strict=False):
        assert later[0].setup.start in [record.end.snapshot for record in earlier]
        assert len({str(record.start.frame) for record in later}) == 1


async def test_a_score_is_the_mean_value_against_the_same_draws_less_the_penalty(fake):
    policy = fake(reply=lambda prompt, rng: rng.choice(["A MAR - SPA", "A PAR - BUR\nF BRE - MAO\nA MAR H", "Hm."]))
    (group,) = await play(policy.entry(), value_draws=5, group_size=8, **VALUE)
    opening, draws = Position.opening(), records()[0].end.draws
    assert len({str(draw) for draw in draws}) == 5 and all(record.end.draws == draws for record in records())
    drawn = [{power: read_orders(text, opening, power).orders for power, text in draw.items()} for draw in draws]
    expected = [
        Match("FRANCE", 0, opening).value([*read_orders(text, opening, "FRANCE").orders], drawn, years=2)
        - record.outcomes["FRANCE"].invalid_share
        for text, record in zip(first_moves(records()), records(), strict=True)
    ]
    assert group["scores"] == pytest.approx(expected, abs=1e-5) and len(set(group["scores"])) == 3


async def test_taking_a_centre_is_worth_more_than_not(fake):
    policy = fake(reply=lambda prompt, rng: f"A PAR H\nF BRE H\nA MAR {rng.choice(['- SPA', 'H'])}")
    (group,) = await play(policy.entry(), group_size=8, **VALUE)
    by_move = {"SPA" in text: score for text, score in zip(first_moves(records()), group["scores"], strict=True)}
    assert by_move[True] > by_move[False] + 0.1


async def test_advantages_are_centred_and_not_scaled_on_every_way_out(fake):
    (group,) = await play(fake().entry(), **VALUE)
    centred = [score - statistics.fmean(group["scores"]) for score in group["scores"]]
    assert [max(row, key=abs) for row in group["advantages"]] == pytest.approx(centred) != [0] * 4
    assert grpo_trainer.advantages(group) == pytest.approx(centred)
    async with Arena("diplomacy", {"env": VALUE}, MODEL) as arena:
        episodes = await arena.cohort(scripted())
    assert [row.advantage for row in all_rows(episodes)] == pytest.approx(centred)
    assert [each["FRANCE"] for each in advantages(episodes)] == pytest.approx(centred)


async def test_the_draws_are_of_the_seated_opponents_and_are_asked_and_paid_for_once(fake):
    rival = fake("openai")
    models = {"rival": rival.entry(input_price_per_million=1, output_price_per_million=1)}
    await play(fake().entry(), models=models, value_draws=3, **VALUE | {"opponent_models": ["rival", *["hold"] * 5]})
    assert len(rival.decisions) == 1 + 3 and sum(record.end.cost > 0 for record in records()) == 1
    assert all(" - " not in draw["TURKEY"] for draw in records()[0].end.draws)
    assert len({draw["AUSTRIA"] for draw in records()[0].end.draws}) == 3


async def test_in_self_play_every_seat_has_a_group_and_the_draws_give_no_rows(fake):
    policy, seats = fake(), ["FRANCE", "ITALY"]
    sent = await play(policy.entry(), training_seats=seats, value_draws=2, **VALUE)
    assert [(group["group_overrides"]["seat"], len(trained_spans(group))) for group in sent] == [(s, 4) for s in seats]
    assert len(policy.decisions) == 2 * 4 + 2 * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"negotiation_rounds": 1}, "knows nothing of press"),
        ({"scoring": "mine:reward"}, "never by your reward mine:reward"),
        ({"horizon": 1}, "takes no horizon"),
        ({"scoring": "draw_size"}, "credit: value cannot be used"),
        ({"credit": "match", "value_draws": 2}, "value_draws has no effect"),
        ({"spec": find_game("hearts")}, "hearts offers no value"),
    ],
)
def test_what_the_value_cannot_serve_is_refused_by_name(fake, settings, message):
    with pytest.raises(SetupError, match=message):
        load(fake().entry(), **{"credit": "value"} | settings)


def test_a_trainer_that_plays_each_match_by_itself_is_refused():
    with pytest.raises(SetupError, match=r"credit: value .* train with serve, TRL"):
        Arena("diplomacy", {"env": VALUE}, MODEL).check_tasks_suffice()


async def test_an_evaluation_still_plays_whole_games(fake):
    async with Arena("diplomacy", {"env": VALUE | {"eval_episodes": 1, "use_wandb": False}}, MODEL) as arena:
        await arena.evaluate(scripted(), "eval")
    (record,) = records("eval/records")
    assert record.steps[-1].turn[1:5] == "1902" and "value" not in record.outcomes["FRANCE"].parts
