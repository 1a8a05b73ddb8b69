"""Ratings on the Elo scale, from a Bradley-Terry model with a term for each seat.

Each two seats of a match make one comparison, which the higher score wins, and a tie is half a win. The odds of a win
are exp(the difference of the entrants' strengths + the difference of the seats' advantages).
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special, stats

from envs.core.game import Seat
from envs.core.scoring import share_won
from envs.evaluation.intervals import Estimate

ANCHOR_RATING = 1000
_ELO = 400 / math.log(10)
# A normal prior with this spread keeps the rating of an entrant finite that wins or loses every comparison.
_PRIOR_ELO = 1000
# Of the first entrant, the second entrant, the first's seat and the second's.
_SIGNS = np.array([1.0, -1.0, 1.0, -1.0])

Vector = NDArray[np.float64]


class Placing(NamedTuple):
    """One finished match: who sat in each seat, and what each scored. Matches with one seed are not independent."""

    seed: int
    entrants: Mapping[Seat, str]
    scores: Mapping[Seat, float]


class Ratings(NamedTuple):
    """The rating of each entrant that has played, and what each seat is worth in Elo points against the mean seat."""

    entrants: dict[str, Estimate]
    seats: dict[Seat, float]


def rate(matches: Sequence[Placing], anchor: str) -> Ratings:
    """The ratings, each with the 95% interval of its distance from the anchor. None, until the anchor has played."""
    names = list(dict.fromkeys(name for match in matches for name in match.entrants.values()))
    if anchor not in names:
        return Ratings({}, {})
    names = [anchor, *(name for name in names if name != anchor)]
    seats = list(dict.fromkeys(seat for match in matches for seat in match.entrants))
    model = _Model(matches, names, seats)
    best, _ = model.fit(np.zeros(len(names) + len(seats)), held=[0])
    spans = [(0.0, 0.0), *model.intervals(best, range(1, len(names)))]
    return Ratings(
        {
            name: Estimate(*(ANCHOR_RATING + _ELO * float(value) for value in (strength, *span)))
            for name, strength, span in zip(names, best, spans, strict=False)
        },
        {seat: _ELO * float(advantage) for seat, advantage in zip(seats, best[len(names) :], strict=True)},
    )


class _Model:
    """The likelihood of the comparisons. Its terms are the entrants' strengths, the anchor's first, and the seats'."""

    def __init__(self, matches: Sequence[Placing], names: Sequence[str], seats: Sequence[Seat]) -> None:
        of_name = {name: index for index, name in enumerate(names)}
        of_seat = {seat: index for index, seat in enumerate(seats, start=len(names))}
        pairs = [(match, *pair) for match in matches for pair in itertools.combinations(match.entrants, 2)]
        terms = [(of_name[m.entrants[a]], of_name[m.entrants[b]], of_seat[a], of_seat[b]) for m, a, b in pairs]
        self._size = len(names) + len(seats)
        # Comparisons with the same terms are summed, so a fit costs no more for more matches.
        self._terms, kinds = np.unique(terms, axis=0, return_inverse=True)
        self._kinds = kinds.ravel()
        # A match's comparisons overlap. With this weight they count for just what a ranking of equals tells.
        self._weights = np.array([3 / (len(match.entrants) + 1) for match, _, _ in pairs])
        self._won = np.array([share_won(match.scores[a], match.scores[b]) for match, a, b in pairs])
        self._seeds = np.unique([match.seed for match, _, _ in pairs], return_inverse=True)[1]
        self._counts = np.bincount(self._kinds, self._weights)
        self._wins = np.bincount(self._kinds, self._weights * self._won)
        # Strengths are drawn to their own mean, so the choice of anchor only shifts the scale.
        self._prior = np.eye(self._size) * (_ELO / _PRIOR_ELO) ** 2
        self._prior[: len(names), : len(names)] -= (_ELO / _PRIOR_ELO) ** 2 / len(names)

    def fit(self, start: Vector, held: Sequence[int]) -> tuple[Vector, float]:
        """The likeliest terms with those at `held` as they are in `start`, and their loss."""
        free, terms = np.setdiff1d(np.arange(self._size), held), start.copy()

        def loss(values: Vector) -> tuple[float, Vector]:
            terms[free] = values
            value, slope = self._loss(terms)
            return value, slope[free]

        def curvature(values: Vector) -> Vector:
            terms[free] = values
            return np.asarray(self._curvature(terms)[np.ix_(free, free)])

        found = optimize.minimize(loss, start[free], jac=True, hess=curvature, method="trust-exact")
        terms[free] = found.x
        return terms, float(found.fun)

    def intervals(self, best: Vector, indexes: Sequence[int]) -> list[tuple[float, float]]:
        """Profile-likelihood intervals, which hold where an entrant never loses.

        Each is widened where the results vary more from seed to seed than the model expects.
        """
        covariance = np.zeros((self._size, self._size))
        covariance[1:, 1:] = np.linalg.inv(self._curvature(best)[1:, 1:])
        pulls = self._slopes_by_seed(best) @ covariance
        # With few comparisons for each term, the fit takes up some of the noise that it should allow for.
        comparisons = float(self._counts.sum())
        spare = max(comparisons - (self._size - 2), comparisons / 2)
        quantile, least = stats.norm.ppf(0.975) * math.sqrt(comparisons / spare), self._loss(best)[0]

        def end(index: int, side: int) -> float:
            variance = covariance[index, index]
            allowed = quantile * math.sqrt(max(1, (pulls[:, index] ** 2).sum() / variance))
            # Where the other terms would go if the loss were a parabola, for each standard error of this one.
            stride = side * covariance[index] / math.sqrt(variance)

            def excess(errors: float) -> float:
                loss = self.fit(best + errors * stride, held=[0, index])[1] if errors else least
                return float(math.sqrt(2 * max(0, loss - least)) - allowed)

            far = 1.2 * allowed
            while excess(far) < 0:
                far *= 2
            return float(best[index] + optimize.brentq(excess, 0, far, xtol=1e-3) * stride[index])

        return [(end(index, -1), end(index, 1)) for index in indexes]

    def _loss(self, terms: Vector) -> tuple[float, Vector]:
        """The negative logarithm of the posterior, and its gradient."""
        odds = terms[self._terms] @ _SIGNS
        loss = self._counts @ np.logaddexp(0, odds) - self._wins @ odds + terms @ self._prior @ terms / 2
        misses = self._counts * special.expit(odds) - self._wins
        slope = np.bincount(self._terms.ravel(), np.outer(misses, _SIGNS).ravel(), self._size)
        return float(loss), slope + self._prior @ terms

    def _curvature(self, terms: Vector) -> Vector:
        chance = special.expit(terms[self._terms] @ _SIGNS)
        cells = self._terms[:, :, None] * self._size + self._terms[:, None, :]
        amounts = np.outer(self._counts * chance * (1 - chance), np.outer(_SIGNS, _SIGNS))
        return np.bincount(cells.ravel(), amounts.ravel(), self._size**2).reshape(self._size, -1) + self._prior

    def _slopes_by_seed(self, terms: Vector) -> Vector:
        """For each seed, the gradient of the loss of its own matches."""
        own = self._terms[self._kinds]
        misses = self._weights * (special.expit(terms[own] @ _SIGNS) - self._won)
        slopes = np.zeros((self._seeds.max() + 1, self._size))
        np.add.at(slopes, (self._seeds[:, None], own), np.outer(misses, _SIGNS))
        return slopes
