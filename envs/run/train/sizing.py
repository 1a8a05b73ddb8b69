"""How many cohorts should be in play, and what to say where a batch is too small for that."""

import logging
import math
from collections.abc import Sequence

from envs.core.config.parts import POLICY
from envs.core.config.schema import EnvConfig
from envs.core.game import Seat
from envs.core.seating import seat_players, trained_seats
from envs.run.models.pools import ModelPools
from envs.run.sinks.atropos.gate import Gate
from proxy.routing.pool import Pool

log = logging.getLogger(__name__)

_BOT_COHORTS = 16


def calls_at_once(env: EnvConfig, seats: Sequence[Seat]) -> int:
    """The most calls that one cohort has out to the policy's servers, against the line-up that leaves it fewest."""
    trained = trained_seats(env, seats, 0)
    seated = ([*seat_players(seats, trained, lineup.opponents).values()] for lineup in env.training_lineups)
    return env.group_size * min(players.count(POLICY) for players in seated)


def training_slots(pool: Pool) -> int:
    return sum(replica.slots["train"] for replica in pool.replicas)


def most_in_play(env: EnvConfig, seats: Sequence[Seat], policy: Pool | None) -> int:
    """The most cohorts that may be in play at once."""
    if env.max_num_workers > 0:
        return env.max_num_workers
    if policy is None:
        # Where cohorts follow from earlier ones, their number in play decides which, so workers must not change it.
        follows = env.horizon or env.credit == "value" or env.pool_sampling != "weighted"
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


class SizingAdvice:
    """The line in `serve`'s log that says whether the gate lets the endpoints be busy."""

    def __init__(self, gate: Gate, pools: ModelPools, seats: Sequence[Seat]) -> None:
        self._gate = gate
        self._pools = pools
        self._seats = seats
        self._rows_then = 0.0

    def give_if_due(self) -> None:
        """It is due once the first cohort has ended, and again when cohorts have grown or shrunk by half."""
        gate, rows = self._gate, self._gate.mean_rows
        if rows is None or self._rows_then / 1.5 < rows < self._rows_then * 1.5:
            return
        self._rows_then, env, policy = rows, self._pools.current.config.env, self._pools.policy.sampler
        cohorts = min(gate.cohorts_allowed, most_in_play(env, self._seats, policy))
        log.info(
            "%.0f rows a cohort, %.1f cohorts a batch. "
            "The gate allows %d cohorts, or %d calls at once, for the policy's %d slots.",
            *(rows, gate.batch_size / rows, cohorts, cohorts * calls_at_once(env, self._seats), training_slots(policy)),
        )
        if warning := small_batch_warning(env, gate.batch_size, rows):
            log.warning("%s", warning)
