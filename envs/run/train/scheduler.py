"""Which cohort comes next: its seed, its trained seats, its opponents and its start."""

import itertools
import random
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from envs.core.config.schema import POLICY, Config, EnvConfig
from envs.core.game import Seat, Snapshot
from envs.core.record import End, Setup
from envs.core.seeds import derive_seed, match_seed
from envs.run.train.league import League
from envs.run.train.start_positions import StartPosition
from proxy.errors import SetupError


def trained_seats(env: EnvConfig, seats: Sequence[Seat], cohort: int) -> tuple[Seat, ...]:
    return (seats[cohort % len(seats)],) if env.training_seats == ("rotate",) else env.training_seats


def seat_players(seats: Sequence[Seat], policy_seats: Sequence[Seat], lineup: Sequence[str]) -> dict[Seat, str]:
    opponents = itertools.cycle(lineup)
    return {
        seat: POLICY if seat in policy_seats else next(opponents) for seat in seats if lineup or seat in policy_seats
    }


def claim_start(folder: Path) -> int:
    """A number that no earlier `serve` with this folder has had, even one that is starting right now."""
    claims = folder / ".starts"
    claims.mkdir(parents=True, exist_ok=True)
    number = 0
    while True:
        try:
            (claims / str(number)).mkdir()
            return number
        except FileExistsError:
            number += 1


class Scheduler:
    def __init__(self, game: str, seats: Sequence[Seat], prompts_hash: str) -> None:
        self._game = game
        self._seats = seats
        self._prompts_hash = prompts_hash
        # Names begin with the time, so that records sort by age and two runs never share a file.
        self.run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
        self._numbers = itertools.count()
        # Sets this run's seeds apart from those of others with the same `seed`.
        self.stream: tuple[int, ...] = ()
        self._league = League()
        # Both by the trained seats that they are for.
        self._starts: dict[tuple[Seat, ...], list[Snapshot]] = {}
        self._forks: dict[tuple[Seat, ...], deque[Snapshot]] = defaultdict(deque)

    def begin_games_from(self, starts: Sequence[StartPosition], env: EnvConfig) -> None:
        for trained in dict.fromkeys(trained_seats(env, self._seats, n) for n in range(len(self._seats))):
            self._starts[trained] = [start.snapshot for start in starts if start.playing.intersection(trained)]
            if not self._starts[trained]:
                raise SetupError(
                    f"start_positions: {', '.join(trained)} is out of the game in all of them. Add others."
                )

    def next_cohort(self, config: Config[EnvConfig]) -> list[Setup]:
        env, number = config.env, next(self._numbers)
        seed = match_seed("train", env.seed, *self.stream, number)
        rng, trained = random.Random(derive_seed(seed, "schedule")), trained_seats(env, self._seats, number)
        lineup = self._league.draw(env, rng)
        forks, starts = self._forks[trained], self._starts.get(trained)
        cohort_id = f"{self.run_id}-c{number:06d}"
        first = Setup(
            game=self._game,
            match_id="",
            cohort_id=cohort_id,
            cohort=number,
            index=0,
            seed=seed,
            policy_seats=trained,
            players=seat_players(self._seats, trained, lineup.opponents),
            lineup=lineup.label,
            opponents=lineup.opponents,
            start=forks.popleft() if forks else rng.choice(starts) if starts else None,
            horizon=env.horizon,
            config=config.public(),
            prompts_hash=self._prompts_hash,
        )
        return [first.model_copy(update={"index": i, "match_id": f"{cohort_id}-m{i}"}) for i in range(env.group_size)]

    def take_back(self, setup: Setup, ends: Sequence[End]) -> None:
        """Learn from a whole cohort, and keep one match's end as a later cohort's start."""
        for end, seat in itertools.product(ends, setup.policy_seats):
            self._league.observe(setup.lineup, end.outcomes[seat].score)
        # By the seed alone: going on from the best match would train on positions that the policy rarely earns.
        drawn = ends[derive_seed(setup.seed, "fork") % len(ends)]
        if drawn.snapshot and not all(drawn.outcomes[seat].out for seat in setup.policy_seats):
            self._forks[setup.policy_seats].append(drawn.snapshot)
