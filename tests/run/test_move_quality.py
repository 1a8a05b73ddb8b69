"""`move_quality`: the value that a policy's decisions give away against the expert's."""

import statistics

import pytest

from envs import SetupError
from envs.core.catalog import find_game
from envs.diplomacy import Position, read_orders
from tests.run.test_evaluate import evaluated, played
from tests.support.runs import load, play, records

REVIEWED = {"move_quality": True, "opponent_models": "dumbbot", "max_game_turns": 2, "eval_episodes": 2}


async def test_a_better_player_gives_less_away():
    results = [await evaluated(folder=bot, policy=bot, **REVIEWED) for bot in ("hold", "dumbbot", "search3")]
    hold, dumbbot, expert = (each["results"]["all"]["avg_value_loss"] for each in results)
    assert hold > dumbbot > 0.1 > abs(expert)


async def test_every_decision_is_reviewed_and_the_worst_are_reported_with_legal_better_orders(capsys):
    metrics = await evaluated(policy="random", **REVIEWED)
    losses = []
    for record in records("eval/records"):
        reviews, opening = record.end.reviews, Position.opening()
        assert [review.turn for review in reviews] == [step.turn for step in record.steps if "FRANCE" in step.moves]
        assert len(read_orders(reviews[0].better, opening, "FRANCE").orders) == 3
        losses.append([review.loss for review in reviews])
    mean = statistics.fmean(map(statistics.fmean, losses))
    assert metrics["results"]["all"]["avg_value_loss"] == pytest.approx(mean, abs=1e-5)
    assert metrics["worst_decisions"][0]["loss"] == max(map(max, losses))
    assert "Worst decisions" in capsys.readouterr().out


async def test_it_changes_no_play_passes_over_press_and_leaves_training_alone(fake):
    settings = REVIEWED | {"negotiation_rounds": 1, "max_game_turns": 1}
    await evaluated(fake().entry(), "with", **settings)
    await evaluated(fake().entry(), "without", **settings | {"move_quality": False})
    assert played("with") == played("without")
    assert not any("press" in review.turn for review in records("with/records")[0].end.reviews)
    await play(fake().entry(), **settings)
    assert records()[0].end.reviews is None


async def test_an_evaluation_is_reviewed_throughout_or_not_at_all():
    await evaluated(policy="hold", **REVIEWED | {"move_quality": False, "eval_episodes": 1})
    with pytest.raises(SetupError, match="move_quality"):
        await evaluated(policy="hold", **REVIEWED)


def test_a_game_with_no_expert_is_refused(fake):
    with pytest.raises(SetupError, match="hearts has no expert"):
        load(fake().entry(), spec=find_game("hearts"), move_quality=True)
