"""A run that cannot succeed pauses and says why."""

import asyncio

import pytest

from envs import SetupError
from envs.run.evaluate.scheduled_matches import VOIDS_TO_STOP
from envs.run.train.pause import DROPS_TO_PAUSE
from tests.proxy.test_routing import call
from tests.run.test_evaluate import evaluated
from tests.run.test_serve import serving, take
from tests.support.runs import play, records, until


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr("proxy.routing.pool._LONGEST_BACKOFF_SECONDS", 0.01)
    monkeypatch.setattr("proxy.routing.replica._FIRST_REST_SECONDS", 0.01)


def fails_on_decisions(endpoint, fault):
    endpoint.fault = lambda body: fault if len(body["prompt"]) > 3 else None


@pytest.mark.parametrize(("fault", "cause"), [(400, "HTTP 400"), ("misaligned", "usable logprobs")])
async def test_it_pauses_pays_no_opponent_and_goes_on_once_the_fault_is_mended(fake, rollout, caplog, fault, cause):
    policy, rival = fake(), fake("openai")
    fails_on_decisions(policy, fault)
    rollout.register_trainer(batch_size=4)
    settings = {"models": {"rival": rival.entry()}, "opponent_models": "rival", "max_num_workers": 1}
    async with serving(policy, rollout, **settings):
        await until(lambda: "The run is paused" in caplog.text)
        paid, failed = len(rival.decisions), policy.faults[fault]
        await until(lambda: policy.faults[fault] >= failed + 12)
        assert len(rival.decisions) == paid and caplog.text.count("is dropped") == DROPS_TO_PAUSE
        assert f"Resting {policy.url}" in caplog.text and cause in caplog.text.partition("is paused")[2]
        policy.fault = lambda body: None
        await take(rollout, 2)
    assert "The run goes on" in caplog.text


async def test_process_ends_once_a_pause_has_outlasted_its_patience(fake):
    policy = fake()
    fails_on_decisions(policy, 400)
    with pytest.raises(SetupError, match=r"paused for endpoint_patience.*HTTP 400"):
        await play(policy.entry(), total_steps=1000, max_num_workers=1, group_size=1, endpoint_patience=2)
    assert len(records()) == 2 * DROPS_TO_PAUSE


async def test_a_fault_that_no_call_shows_is_tried_again_with_one_cohort(fake, rollout, caplog, monkeypatch):
    monkeypatch.setattr("envs.run.train.pause._TRIAL_SECONDS", 0.2)
    policy = fake()
    rollout.register_trainer(batch_size=4)
    async with serving(policy, rollout, max_num_workers=1):
        await take(rollout, 1)
        policy.context = 100
        await until(lambda: rollout.batch() is None or "is paused" in caplog.text)
        policy.context = 8192
        await until(lambda: "goes on, since a cohort has finished" in caplog.text)


@pytest.mark.parametrize("fault", [400, "misaligned"])
async def test_a_replica_that_only_fails_is_rested_and_named_beside_a_good_one(fake, caplog, fault):
    bad, good = fake(), fake()
    fails_on_decisions(bad, fault)
    assert len(await play([bad.entry(), good.entry()], total_steps=12)) == 12
    assert caplog.text.count(f"Resting {bad.url}") == 1 and "void" not in caplog.text.replace("voids", "")


async def test_a_replica_whose_probes_are_unusable_too_stays_out(fake, pool_of):
    bad, good = fake(), fake()
    pool = await pool_of(bad.entry(), good.entry())
    bad.fault = lambda body: "misaligned"
    await asyncio.gather(*(call(pool, seed) for seed in range(48)))
    probed = bad.faults["misaligned"]
    await until(lambda: bad.faults["misaligned"] > probed + 1)
    assert pool.replicas[0].resting


async def test_an_evaluation_whose_matches_are_all_void_stops(fake, caplog):
    policy = fake()
    fails_on_decisions(policy, 400)
    metrics = await evaluated(policy.entry(), eval_episodes=100, max_eval_workers=1)
    assert (metrics["complete"], metrics["results"]["all"]["num_void"]) == (False, VOIDS_TO_STOP)
    assert "The evaluation stops" in caplog.text


async def test_an_answered_call_lets_one_trial_through_and_no_more(fake, rollout, caplog, monkeypatch):
    monkeypatch.setattr("envs.run.train.pause._TRIAL_SECONDS", 600)
    policy, refused = fake(), set()

    def fault(body):
        """Only the pause's own tries, which take the next seed, are answered."""
        if len(body["prompt"]) > 3 and body["seed"] - 1 not in refused:
            refused.add(body["seed"])
            return 400
        return None

    policy.fault = fault
    rollout.register_trainer(batch_size=4)
    async with serving(policy, rollout, max_num_workers=1):
        await until(lambda: caplog.text.count("one cohort will be tried") == 2)
        await asyncio.sleep(1)
    assert caplog.text.count("is dropped") == DROPS_TO_PAUSE + 1 and "The run goes on" not in caplog.text


async def test_matches_that_were_void_before_do_not_stop_a_later_sitting(fake):
    policy = fake()
    fails_on_decisions(policy, 400)
    for sittings in (1, 2):
        metrics = await evaluated(policy.entry(), eval_episodes=100, max_eval_workers=1)
        assert metrics["results"]["all"]["num_void"] == sittings * VOIDS_TO_STOP
