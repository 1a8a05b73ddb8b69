"""What can be checked of workers with no Ray running."""

import asyncio
import dataclasses
import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs import SetupError
from envs.run.play.ray.game_bundle import GameBundle
from envs.run.play.ray.grant import Grant
from envs.run.play.ray.worker_pools import Allowance, share_of
from proxy.endpoint import Endpoint
from proxy.errors import CapReached
from proxy.routing.budget import Budget
from tests.support.runs import load, play


@given(workers=st.integers(1, 40), spare=st.integers(0, 600), port=st.integers(1, 9999))
def test_the_shares_add_up_to_an_endpoint_s_limits(workers, spare, port):
    limits = {"num_max_requests_at_once": workers + spare, "num_requests_for_eval": 64, "requests_per_minute": 500}
    shares = [share_of(Endpoint(base_url=f"http://gpu:{port}", **limits), index, workers) for index in range(workers)]
    for name, limit in limits.items():
        parts = [getattr(share, name) for share in shares]
        assert sum(parts) == pytest.approx(limit) and min(parts) > 0 and max(parts) - min(parts) <= 1


async def test_a_call_waits_for_more_allowance_until_the_money_is_spent():
    allowance = Allowance(cap=1, spent=1)
    call = asyncio.create_task(allowance.admit())
    await asyncio.sleep(0)
    allowance.renew(1, spent_out=False)
    await asyncio.sleep(0)
    assert not call.done()
    allowance.renew(2, spent_out=False)
    await call
    allowance.renew(2, spent_out=True)
    with pytest.raises(CapReached):
        await allowance.admit()


def test_money_that_a_worker_may_yet_spend_goes_to_no_other():
    budget, (slow, quick) = Budget(cap=8), (grants := [Grant(), Grant()])
    assert [grant.renew(budget, grants) for grant in grants] == [4, 4]
    quick.note(budget, spent=4, heard=4)
    assert slow.renew(budget, grants) == 2
    assert quick.renew(budget, grants) == 4, "the slow one has not heard, and may have spent its 4"
    slow.note(budget, spent=0, heard=2)
    assert quick.renew(budget, grants) == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"workers": -1}, "env.workers"),
        ({"ray_address": "head:6379"}, "no effect without workers"),
        ({"workers": 1, "ray_address": "head"}, "HOST:PORT"),
        ({"workers": 1, "ray_address": "ray://head:10001"}, "HOST:PORT"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(SetupError, match=message):
        load([], **settings)


async def test_a_run_that_workers_cannot_share_is_refused_before_ray_starts(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(SetupError, match=r"num_max_requests_at_once is 2 .* too few for 3 workers"):
        await play(fake().entry(num_max_requests_at_once=2), workers=3)
    with pytest.raises(SetupError, match="cannot see the weights_dir"):
        await play({"server_type": "local", "weights_dir": "weights"}, workers=1, ray_address="head:6379")
    with pytest.raises(SetupError, match=r"needs the `ray` extra.*pip install '\.\[ray\]'"):
        await play([], policy="hold", workers=1, ray_address="auto")


def test_a_node_with_other_code_is_refused():
    bundle = GameBundle(**dict.fromkeys((field.name for field in dataclasses.fields(GameBundle)), "another release"))
    with pytest.raises(SetupError, match="Install the same turnhall on every node"):
        bundle.unpack(pickle)
