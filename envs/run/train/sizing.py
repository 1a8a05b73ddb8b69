"""How many cohorts should be in play, and what to say where a batch is too small for that."""

import math
from collections.abc import Sequence

from envs.core.config.schema import POLICY, EnvConfig
from envs.core.game import Seat
from envs.run.train.scheduler import seat_players, trained_seats
from proxy.routing.pool import Pool

_BOT_COHORTS = 16


def calls_at_once(env: EnvConfig, seats: Sequence[Seat]) -> int:
    """The most calls that one cohort has out to the policy's servers, against the line-up that leaves it fewest."""
    trained = trained_seats(env, seats, 0)
    seated = ([*seat_players(seats, trained, lineup.opponents).values()] for lineup in env.training_lineups)
    return env.group_size * min(players.count(POLICY) for players in seated)


def training_slots(pool: Pool) -> int:
    return sum(replica.slots["train"] for replica in pool.replicas)


def most_in_play(env: EnvConfig, seats: Sequence[Seat], policy: Pool | None) -> int:
    if env.max_num_workers > 0:
        return env.max_num_workers
    if policy is None:
        # Where cohorts follow from earlier ones, their number in play decides which, so workers must not change it.
        follows = env.horizon or env.pool_sampling == "hardest"
        return _BOT_COHORTS * (1 if follows else max(1, env.workers))
    if env.max_num_workers_per_node:
        return env.max_num_workers_per_node * len(policy.replicas)
    # Twice over, since a match also spends time on its opponents and on its slowest seat.
    return math.ceil(2 * training_slots(policy) / calls_at_once(env, seats))


def small_batch_warning(env: EnvConfig, batch_size: int, rows_a_cohort: float) -> str | None:
    if batch_size >= 2 * rows_a_cohort:
        return None
    enough = math.ceil(2 * rows_a_cohort / env.group_size) * env.group_size
    return (
        "A batch holds under two cohorts, so a step learns from few games and the endpoints idle. "
        f"Raise the trainer's batch_size to {enough} or more, or play shorter cohorts: see horizon."
    )
