"""How well each way of giving credit agrees with what a decision is worth at the game's end.

    python -m benchmarks.forks [--positions N] [--playouts N] [--years N] [--noise P] [--seed N]

At each position the policy draws several decisions, and each is played out to the end many times. A playout
also gets the advantage that training would give it, in a cohort that began where that way's cohorts begin.
"""

import argparse
import random
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.forks_agreement import report
from envs.core.record import End, Outcome, Record, Setup, Step
from envs.core.reward import PENALTY_PART
from envs.core.scoring import DECIMALS, standardised
from envs.core.seeds import derive_seed
from envs.diplomacy.bots import BOTS
from envs.diplomacy.bots.searching import prepare, values_around
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.rules.board import FIRST_YEAR, POWERS
from envs.diplomacy.rules.orders import Order
from envs.diplomacy.rules.position import Position
from envs.diplomacy.scoring import standing
from envs.training.credit import ToGo

DECISIONS = 8
CONFIG = DiplomacyConfig()


class Credit(NamedTuple):
    horizon: int | None = None
    # None is `credit: match`.
    discount: float | None = None


CREDITS = {
    "Whole games, `match`": Credit(),
    "Whole games, `to_go`": Credit(discount=1),
    "Whole games, `to_go`, `discount: 0.5`": Credit(discount=0.5),
    "`horizon: 2`": Credit(horizon=2),
    "`horizon: 1`": Credit(horizon=1),
}
# Under `credit: value`: whether the advantages are scaled.
VALUED = {"`value`, scaled": True, "`value`": False}


@lru_cache(maxsize=1024)
def opponents_orders(position: Position, seat: str, seed: int) -> dict[str, list[Order]]:
    """As in a cohort, they draw from the seed, the power and the turn."""
    return {
        power: BOTS["dumbbot"](position, power, random.Random(derive_seed(seed, power, position.name)))
        for power in POWERS
        if power != seat and position.orders_owed(power)
    }


@dataclass(frozen=True)
class Match:
    """A match so far. It never changes, so any number of playouts can go on from it, far faster than at a table."""

    seat: str
    noise: float
    position: Position
    seasons_lived: int = 0
    steps: tuple[Step, ...] = ()

    @property
    def elapsed(self) -> int:
        return self.position.year - FIRST_YEAR + (self.position.season == "W")

    @cached_property
    def score(self) -> float:
        return sum(standing(CONFIG, self.position, self.seat, self.seasons_lived).parts.values())

    def decide(self, seed: int, index: int) -> list[Order]:
        rng = random.Random(derive_seed(seed, self.seat, self.position.name, index))
        return BOTS["random" if rng.random() < self.noise else "dumbbot"](self.position, self.seat, rng)

    def after(self, own: list[Order], seed: int) -> "Match":
        before = self.position
        position = before.adjudicate(opponents_orders(before, self.seat, seed) | {self.seat: own})
        lived = before.season not in ("W", position.season) and bool(position.centers[self.seat])
        later = replace(self, position=position, seasons_lived=self.seasons_lived + lived)
        gains = {self.seat: round(later.score - self.score, DECIMALS)}
        step = Step(turn=before.name, elapsed=self.elapsed, moves={}, frame={}, gains=gains)
        return replace(later, steps=(*self.steps, step))

    def value(self, own: list[Order], draws: list[dict[str, list[Order]]], years: int) -> float:
        """As under `credit: value`."""
        values = [values_around(self.position, FIRST_YEAR + years - 1, draw | {self.seat: own}) for draw in draws]
        return round(fmean(after[self.seat] - before[self.seat] for before, after in values), DECIMALS)

    def play(self, stop: Callable[["Match"], bool], seed: int, index: int) -> "Match":
        match = self
        while not (stop(match) or match.position.completed):
            match = match.after(match.decide(seed, index), seed)
        return match

    def until_year(self, elapsed: int, seed: int, index: int = 0) -> "Match":
        return self.play(lambda match: match.elapsed >= elapsed, seed, index)

    def until_turn(self, turn: str, seed: int, index: int = 0) -> "Match":
        return self.play(lambda match: match.position.name == turn, seed, index)


def cohort_years(horizon: int | None, year: int, years: int) -> range:
    """The years, from 0, of the cohort that plays `year`."""
    first = year - year % (horizon or years)
    return range(first, min(years, first + (horizon or years)))


def row_score(match: Match, turn: str, span: range, discount: float | None) -> float:
    steps = [step for step in match.steps if step.elapsed in span]
    score = round(sum(step.gains[match.seat] for step in steps), DECIMALS)
    if discount is None:
        return score
    outcome = Outcome(score=score, parts={PENALTY_PART: 0}, won=False, stats={}, invalid_share=0)
    record = Record(Setup.model_construct(), steps=steps, end=End(status="finished", outcomes={match.seat: outcome}))
    # A solo can end a match before the turn.
    return ToGo([record], match.seat, discount).scores_at(turn)[0] if any(s.turn == turn for s in steps) else 0.0


def study(number: int, options: argparse.Namespace, attempt: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """One position's final scores, by decision and playout; and its advantages, by credit too."""
    year, seed = number // 2 % options.years, derive_seed(options.seed, number, attempt)
    turn, seat = f"{'SF'[number % 2]}{FIRST_YEAR + year}M", POWERS[number % len(POWERS)]
    opening = Match(seat, options.noise, Position.opening())
    here = opening.until_turn(turn, seed)
    if here.position.completed or not here.position.units[seat]:
        return study(number, options, attempt + 1)

    # The cohort's other matches part from this one where the cohort began.
    spans = {name: cohort_years(credit.horizon, year, options.years) for name, credit in CREDITS.items()}
    others = {
        span: [opening.until_year(span.start, seed).until_turn(turn, seed, i) for i in range(1, CONFIG.group_size)]
        for span in dict.fromkeys(spans.values())
    }
    decisions = [here.decide(derive_seed(seed, "decision"), index) for index in range(DECISIONS)]
    rivals = [here.decide(seed, index) for index in range(1, CONFIG.group_size)]
    finals = np.empty((DECISIONS, options.playouts))
    advantages = np.empty((len(CREDITS) + len(VALUED), *finals.shape))
    for playout in range(options.playouts):
        luck = derive_seed(seed, "playout", playout)
        ended = {
            span: [match.until_year(span.stop, luck, index) for index, match in enumerate(matches, start=1)]
            for span, matches in others.items()
        }
        draws = [opponents_orders(here.position, seat, derive_seed(luck, "draw", n)) for n in range(CONFIG.value_draws)]
        rival_values = [here.value(orders, draws, options.years) for orders in rivals]
        for decision, orders in enumerate(decisions):
            values = [here.value(orders, draws, options.years), *rival_values]
            advantages[len(CREDITS) :, decision, playout] = [standardised(values, scaled=s)[0] for s in VALUED.values()]
            own = here.after(orders, luck).until_year(options.years, luck)
            finals[decision, playout] = own.score
            for way, (name, credit) in enumerate(CREDITS.items()):
                scores = [row_score(match, turn, spans[name], credit.discount) for match in (own, *ended[spans[name]])]
                advantages[way, decision, playout] = standardised(scores)[0]
    return finals, advantages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--positions", type=int, default=200, help="spread evenly over the movement phases and seats")
    parser.add_argument("--playouts", type=int, default=10, help="of each decision")
    parser.add_argument("--years", type=int, default=5, help="in a whole game")
    parser.add_argument("--noise", type=float, default=0.3, help="the chance that the policy decides at random")
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    if min(options.positions, options.playouts, options.years) < 2 or not 0 <= options.noise <= 1:
        parser.error("--positions, --playouts and --years must be at least 2, and --noise from 0 to 1")
    prepare()
    with ProcessPoolExecutor() as pool:
        finals, advantages = zip(*pool.map(partial(study, options=options), range(options.positions)), strict=True)
    report(np.stack(finals), dict(zip([*CREDITS, *VALUED], np.stack(advantages, axis=1), strict=True)), "`horizon: 1`")


if __name__ == "__main__":
    main()
