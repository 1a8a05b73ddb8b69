"""Which cohort comes next: its seed, its trained seats, its opponents and its start."""

import itertools
import logging
import random
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import JsonValue

from envs.core.config.schema import Config, EnvConfig
from envs.core.game import Seat, Snapshot
from envs.core.prompts import Prompts
from envs.core.record import End, Setup
from envs.core.search_bot import SearchBot
from envs.core.seating import seat_players, trained_seats
from envs.core.seeds import derive_seed, match_seed
from envs.core.spec import GameSpec
from envs.run.train.league import League
from envs.run.train.start_positions import load_starts
from envs.run.train.task import Task
from proxy.errors import SetupError

log = logging.getLogger(__name__)


class Scheduler:
    """The source of cohorts. It learns from those that end, for forks and for the league."""

    def __init__(self, spec: GameSpec[Any], env: EnvConfig, prompts: Prompts) -> None:
        self._spec = spec
        self._env = env
        self._prompts = prompts
        self._seats = spec.seats_in(env)
        # Names begin with the time, so that records sort by age and two runs never share a file.
        self.run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
        # The config that was last seen, and its form for a record, which is slow to make.
        self._public: tuple[Config[EnvConfig], dict[str, JsonValue]] | None = None
        self._numbers = itertools.count()
        # Sets this run's seeds apart from those of others with the same `seed`.
        self.stream: tuple[int, ...] = ()
        self._league = League()
        # The start positions, by the trained seats that they are for.
        self._starts: dict[tuple[Seat, ...], list[Snapshot]] = {}
        # The forks that wait to be played, by those seats and by `_kept_for`.
        self._forks: dict[tuple[tuple[Seat, ...], tuple[str, ...]], deque[Snapshot]] = defaultdict(deque)

    async def load_starts(self) -> None:
        """Read the config's start_positions, if it has any, for new games to start from."""
        if not self._env.start_positions:
            return
        starts = await load_starts(self._spec, self._env, self._prompts)
        for trained in dict.fromkeys(trained_seats(self._env, self._seats, n) for n in range(len(self._seats))):
            self._starts[trained] = [start.snapshot for start in starts if start.playing.intersection(trained)]
            if not self._starts[trained]:
                raise SetupError(
                    f"start_positions: {', '.join(trained)} is out of the game in all of them. Add others."
                )
        log.info("New games start from %d position(s).", len(starts))

    def next_cohort(self, config: Config[EnvConfig]) -> list[Setup]:
        task = self._draw(config.env, self.stream, next(self._numbers), self._league, self._forks)
        return self.setups(task, config, range(config.env.group_size))

    def fixed_task(self, number: int) -> Task:
        """The task of that number as it would be if no cohort had ended: no fork, and the pool's own weights."""
        return self._draw(self._env, (), number, League(), {})

    def setups(self, task: Task, config: Config[EnvConfig], indices: Iterable[int]) -> list[Setup]:
        """A setup for each of those matches of a task's cohort."""
        if self._public is None or self._public[0] is not config:
            self._public = config, config.public()
        cohort_id = f"{self.run_id}-c{task.number:06d}"
        first = Setup(
            game=task.game,
            match_id="",
            cohort_id=cohort_id,
            cohort=task.number,
            index=0,
            seed=task.seed,
            policy_seats=task.policy_seats,
            players=task.players,
            lineup=task.lineup,
            opponents=task.opponents,
            start=task.start,
            horizon=task.horizon,
            draws=self._env.value_draws if self._env.credit == "value" else None,
            config=self._public[1],
            prompts_hash=self._prompts.hash,
        )
        return [first.model_copy(update={"index": i, "match_id": f"{cohort_id}-m{i}"}) for i in indices]

    def take_back(self, setup: Setup, ends: Sequence[End]) -> None:
        """Learn from a cohort's finished matches, and keep one match's end as a later cohort's start."""
        self._league.learn(setup, ends)
        # By the seed alone: going on from the best match would train on positions that the policy rarely earns.
        drawn = ends[derive_seed(setup.seed, "fork") % len(ends)]
        if drawn.snapshot and not all(drawn.outcomes[seat].out for seat in setup.policy_seats):
            self._forks[setup.policy_seats, self._kept_for(setup.opponents)].append(drawn.snapshot)

    def _kept_for(self, opponents: tuple[str, ...]) -> tuple[str, ...]:
        """Search bots judge each other by a game's past, so their line-ups keep their games. Others share theirs."""
        return opponents if any(isinstance(self._spec.bots.get(name), SearchBot) for name in opponents) else ()

    def _draw(
        self,
        env: EnvConfig,
        stream: tuple[int, ...],
        number: int,
        league: League,
        forks: Mapping[tuple[tuple[Seat, ...], tuple[str, ...]], deque[Snapshot]],
    ) -> Task:
        seed = match_seed("train", env.seed, *stream, number)
        # Runs side by side, such as a trainer's ranks, begin their rotations at other seats.
        rng, trained = (
            random.Random(derive_seed(seed, "schedule")),
            trained_seats(env, self._seats, number + sum(stream)),
        )
        lineup = league.draw(env, rng)
        waiting, starts = forks.get((trained, self._kept_for(lineup.opponents))), self._starts.get(trained)
        return Task(
            game=self._spec.name,
            number=number,
            seed=seed,
            policy_seats=trained,
            players=seat_players(self._seats, trained, lineup.opponents),
            lineup=lineup.label,
            opponents=lineup.opponents,
            start=waiting.popleft() if waiting else rng.choice(starts) if starts else None,
            horizon=env.horizon,
        )
