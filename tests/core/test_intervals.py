"""The intervals are honest."""

import re

import numpy as np
import pytest

from envs.evaluation.comparison import compare, paired
from envs.evaluation.intervals import bootstrap, wilson
from envs.evaluation.results import results_of
from envs.evaluation.samples import Sample

TRIALS = 400


def sample(seed, score, won=False):
    measures = {"avg_score": float(score), "win_rate": won}
    return Sample(match_id="m", seed=seed, seat="A", lineup="l", status="finished", score=score, measures=measures)


@pytest.mark.parametrize("count", [3, 10, 70])
@pytest.mark.parametrize("kind", ["centres", "skewed", "rate"])
def test_they_cover_the_truth_about_95_times_in_100(kind, count):
    rng = np.random.default_rng(count)
    truth, estimate = {
        "centres": (5, lambda: bootstrap(rng.binomial(10, 0.5, count).tolist(), range(count))),
        "skewed": (4, lambda: bootstrap(rng.gamma(4, 1, count).tolist(), range(count))),
        "rate": (0.3, lambda: wilson((rng.random(count) < 0.3).tolist())),
    }[kind]
    covered = sum(low <= truth <= high for _, low, high in (estimate() for _ in range(TRIALS))) / TRIALS
    print(f"{kind}, {count} matches: {covered:.1%}")
    assert 0.9 <= covered <= 0.985


def test_a_score_that_is_nearly_always_the_same_needs_many_matches():
    rng = np.random.default_rng(0)
    for count, least in ((10, 0.7), (70, 0.9)):
        draws = (np.where(rng.random(count) < 0.87, 22, rng.uniform(10, 16, count)).tolist() for _ in range(TRIALS))
        covered = sum(low <= 20.83 <= high for _, low, high in (bootstrap(d, range(count)) for d in draws)) / TRIALS
        print(f"mostly solos, {count} matches: {covered:.1%}")
        assert covered > least


def test_equal_win_rates_in_few_pairs_prove_little():
    same = [sample(seed, seed) for seed in range(8)]
    mean, low, high = compare(paired(same, same)).differences["win_rate"]
    assert mean == 0 and low == -high < -0.2


def test_matches_that_share_a_seed_count_as_one():
    values = np.random.default_rng(0).normal(size=30).tolist()
    assert bootstrap(values * 4, [*range(30)] * 4) == pytest.approx(bootstrap(values, range(30)))


def test_three_wins_in_four():
    overall = results_of([sample(seed, 1, won=seed > 0) for seed in range(4)])["all"]
    assert [overall[f"win_rate{end}"] for end in ("", "_low", "_high")] == pytest.approx([0.75, 0.301, 0.954], abs=1e-3)


def verdict(rng, count, gap):
    first, second = ([sample(seed, rng.normal(mean)) for seed in range(count)] for mean in (0, gap))
    return compare(paired(first, second)).verdict


def test_equal_players_are_seldom_told_apart():
    rng = np.random.default_rng(1)
    told = sum(verdict(rng, 20, 0) in ("better", "worse") for _ in range(TRIALS)) / TRIALS
    print(f"told apart: {told:.1%}")
    assert told < 0.08


def test_the_matches_that_it_asks_for_are_enough():
    first = [sample(seed, 0) for seed in range(20)]
    second = [sample(seed, 0.3 + 1.4 * (-1) ** seed) for seed in range(20)]
    more = int(re.search(r"about (\d+) more", compare(paired(first, second)).verdict)[1])
    rng = np.random.default_rng(2)
    assert 0.6 < sum(verdict(rng, 20 + more, 0.3) == "better" for _ in range(50)) / 50 < 0.95


def test_repeats_of_a_deal_pair_up_once_each_whichever_comes_first():
    once, twice = [sample(seed, 0) for seed in range(4)], [sample(seed % 4, seed) for seed in range(8)]
    assert (
        [second.score for _, second in paired(once, twice)]
        == [first.score for first, _ in paired(twice, once)]
        == [0, 1, 2, 3]
    )


def test_a_share_s_interval_stays_between_0_and_1():
    shares = [{"invalid_share": share, "rejected_share": 1 - share} for share in (0.0, 0.0, 0.0, 0.1)]
    samples = [sample(seed, 1).model_copy(update={"measures": each}) for seed, each in enumerate(shares)]
    overall = results_of(samples)["all"]
    assert overall["invalid_share_low"] == 0 and 0.1 < overall["invalid_share_high"] < 0.2
    assert overall["rejected_share_high"] == 1
