"""Which groups make a batch, and what environments are told. These run the server's rules with no HTTP."""

import json
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.rollout_server.exchange import Exchange, Limits
from envs.rollout_server.mixing import Claim, shares
from envs.rollout_server.overview import overview
from envs.rollout_server.roll_call import SILENCE_SECONDS
from envs.rollout_server.store import Store
from envs.rollout_server.wire import Environment, Refusal, Trainer
from envs.run.sinks.atropos.gate import Backlog, Gate
from tests.rollout_server.posts import group, labels


class Floor:
    """An exchange with a trainer, and a clock that moves when it is told to."""

    def __init__(self, batch_size, **limits):
        self.now = 0
        self.exchange = Exchange(Store(None), Limits(patience_seconds=60, **limits), lambda: self.now)
        self.exchange.register_trainer(Trainer("", "", batch_size, -1, "", 0, 0, -1))
        self.batch()

    def join(self, name, weight=1, size=4, allocation=None, bound=None):
        return self.exchange.register_environment(Environment(100, name, weight, size, allocation, bound))["env_id"]

    def poll(self, *env_ids):
        return [self.exchange.status_of(env_id) for env_id in env_ids][-1]

    def post(self, *groups):
        self.exchange.post(json.dumps(groups).encode(), None, is_list=True)

    def batch(self):
        cut = self.exchange.next_batch()
        if cut.groups:
            self.exchange.served(cut)
        return [json.loads(self.exchange.store.body(each.id)) for each in cut.groups]

    def mix(self):
        return Counter(each["env_id"] for each in self.batch())


def test_oldest_first_with_a_cohort_s_groups_together_as_far_as_they_fit():
    floor = Floor(12)
    one, twin = floor.join("game"), floor.join("game")
    floor.post(group(1, one, cohort="a"), group(2, twin, cohort="b"), group(3, one, cohort="a"))
    floor.post(group(4, twin, cohort="c"), group(5, twin, cohort="b"), group(6, one))
    assert [labels(floor.batch()) for _ in range(3)] == [[1, 3, 2], [5, 4, 6], []]


@pytest.mark.parametrize(("weights", "mix"), [((3, 1), (12, 4)), ((1, 1), (8, 8)), ((-1, 3), (4, 12))])
def test_every_batch_is_shared_by_the_weights_whoever_posted_first(weights, mix):
    floor = Floor(64)
    for env_id, weight in enumerate(weights):
        floor.post(*[group(0, floor.join(f"game {env_id}", weight))] * 100)
    assert [floor.mix() for _ in range(6)] == [dict(enumerate(mix))] * 6


def test_a_share_smaller_than_a_group_comes_right_over_several_batches():
    floor = Floor(8)
    for name, weight in (("heavy", 7), ("light", 1)):
        floor.post(*[group(0, floor.join(name, weight))] * 40)
    assert sum((floor.mix() for _ in range(16)), Counter()) == {0: 28, 1: 4}


def test_one_that_was_away_earns_no_credit_by_it():
    floor = Floor(16)
    steady, late = floor.join("steady"), floor.join("late")
    floor.post(*[group(0, steady)] * 40)
    assert [floor.mix() for _ in range(5)] == [{steady: 4}] * 5
    floor.post(*[group(0, late)] * 40)
    assert floor.mix() == {steady: 2, late: 2}


@pytest.mark.parametrize("allocation", [None, 0.5])
@pytest.mark.parametrize("end", ["killed", "signed off"])
def test_a_batch_waits_for_a_live_environment_and_not_for_a_dead_one(allocation, end):
    floor = Floor(16)
    fast, slow = floor.join("fast"), floor.join("slow", allocation=allocation)
    floor.post(*[group(0, fast)] * 8, group(0, slow))
    floor.poll(fast, slow)
    assert not floor.mix() and floor.poll(slow)["wanted"] and not floor.poll(fast)["wanted"]
    if end == "killed":
        floor.now += SILENCE_SECONDS
    else:
        floor.exchange.disconnect(slow)
    assert floor.poll(fast).items() >= {("batch_share", 1), ("backlog_rows", 36), ("unallocated_fraction", 1)}
    assert floor.mix() == {fast: 3, slow: 1}


def test_one_that_polls_but_never_posts_holds_the_others_up_once():
    floor = Floor(16)
    fast, stuck = floor.join("fast"), floor.join("stuck")
    for floor.now in (0, 1000):  # While there is nothing else to serve, it is not late.
        assert floor.poll(stuck, fast) and not floor.mix()
    floor.post(*[group(0, fast)] * 12)
    for floor.now, mix in ((1000, {}), (1059, {}), (1060, {fast: 4}), (1061, {fast: 4})):
        assert floor.poll(stuck, fast) and floor.mix() == mix
    floor.post(group(0, stuck))
    assert floor.poll(stuck, fast)["batch_share"] == 0.5 and not floor.mix()


def test_a_piece_that_fits_no_batch_holds_up_nothing():
    floor = Floor(8)
    env_id = floor.join("game")
    floor.poll(env_id)
    floor.post(group(1, env_id, rows=3), *(group(label, env_id) for label in range(2, 6)))
    assert [labels(floor.batch()) for _ in range(3)] == [[2, 3], [4, 5], []]


def test_a_game_that_filled_the_queue_alone_is_not_left_to_grow_stale():
    floor = Floor(64)
    floor.post(*[group(0, floor.join("early", 1, bound=3))] * 48)
    late = floor.join("late", 3, bound=3)
    for _ in range(8):
        floor.post(*[group(0, late)] * ((144 - floor.poll(late)["self_queue_size"] * 4) // 4))
        assert floor.batch()
    shown = overview(floor.exchange)
    assert max(each["max_age_steps"] for each in shown["served"]) <= 6 and not shown["environments"][0]["queued_rows"]


@pytest.mark.parametrize("scale", [1, 2])
def test_a_slow_environment_with_larger_groups_gets_its_share(scale):
    floor, rows = Floor(12 * scale), Counter()
    fast, slow = floor.join("fast", size=4 * scale), floor.join("slow", size=6 * scale)
    floor.post(*[group(0, fast, 4 * scale)] * 100)
    while floor.exchange.store.run.step < 30:
        rows.update(each["env_id"] for each in floor.batch() for _ in each["tokens"])
        if floor.poll(fast, slow)["wanted"]:
            floor.post(group(0, slow, 6 * scale))
    assert rows == {fast: 180 * scale, slow: 180 * scale}


def test_after_a_restart_all_count_as_alive_until_they_fall_silent():
    floor = Floor(16)
    live, _ = floor.join("live"), floor.join("dead", allocation=0.5)
    floor.exchange = Exchange(floor.exchange.store, Limits(), lambda: floor.now)
    for floor.now, share in ((0, 0.5), (SILENCE_SECONDS, 1)):
        status = floor.poll(live)
        assert status["batch_share"] == status["env_weight"] == status["unallocated_fraction"] == share


def test_an_allocation_counts_once_however_many_processes_hold_it():
    floor = Floor(16)
    status = floor.poll(floor.join("twin", allocation=0.5), floor.join("twin", allocation=0.5), floor.join("other"))
    assert status["batch_share"] == status["unallocated_fraction"] == 0.5


def test_a_full_queue_from_which_no_batch_can_be_cut_takes_what_it_lacks():
    floor = Floor(12, queue_bytes=1)
    env_id = floor.join("game")
    floor.post(*(group(0, env_id, rows) for rows in (4, 6, 4)))
    with pytest.raises(Refusal, match="full"):
        floor.post(group(0, env_id))
    assert not floor.batch()
    floor.post(group(0, env_id))
    assert floor.mix() == {env_id: 3}


def test_the_overview_shows_the_queue_the_mix_and_the_age():
    floor = Floor(16)
    floor.post(*[group(0, floor.join("heavy", 3))] * 7, *[group(0, floor.join("light"))] * 2)
    floor.batch(), floor.batch()
    shown = overview(floor.exchange)
    assert (shown["step"], shown["queue"]["groups"], shown["queue"]["rows"]) == (2, 1, 4)
    mix = [(each["name"], each["served_share"], each["queued_rows"]) for each in shown["environments"]]
    assert mix == [("heavy", 0.75, 4), ("light", 0.25, 0)]
    ages = [(each["step"], each["environment"], each["rows"], each["max_age_steps"]) for each in shown["served"]]
    assert ages == [(1, "heavy", 12, 0), (1, "light", 4, 0), (2, "heavy", 12, 1), (2, "light", 4, 1)]


claims = st.builds(Claim, st.floats(0.01, 100), st.sampled_from([0, 0, 0.1, 0.5, 1]))


@given(st.dictionaries(st.integers(), claims, min_size=1, max_size=6))
def test_shares_add_up_and_keep_allocations(claimed):
    share = shares(claimed)
    assert sum(share.values()) == pytest.approx(1)
    scale = max(1, sum(claim.allocation for claim in claimed.values()))
    assert all(share[key] >= claim.allocation / scale - 1e-9 for key, claim in claimed.items())


@settings(max_examples=60)
@given(
    kinds=st.lists(
        st.tuples(st.sampled_from("ab"), st.integers(1, 3), st.sampled_from([2, 4, 6]), st.integers(1, 3)),
        min_size=1,
        max_size=4,
    ),
    max_batches=st.integers(0, 3),
    rng=st.integers().map(random.Random),
)
def test_serves_at_any_speeds_never_starve_the_trainer_and_together_keep_the_bound(kinds, max_batches, rng):
    """Each has a name, a weight, a group size and the groups of a cohort. The clock stands still."""
    floor, gates, in_play = Floor(24), [Gate(24, max_batches) for _ in kinds], Counter()
    for name, weight, size, _ in kinds:
        floor.poll(floor.join(name, weight, size))
    cohort_rows, speeds = [size * groups for *_, size, groups in kinds], [rng.uniform(0.1, 1) for _ in kinds]
    posted, served, queued_rows = 0, [], 0
    while floor.exchange.store.run.step < 6:
        batch = floor.batch() if not in_play.total() or rng.random() < 0.3 else []
        assert sum(len(each["tokens"]) for each in batch) in (0, 24)
        served, queued_rows = served + labels(batch), queued_rows - 24 * bool(batch)
        for env_id, gate in enumerate(gates):
            status = floor.poll(env_id)
            backlog, gate.share = Backlog(status["backlog_rows"], 0, status["wanted"]), status["batch_share"]
            while gate.is_open(backlog, in_play[env_id]):
                in_play[env_id] += 1
        assert batch or in_play.total()
        expected = queued_rows + sum(rows * in_play[env_id] for env_id, rows in enumerate(cohort_rows))
        assert max_batches < 2 or expected <= max_batches * 24 + sum(cohort_rows)
        for env_id, (*_, size, groups) in enumerate(kinds):
            if in_play[env_id] and rng.random() < speeds[env_id]:
                floor.post(*(group(posted + number, env_id, size) for number in range(groups)))
                gates[env_id].observe(cohort_rows[env_id])
                in_play[env_id], posted, queued_rows = in_play[env_id] - 1, posted + groups, queued_rows + size * groups
    assert len(set(served)) == len(served)
