"""Under `to_go`, no row has an advantage that no decision earned."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.core.record import Call, End, Move, Outcome, Record, Setup, Step
from envs.training.credit import ToGo
from tests.support.runs import play, records

SETUP = Setup(
    game="g", match_id="m", cohort_id="c", cohort=0, index=0, seed=0, policy_seats=("A",), players={}, lineup="",
    config={}, prompts_hash=""
)  # fmt: skip


def match_of(steps, parts=None, calls=()):
    """`steps` are each a turn, the game's turns before it, and its gain."""
    move = Move(action="", parts=1, faults=0, rejected=())
    made = [Step(turn=turn, elapsed=at, moves={"A": move}, frame={}, gains={"A": gain}) for turn, at, gain in steps]
    outcome = Outcome(score=0, parts={"invalid": 0, **(parts or {})}, won=False, stats={}, invalid_share=0)
    return Record(SETUP, None, list(calls), made, End(status="finished", outcomes={"A": outcome}))


@given(
    gains=st.lists(st.integers(-3, 3), min_size=1, max_size=6), discount=st.sampled_from([1, 0.9, 0]), rng=st.randoms()
)
def test_matches_that_score_alike_at_every_moment_always_tie(gains, discount, rng):
    """Each season has retreats or not, which then book its gain; and each year may begin with builds."""

    def steps():
        for season, gain in enumerate(gains):
            if season % 2 == 0 and season and rng.random() < 0.5:
                yield f"{season} builds", season // 2, 0
            turns = [f"{season} moves", *(f"{season} {name}" for name in ("retreats", "more") if rng.random() < 0.5)]
            yield from ((turn, season // 2, gain * (turn == turns[-1])) for turn in turns)

    cohort = [match_of(steps()) for _ in range(4)]
    to_go = ToGo(cohort, "A", discount)
    for turn in {step.turn for record in cohort for step in record.steps}:
        assert len(set(to_go.scores_at(turn))) == 1, turn


def test_what_follows_a_turn_that_only_some_have_still_counts_and_what_came_a_year_before_does_not():
    with_builds = match_of([("fall", 0, 5), ("builds", 1, 0), ("spring", 1, 2)])
    without, ended = match_of([("fall", 0, 0), ("spring", 1, 1)]), match_of([("fall", 0, 9)])
    assert ToGo([with_builds, without, ended], "A", 1).scores_at("builds") == [2, 1, 0]


def test_the_length_penalty_falls_on_the_replies_that_were_long():
    calls = [
        Call(turn=turn, seat="A", model="", seed=0, messages=[], reply="", reply_tokens=n)
        for turn, n in [("1", 90), ("2", 10)]
    ]
    to_go = ToGo([match_of([("1", 0, 0), ("2", 1, 0)], {"length_penalty": -1}, calls)], "A", 1)
    assert to_go.scores_at("1") + to_go.scores_at("2") == pytest.approx([-1, -0.1])


async def test_with_only_survival_scored_no_retreat_has_an_advantage(fake):
    settings = {
        "supply_center_weight": 0,
        "win_bonus": 0,
        "invalid_penalty": 0,
        "credit": "to_go",
        "transcript": "fresh",
    }
    sent = await play(fake().entry(), opponent_models="dumbbot", max_game_turns=3, total_steps=4, **settings)
    assert {record.outcomes["FRANCE"].score for record in records()} == {0.6}
    assert any(call.turn.endswith("R") for record in records() for call in record.calls)
    assert all(len(set(group["scores"])) == 1 for group in sent)


def test_a_sibling_that_has_just_ended_brings_no_earlier_gain_back():
    cohort = [match_of([("spring", 0, 3), ("fall", 0, 0)]), match_of([("spring", 0, 0), ("fall", 0, 0)])]
    assert ToGo([*cohort, match_of([("spring", 0, 0)])], "A", 1).scores_at("fall") == [0, 0, 0]
