"""What the trainers' adapters share. Their own tests are in tests/trainers."""

import asyncio
import importlib
import threading

import pytest

import turnhall
from examples import kuhn_poker
from tests.library.support import QUIET, all_rows, sampled_spans, scripted, silent
from tests.support.fake_endpoint import MODEL
from tests.support.runs import records
from turnhall import Arena, BatchedArena, SetupError


@pytest.mark.parametrize("name", ["trl", "verifiers", "tinker", "verl", "openenv"])
def test_an_adapter_names_the_extra_that_it_lacks(name):
    with pytest.raises(ImportError, match=rf"is not installed.*pip install '\.\[{name}\]'"):
        importlib.import_module(f"turnhall.{name}")


def test_a_version_that_is_not_supported_is_named():
    turnhall.require("pydantic>=2", "any")
    with pytest.raises(SetupError, match=r"needs pydantic<2, and pydantic 2\S+ is installed"):
        turnhall.require("pydantic<2", "any")


@pytest.mark.parametrize(
    ("name", "ours", "theirs", "agreed"),
    [
        ("group_size", None, 8, 8),
        ("group_size", 8, 8, 8),
        ("group_size", 6, None, 6),
        ("group_size", 4, 8, SetupError),
        ("max_reply_tokens", 100, 200, SetupError),
        ("max_token_length", None, 2000, 2000),
        ("max_token_length", None, 40000, 4096),
        ("max_token_length", 3000, 40000, 3000),
        ("max_token_length", 3000, 2000, SetupError),
    ],
)
def test_an_unset_limit_follows_the_trainer_and_one_that_disagrees_is_refused(name, ours, theirs, agreed):
    def settings():
        return Arena("diplomacy", {"env": {name: ours} if ours else {}}, limits={name: ("its_own", theirs)}).settings

    if agreed is SetupError:
        with pytest.raises(SetupError, match=f"{name} is {ours} in the config, but its_own is {theirs}"):
            settings()
    else:
        assert getattr(settings(), name) == agreed


async def test_it_opens_once_takes_defaults_and_reseeds_its_cohorts_but_not_its_tasks():
    async def policy(ask):
        asks.append(ask)
        return ""

    asks, seeds = [], []
    for numbers in ((), (0, 5), (1, 5)):
        arena = Arena(kuhn_poker.SPEC, {"env": {"seed": 1}}, defaults={"seed": 2, "game_logs_dir": "logs"})
        await asyncio.gather(arena.open(), arena.open())
        task = arena.task(0)
        arena.reseed(*numbers)
        seeds.append((await arena.cohort(policy))[0].record.setup.seed)
        assert (arena.task(0), arena.settings.seed, arena.seats) == (task, 1, kuhn_poker.SEATS)
        await arena.aclose()
    assert (
        len(set(seeds)) == 3
        and [ask.trained for ask in asks if ask.seat == "first"] == [True] * 4 + [False] + [True] * 4
    )
    assert {ask.match_id for ask in asks} == {record.setup.match_id for record in records("logs")}


def test_a_batched_arena_samples_in_its_caller_s_thread():
    def sample(asks):
        batches.append((threading.current_thread(), len(asks)))
        return [policy.sample(ask.ids, ask.max_tokens, ask.seed) for ask in asks]

    policy, batches = scripted(), []
    with BatchedArena(Arena("diplomacy", {"env": QUIET}, MODEL)) as arena:
        assert arena.cohorts(0, sample) == []
        episodes = [episode for cohort in arena.cohorts(3, sample) for episode in cohort]
        with pytest.raises(SetupError, match="0 replies to"):
            arena.cohorts(1, lambda asks: [])
    assert len(episodes) == 12 and {thread for thread, _ in batches} == {threading.current_thread()}
    assert sum(len(sampled_spans(row)) for row in all_rows(episodes)) == sum(size for _, size in batches) == 24
    assert len(batches) < 12 and not any(thread.name == "arena" for thread in threading.enumerate())


async def test_metrics_and_why_a_batch_teaches_nothing():
    async with Arena("diplomacy", {"env": QUIET}, MODEL) as arena:
        sound, tied, void = [await arena.cohort(policy) for policy in (scripted(), silent, lambda ask: 1 / 0)]
    measured = turnhall.metrics(sound + tied + void)
    assert (measured["void_rate"], measured["tie_rate"]) == (1 / 3, 0.5)
    assert measured["avg_score"] == pytest.approx(sum(each.scores["FRANCE"] for each in sound + tied) / 8)
    assert [turnhall.why_no_gradient(each) for each in (sound + tied + void, tied[:1], [])] == [None] * 3
    assert "invalid share is 100%" in turnhall.why_no_gradient(tied + void)
    assert "ZeroDivisionError" in turnhall.why_no_gradient(void)
