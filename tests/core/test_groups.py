"""Rule 3, on made-up records."""

import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.core.record import Call, End, Outcome, Record, Setup, Tokens
from envs.run.sinks.atropos.groups import MASKED, groups_of

ids = st.lists(st.integers(0, 999), min_size=1, max_size=4)
rows = st.lists(st.lists(st.tuples(ids, ids), min_size=1, max_size=3), max_size=5)
cohorts = st.lists(st.tuples(st.integers(-5, 5), rows), min_size=1, max_size=5)


def record_of(score, match_rows):
    calls = [
        Call.model_construct(
            seat="ME",
            turn="",
            messages=[{"role": "user", "content": "?"}],
            reply="!",
            weight_versions=[],
            row=row,
            tokens=Tokens(prompt_ids=prompt, ids=sampled, logprobs=[-token / 8 for token in sampled]),
        )
        for row, turns in enumerate(match_rows)
        for prompt, sampled in turns
    ]
    other = Call.model_construct(seat="OTHER", tokens=Tokens(prompt_ids=[1000], ids=[1001], logprobs=[-1]))
    outcome = Outcome(score=score, parts={}, won=False, stats={}, invalid_share=0)
    setup = Setup.model_construct(cohort_id="c", match_id="m")
    return Record(setup, calls=[other, *calls], end=End(status="finished", outcomes={"ME": outcome}))


def groups_for(cohort):
    return [*groups_of([record_of(*match) for match in cohort], "ME", generation_params={}, with_messages=True)]


def as_a_trainer_sees(group):
    scores = group["scores"]
    spread = statistics.pstdev(scores) or 1
    return [
        0 if override.get("set_advantage_to_zero") else (score - statistics.fmean(scores)) / spread
        for score, override in zip(scores, group["overrides"], strict=True)
    ]


@given(cohorts)
def test_every_decision_is_trained_once_with_the_advantage_of_its_match(cohort):
    groups = groups_for(cohort)
    scores = [score for score, _ in cohort]
    assert len(groups) == max(len(match_rows) for _, match_rows in cohort)
    for index, (score, match_rows) in enumerate(cohort):
        advantage = (score - statistics.fmean(scores)) / (statistics.pstdev(scores) or 1)
        for turns, group in zip(match_rows, groups, strict=False):
            assert group["tokens"][index] == [token for prompt, sampled in turns for token in prompt + sampled]
            masks = [mask for prompt, sampled in turns for mask in [MASKED] * len(prompt) + sampled]
            assert group["masks"][index] == masks
            assert group["inference_logprobs"][index] == [1.0 if mask == MASKED else -mask / 8 for mask in masks]
            assert group["advantages"][index] == pytest.approx([advantage * (mask != MASKED) for mask in masks])
            assert as_a_trainer_sees(group)[index] == pytest.approx(advantage)


@given(cohorts)
def test_a_filler_is_the_shortest_row_up_to_one_true_token_and_has_no_gradient(cohort):
    for k, group in enumerate(groups_for(cohort)):
        assert group["scores"] == [score for score, _ in cohort]
        real = [index for index, (_, match_rows) in enumerate(cohort) if k < len(match_rows)]
        prompt, sampled = cohort[min(real, key=lambda index: len(group["tokens"][index]))][1][k][0]
        for index in set(range(len(cohort))) - set(real):
            assert group["tokens"][index] == [*prompt, sampled[0]]
            assert group["masks"][index] == [*[MASKED] * len(prompt), sampled[0]]
            assert group["inference_logprobs"][index][-1] == -sampled[0] / 8
            assert as_a_trainer_sees(group)[index] == 0 and not any(group["advantages"][index])


def test_the_survivors_of_a_cohort_keep_their_signs():
    turn = [([1], [2])]
    last = groups_for([(5, [turn] * 40), (2, [turn] * 40), (0, [turn] * 5), (-3, [turn] * 5)])[-1]
    assert as_a_trainer_sees(last) == pytest.approx([1.37, 0.34, 0, 0], abs=0.005)
