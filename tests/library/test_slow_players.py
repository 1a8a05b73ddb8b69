"""Bots that think for long, and rewards that wait for a judge."""

import asyncio
import sqlite3
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from envs.core import reward
from envs.diplomacy.spec import SPEC
from examples import kuhn_poker
from tests.library.support import QUIET, silent
from tests.support.runs import play, records
from turnhall import Arena, SetupError

PATIENCE = 300
THIS = "tests.library.test_slow_players"
asked = []


@pytest.fixture(autouse=True)
def _with_no_pause_between_attempts(monkeypatch):
    monkeypatch.setattr(reward, "_FIRST_BACKOFF_SECONDS", 0)
    asked.clear()


def kuhn(bot):
    return Arena(kuhn_poker.SPEC, {"env": {"training_seats": "second", "opponent_models": "x"}}, players={"x": bot})


async def test_other_matches_are_played_while_a_bot_thinks():
    thinking, done = threading.Event(), threading.Event()

    def ponderous(view, rng):
        thinking.set()
        assert done.wait(PATIENCE)
        return "bet"

    async with kuhn(ponderous) as arena:
        held = asyncio.create_task(arena.play(arena.task(0), silent))
        await asyncio.to_thread(thinking.wait, PATIENCE)
        other = await arena.play(arena.task(1).replace('"x"', '"bold"'), silent)
        assert not other.void and not held.done()
        done.set()
        assert not (await held).void


async def test_a_bot_that_waits_thinks_for_many_matches_at_once():
    together, calls = threading.Barrier(3, timeout=PATIENCE), []

    def remote(view, rng):
        calls.append(view)
        time.sleep(0.2) if len(calls) == 1 else together.wait()
        return "bet"

    async with kuhn(remote) as arena:
        assert not any(episode.void for episode in await arena.cohort(silent)) and len(calls) == 4


async def test_a_game_s_own_slow_bot_is_never_called_twice_at_once():
    inside = []

    def stateful(view, rng):
        inside.append(view)
        time.sleep(0.05)
        asked.append(len(inside))
        inside.pop()
        return "bet"

    spec = replace(kuhn_poker.SPEC, bots={"engine": stateful})
    async with Arena(spec, {"env": {"training_seats": "second", "opponent_models": "engine"}}) as arena:
        await arena.cohort(silent)
    assert asked == [1] * 4


async def test_one_error_does_not_keep_a_slow_bot_on_the_event_loop():
    def flaky_bot(view, rng):
        asked.append(threading.current_thread() is threading.main_thread())
        if len(asked) == 1:
            raise ConnectionError
        time.sleep(0.05)
        return "bet"

    async with kuhn(flaky_bot) as arena:
        await arena.cohort(silent)
    assert asked == [False, True, False, False, False]


async def test_an_async_bot_is_awaited_for_many_matches_at_once():
    together = asyncio.Barrier(4)

    async def remote(view, rng):
        await together.wait()
        return "bet"

    async with asyncio.timeout(PATIENCE), kuhn(remote) as arena:
        assert {episode.record.steps[0].moves["first"].action for episode in await arena.cohort(silent)} == {"bet"}


async def test_a_quick_bot_comes_onto_the_event_loop_and_one_that_turns_slow_leaves_it(monkeypatch):
    monkeypatch.setattr("envs.core.bot_player._SLOW_SECONDS", PATIENCE)
    on_the_loop = []

    def bot(view, rng):
        on_the_loop.append(threading.current_thread() is threading.main_thread())
        return "bet"

    async with kuhn(bot) as arena:
        for _ in range(3):
            await arena.cohort(silent)
        monkeypatch.setattr("envs.core.bot_player._SLOW_SECONDS", 0)
        await arena.cohort(silent)
    assert on_the_loop == [False] * 8 + [True] * 5 + [False] * 3


async def test_a_bot_that_cannot_leave_its_thread_plays_as_it_would_have():
    book = sqlite3.connect(":memory:")

    def bookish(view, rng):
        choice = rng.choice(["pass", "bet"])
        return book.execute("select ?", [choice]).fetchone()[0]

    async with kuhn(bookish) as ours, kuhn("random") as plain:
        for number in range(6):
            first, second = [await arena.play(arena.task(number), silent) for arena in (ours, plain)]
            assert first.record.steps == second.record.steps


async def test_bots_play_the_same_matches_in_threads(monkeypatch):
    env = {"policy": "dumbbot", "opponent_models": "dumbbot", "max_game_turns": 3, "total_steps": 3}
    await play((), game_logs_dir="loop", **env)
    monkeypatch.setattr("envs.core.bot_player._SLOW_SECONDS", 0)
    await play((), game_logs_dir="threads", **env)
    assert [(r.steps, r.end) for r in records("threads")] == [(r.steps, r.end) for r in records("loop")]


@pytest.mark.parametrize("wrap", [lambda judge: judge, lambda judge: lambda record, seat: judge(record, seat)])
async def test_an_async_reward_runs_for_many_matches_at_once_and_for_the_policy_s_seats_only(wrap):
    together = asyncio.Barrier(8)

    async def judge(record, seat):
        asked.append(seat)
        await together.wait()
        return {"style": len(seat)}

    config = {"env": QUIET | {"training_seats": ["FRANCE", "ITALY"], "invalid_penalty": 0}}
    async with asyncio.timeout(PATIENCE), Arena("diplomacy", config, reward=wrap(judge)) as arena:
        episodes = await arena.cohort(silent)
    assert Counter(asked) == {"FRANCE": 4, "ITALY": 4} and episodes[0].scores == {"FRANCE": 6, "ITALY": 5}
    assert "centers" in episodes[0].record.outcomes["TURKEY"].parts


async def test_a_plain_reward_is_asked_for_every_seat_and_its_failure_ends_the_call():
    async with Arena("diplomacy", {"env": QUIET}, reward=lambda record, seat: asked.append(seat) or 1) as arena:
        await arena.play(arena.task(0), silent)
    assert tuple(asked) == SPEC.seats
    async with Arena("diplomacy", {"env": QUIET}, reward=lambda record, seat: 1 / 0) as arena:
        with pytest.raises(SetupError, match="ZeroDivisionError"):
            await arena.cohort(silent)


async def flaky(record, seat):
    asked.append(record)
    tries = sum(each is record for each in asked)
    if tries == 1:
        raise ConnectionError
    return float("nan") if tries == 2 else record.setup.index


async def fails_in_cohort_1(record, seat):
    asked.append(record.setup.match_id)
    if (record.setup.cohort, record.setup.index) == (1, 0):
        raise ConnectionError("the judge is away")
    return record.setup.index


async def always_fails(record, seat):
    raise ConnectionError("the judge is away")


async def test_it_is_tried_again_on_the_same_record(fake):
    policy = fake()
    (group,) = await play(policy.entry(), scoring=f"{THIS}:flaky", invalid_penalty=0)
    assert group["scores"] == [0, 1, 2, 3] and len(asked) == 12
    assert len(policy.decisions) == sum(len(record.calls) for record in records()) and len(records()) == 4


async def test_a_cohort_that_it_cannot_score_is_dropped_counted_and_never_played_again(fake, caplog):
    sent = await play(fake().entry(), scoring=f"{THIS}:fails_in_cohort_1", total_steps=3)
    assert sorted(group["group_overrides"]["cohort_id"][-1] for group in sent) == ["0", "2", "3"]
    assert len(records()) == 16 and [r.end.reward_failed for r in records() if r.void] == [True]
    assert max(Counter(asked).values()) == reward.ATTEMPTS and "cohorts unscored 1" in caplog.text
    async with Arena("diplomacy", {"env": QUIET}, reward=fails_in_cohort_1) as arena:
        whole, dropped = [await arena.cohort(silent) for _ in range(2)]
    assert not any(e.void for e in whole) and all("the judge is away" in e.void and not e.scores for e in dropped)


async def test_a_run_of_those_stops_the_run(fake):
    stop = r"the last 5 cohorts or matches could not be scored.*the judge is away"
    with pytest.raises(SetupError, match=stop):
        await play(fake().entry(), scoring=f"{THIS}:always_fails", total_steps=1000, max_num_workers=1)
    assert len(records()) == 20
    async with Arena("diplomacy", {"env": QUIET}, reward=always_fails) as arena:
        with pytest.raises(SetupError, match=stop):
            await arena.evaluate(silent)


async def test_an_evaluation_scores_such_a_match_later_with_no_new_call():
    async def policy(ask):
        calls.append(ask)
        return ""

    calls, config = [], {"env": QUIET | {"eval_episodes": 3}}

    async def judge(record, seat):
        return 1 / (record.setup.cohort + len(asked))

    async with Arena("diplomacy", config, reward=judge) as arena:
        assert (await arena.evaluate(policy, "eval"))["results"]["all"]["num_void"] == 1
        asked.append("mended")
        assert (await arena.evaluate(policy, "eval"))["results"]["all"]["num_completed"] == 3
    assert len(calls) == 6 and len(list(Path("eval/records").iterdir())) == 3
