"""The parts of the experiments that need no model and no server."""

import argparse
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM

from benchmarks.forks import CREDITS, Match, cohort_years, row_score, study
from benchmarks.forks_agreement import correlations
from benchmarks.learning import format_lessons
from benchmarks.learning_plot import Curve, plot
from envs.diplomacy import Position, read_orders
from envs.training.credit import ToGo
from examples.grpo_trainer import MASKED, group_logprobs
from tests.support.runs import play, records


@pytest.mark.parametrize("prompts", [([5, 6, 7, 8], [5, 6, 7, 8]), ([5, 6, 7, 8], [5, 6, 9]), ([5, 6], [7])])
def test_reading_a_shared_beginning_once_changes_no_logprob_and_no_gradient(prompts):
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    model, replies = LlamaForCausalLM(LlamaConfig(vocab_size=20, **shape)), ([3, 4, 2], [3])
    tokens = [prompt + reply for prompt, reply in zip(prompts, replies, strict=True)]
    masks = [[MASKED] * len(prompt) + reply for prompt, reply in zip(prompts, replies, strict=True)]
    plain = torch.stack(
        [
            (model(torch.tensor([row[:index]])).logits[0, -1] / 0.7).log_softmax(-1)[row[index]]
            for row, prompt in zip(tokens, prompts, strict=True)
            for index in range(len(prompt), len(row))
        ]
    )
    shared = group_logprobs(model, tokens, masks, 0.7)
    torch.testing.assert_close(shared, plain)
    torch.testing.assert_close(*(torch.autograd.grad(own.sum(), [*model.parameters()]) for own in (shared, plain)))


def test_lessons_hold_only_moves_and_holds_without_their_tags():
    replies = ("A PAR - BUR\nA SPA H", "A PAR S A MAR - BUR", "F ENG C A BRE - LON")
    examples = [{"messages": [{"content": "?"}, {"content": f"<orders>\n{reply}\n</orders>"}]} for reply in replies]
    assert format_lessons(examples) == [{"messages": [{"content": "?"}, {"content": replies[0]}]}]


def test_the_plot_draws_each_run_and_each_arm_s_mean():
    svg = ElementTree.fromstring(plot({"Score": [Curve("a", [0, 1]), Curve("a", [1, 0, 1]), Curve("b", [0, 0])]}))
    lines = [line for line in svg.findall(".//{*}polyline") if line.get("stroke") != "#ddd"]
    assert len(lines) == 5
    assert len({point.split(",")[1] for point in lines[2].get("points").split()}) == 1


async def test_a_playout_is_the_match_that_the_table_plays():
    await play((), policy="dumbbot", opponent_models="dumbbot", max_game_turns=4, group_size=2)
    for record in records():
        match = Match("FRANCE", 0, Position.opening())
        for step in record.steps:
            reply = step.moves["FRANCE"].action if "FRANCE" in step.moves else ""
            match = match.after([*read_orders(reply, match.position, "FRANCE").orders], record.setup.seed)
        assert [(s.turn, s.elapsed, s.gains["FRANCE"]) for s in match.steps] == [
            (s.turn, s.elapsed, s.gains["FRANCE"]) for s in record.steps
        ]
        assert row_score(match, "F1902M", range(4), None) == pytest.approx(record.outcomes["FRANCE"].score)
        assert row_score(match, "F1902M", range(4), 0.5) == ToGo([record], "FRANCE", 0.5).scores_at("F1902M")[0]


def test_cohorts_begin_at_multiples_of_the_horizon_and_end_with_the_game():
    assert [cohort_years(horizon, 4, 5) for horizon in (None, 1, 3)] == [range(5), range(4, 5), range(3, 5)]


def test_in_the_first_year_a_horizon_as_long_as_the_game_is_the_whole_game():
    finals, advantages = study(0, argparse.Namespace(years=2, playouts=2, noise=0.5, seed=0))
    by_credit = dict(zip(CREDITS.values(), advantages[: len(CREDITS)], strict=True))
    assert finals.std() > 0 and by_credit[2, None] == pytest.approx(by_credit[None, None])


@pytest.mark.parametrize(("signal", "true"), [(1, 0.5**0.5), (0, 0)])
def test_agreement_counts_a_decision_s_worth_and_not_its_playout_s_luck(signal, true):
    rng = np.random.default_rng(0)
    worth, luck = rng.normal(size=(600, 8, 1)), rng.normal(size=(600, 8, 4))
    measured, corrected, _ = correlations(signal * worth + luck, worth + 2 * luck)
    assert (measured[0], corrected[0]) == pytest.approx((true / 2**0.5, true), abs=0.04)
