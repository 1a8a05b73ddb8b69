"""The queue: who goes first and where, and what happens when a replica fails."""

import asyncio
import itertools
import time

import pytest
from aiohttp import web

from proxy.calls import Caller, Request
from proxy.endpoint import Sampling
from proxy.errors import GaveUp
from proxy.routing.pool import ATTEMPTS
from tests.support.runs import until


def call(pool, seed=0, caller=None):
    return asyncio.ensure_future(pool.call(Request(4, Sampling(), seed, ids=[5, 6, 7, 8]), caller or Caller()))


def seeds(endpoint):
    return [sample.body["seed"] for sample in endpoint.samples if sample.prompt_ids == [5, 6, 7, 8]]


async def test_slots_are_filled_and_never_exceeded(fake, pool_of):
    small, large = fake(), fake()
    pool = await pool_of(small.entry(num_max_requests_at_once=2), large.entry(num_max_requests_at_once=5))
    small.delay = large.delay = lambda: 0.2
    await asyncio.gather(*(call(pool) for _ in range(20)))
    assert (small.most_in_flight, large.most_in_flight) == (2, 5)


async def test_older_cohorts_go_first(fake, pool_of):
    endpoint = fake()
    pool = await pool_of(endpoint.entry(num_max_requests_at_once=1))
    await asyncio.gather(*(call(pool, cohort, Caller(priority=cohort)) for cohort in (9, 5, 7, 1, 3)))
    assert seeds(endpoint) == [9, 1, 3, 5, 7]


async def test_evaluation_has_slots_of_its_own(fake, pool_of):
    endpoint = fake()
    pool = await pool_of(endpoint.entry(num_max_requests_at_once=1, num_requests_for_eval=1))
    endpoint.fault = lambda body: "hang" if body["seed"] == 0 else None
    stuck, waiting = call(pool), call(pool, 1)
    await call(pool, 2, Caller(lane="eval"))
    assert seeds(endpoint) == [2]
    stuck.cancel()
    await waiting
    assert pool.replicas[0].busy.total() == 0


async def test_a_seat_sticks_to_its_replica_until_that_is_overloaded(fake, pool_of):
    pool = await pool_of(fake().entry(), fake().entry())
    tickets = [Caller() for _ in range(4)]
    homes = [{(await call(pool, caller=caller)).replica for _ in range(5)} for caller in tickets]
    assert [len(home) for home in homes] == [1] * 4 and len(set.union(*homes)) == 2
    crowd = await asyncio.gather(*(call(pool, caller=Caller(home=pool.replicas[0])) for _ in range(60)))
    assert 15 < sum(served.replica == pool.replicas[1].label for served in crowd) < 30


async def test_requests_per_minute_spaces_calls_in_order(fake, pool_of):
    endpoint = fake()
    pool = await pool_of(endpoint.entry(requests_per_minute=1200))
    began = time.monotonic()
    await asyncio.gather(*(call(pool, seed) for seed in range(9)))
    assert time.monotonic() - began >= 8 * 0.05
    assert seeds(endpoint) == list(range(9))


async def test_a_rate_limit_is_waited_out_however_often_it_comes(fake, pool_of):
    endpoint, arrivals = fake(), []
    pool = await pool_of(endpoint.entry())

    def fault(body):
        arrivals.append(time.monotonic())
        return web.Response(status=429, headers={"Retry-After": "0.3"}) if len(arrivals) <= ATTEMPTS else None

    endpoint.fault = fault
    assert (await call(pool)).retries == ATTEMPTS
    assert all(later - earlier >= 0.3 for earlier, later in itertools.pairwise(arrivals))


@pytest.mark.parametrize("fault", [500, 504, "cut", "malformed", "hang", "abort", 503, 429])
async def test_a_failed_call_goes_to_the_other_replica(fake, pool_of, fault):
    bad, good = fake(), fake()
    pool = await pool_of(bad.entry(), good.entry())
    pool.replicas[0].endpoint = pool.replicas[0].endpoint.model_copy(update={"timeout": 1})
    bad.fault = lambda body: fault
    served = await call(pool, caller=Caller(home=pool.replicas[0]))
    assert (served.replica, served.retries) == (good.url, 1)


async def test_a_replica_that_always_fails_is_rested_and_probed_back_in(fake, pool_of):
    bad, good = fake(), fake()
    pool = await pool_of(bad.entry(), good.entry())
    bad.fault = lambda body: 504
    served = [await call(pool) for _ in range(40)]
    assert {each.replica for each in served} == {good.url}
    assert sum(each.retries for each in served) == 3
    bad.fault = lambda body: None
    await until(lambda: not pool.replicas[0].resting)
    assert (await call(pool)).replica == bad.url


async def test_retries_are_bounded_and_there_is_one_layer_of_them(fake, pool_of):
    endpoint = fake()
    pool = await pool_of(endpoint.entry(api_key="sk-very-secret"))
    endpoint.fault = lambda body: 500 if body["seed"] == 77 else None
    with pytest.raises(GaveUp, match=r"HTTP 500.*\[key\]"):
        await call(pool, 77)
    assert endpoint.faults[500] == ATTEMPTS


async def test_calls_wait_loudly_through_an_outage(fake, pool_of, caplog):
    endpoint = fake()
    pool = await pool_of(endpoint.entry())
    endpoint.stop()
    calls = asyncio.gather(*(call(pool, seed) for seed in range(5)))
    await until(lambda: "No replica of model has served" in caplog.text)
    endpoint.start()
    await calls
    assert sorted(seeds(endpoint)) == list(range(5))


@pytest.mark.parametrize("fault", [503, 429, "abort"])
async def test_patience_runs_out(fake, pool_of, fault):
    endpoint = fake()
    pool = await pool_of(endpoint.entry(), patience=0.5)
    endpoint.fault = lambda body: fault
    began = time.monotonic()
    with pytest.raises(GaveUp):
        await call(pool)
    assert time.monotonic() - began >= 0.5


async def test_a_replica_that_is_down_at_start_up_joins_later(fake, pool_of):
    late = fake("sglang")
    late.stop()
    pool = await pool_of(late.entry(), fake().entry())
    await call(pool)
    late.start()
    await until(lambda: not pool.replicas[0].resting)
    assert (await call(pool)).replica == late.url


async def test_the_newest_adapter_is_followed(fake, pool_of):
    endpoint = fake()
    pool = await pool_of(endpoint.entry(adapter="newest"))
    await call(pool)
    endpoint.adapters = ["step_9", "step_10", "frozen_99"]
    await pool.replicas[0].follow_adapter()
    assert (await call(pool)).reply.weight_versions == ("step_10",)
    endpoint.adapters = ["step_11"]  # The old one is unloaded before we look again.
    await call(pool)
    assert [s.body["model"] for s in endpoint.samples if len(s.prompt_ids) == 4] == [
        endpoint.model,
        "step_10",
        "step_11",
    ]


async def test_a_replica_that_holds_its_calls_is_warned_of(fake, pool_of, caplog, monkeypatch):
    monkeypatch.setattr("proxy.routing.replica.SILENCE_SECONDS", 0.2)
    paused = fake("sglang")
    pool = await pool_of(paused.entry())
    paused.fault = lambda body: "hang"
    held = call(pool)
    await until(lambda: "holds 1 calls and has answered none" in caplog.text)
    assert pool.replicas[0].is_silent
    held.cancel()


async def test_training_and_evaluation_take_turns_at_a_rate_limit(fake, pool_of):
    endpoint = fake()
    pool = await pool_of(endpoint.entry(requests_per_minute=600))
    await asyncio.gather(
        *(call(pool, seed, Caller(lane="train" if seed < 10 else "eval")) for seed in (0, 1, 2, 10, 11))
    )
    assert seeds(endpoint) == [0, 10, 1, 11, 2]
