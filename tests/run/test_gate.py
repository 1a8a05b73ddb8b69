"""Rule 7, against a simulated queue and trainer."""

from hypothesis import given
from hypothesis import strategies as st

from envs.run.sinks.atropos.gate import Backlog, Gate


@given(
    batch=st.integers(1, 64),
    max_batches=st.integers(0, 4),
    allocation=st.sampled_from([0, 0.25, 1]),
    foreign=st.integers(0, 500),
    sizes=st.lists(st.integers(1, 100), min_size=1, max_size=8),
    rng=st.randoms(),
)
def test_the_trainer_is_never_starved(batch, max_batches, allocation, foreign, sizes, rng):
    """Whatever the cohorts' sizes, and whichever of them tie or are dropped."""
    gate, own, in_play = Gate(batch, max_batches, allocation), 0, 0
    for _ in range(100):
        while in_play < 50 and gate.is_open(Backlog(own + foreign, own), in_play):
            in_play += 1
        can_step = own + foreign >= batch and own >= int(allocation * batch)
        assert in_play or can_step
        if can_step and (not in_play or rng.random() < 0.5):
            ours = min(own, batch)
            own, foreign = own - ours, foreign - (batch - ours)
        else:
            in_play, rows, fate = in_play - 1, rng.choice(sizes), rng.choice(["sent", "sent", "tied", "dropped"])
            if fate != "dropped":
                gate.observe(rows)
            own += rows * (fate == "sent")


@given(batch=st.integers(1, 64), max_batches=st.integers(1, 4), rows=st.integers(1, 100), rng=st.randoms())
def test_the_backlog_stays_within_a_cohort_of_the_bound(batch, max_batches, rows, rng):
    gate, queued, in_play = Gate(batch, max_batches), 0, 0
    for _ in range(100):
        while gate.is_open(Backlog(queued, queued), in_play):
            in_play += 1
        assert max_batches * batch <= queued + in_play * rows < max_batches * batch + rows or gate.mean_rows is None
        if in_play and rng.random() < 0.7:
            gate.observe(rows)
            in_play, queued = in_play - 1, queued + rows
        elif queued >= batch:
            queued -= batch


def test_only_one_cohort_plays_until_the_first_has_ended():
    gate = Gate(512, 3)
    assert gate.is_open(Backlog(0, 0), 0) and not gate.is_open(Backlog(0, 0), 1)
    gate.observe(64)
    assert gate.cohorts_allowed == 24
    assert gate.is_open(Backlog(0, 0), 23) and not gate.is_open(Backlog(0, 0), 24)
