"""Two evaluations, match by match."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from envs.evaluation.intervals import Estimate, bootstrap, paired_rates
from envs.evaluation.samples import Sample

Pair = tuple[Sample, Sample]

# Below this, even differences that all point one way are no proof: five coin tosses agree once in sixteen.
FEWEST_PAIRS = 6
# The 95% interval leaves out 0 four times in five once the difference is this many standard errors.
_ERRORS_TO_TELL = 1.96 + 0.84


@dataclass(frozen=True)
class Comparison:
    """How a second evaluation differs from a first, over the matches that they share."""

    pairs: int
    # The second less the first, by metric.
    differences: dict[str, Estimate]
    # The metrics that only one side has.
    left_out: list[str]
    verdict: str


def paired(first: Sequence[Sample], second: Sequence[Sample]) -> list[Pair]:
    """The matches that both finished, with the same seed, seat and line-up. Repeats of one pair up in order."""
    waiting: dict[tuple[int, str, str], deque[Sample]] = defaultdict(deque)
    for sample in first:
        if sample.status == "finished":
            waiting[sample.seed, sample.seat, sample.lineup].append(sample)
    return [
        (partners.popleft(), sample)
        for sample in second
        if sample.status == "finished" and (partners := waiting[sample.seed, sample.seat, sample.lineup])
    ]


def compare(pairs: Sequence[Pair], only: str | None = None) -> Comparison:
    def gaps(name: str) -> list[float]:
        return [second.measures.get(name, 0) - first.measures.get(name, 0) for first, second in pairs]

    ours, theirs = ({name: value for pair in pairs for name, value in pair[side].measures.items()} for side in (0, 1))
    seeds = [first.seed for first, _ in pairs]
    differences = {
        name: paired_rates(gaps(name)) if isinstance(value, bool) else bootstrap(gaps(name), seeds)
        for name, value in ours.items()
        if name in theirs and only in (None, name)
    }
    return Comparison(
        len(pairs),
        differences,
        sorted(ours.keys() ^ theirs.keys()),
        _verdict(gaps("avg_score"), differences["avg_score"]),
    )


def _verdict(gaps: Sequence[float], score: Estimate) -> str:
    if len(gaps) < FEWEST_PAIRS or score.low is None or score.high is None:
        return f"cannot tell from {len(gaps)} matches: play at least {max(1, FEWEST_PAIRS - len(gaps))} more in each"
    if score.low > 0 or score.high < 0:
        return "better" if score.low > 0 else "worse"
    if not any(gaps):
        return "no difference: every match scored the same"
    # For a difference of next to nothing the count would be endless, so a tenth of the spread is the least sought.
    spread = statistics.stdev(gaps)
    sought = max(abs(score.mean), spread / 10)
    more = max(1, math.ceil((_ERRORS_TO_TELL * spread / sought) ** 2) - len(gaps))
    return f"cannot tell: about {float(f'{more:.2g}'):.0f} more matches in each would show a difference of {sought:.2g}"
