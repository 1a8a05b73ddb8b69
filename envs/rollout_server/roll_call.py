"""Which environments there are, which of them are alive, and what share of a batch each has."""

from collections.abc import Callable, Iterable

from envs.rollout_server.mixing import Claim, shares
from envs.rollout_server.store import Store

# The environment of groups that carry no env_id.
UNNAMED = -1
# Environments ask for their status five or ten times a second.
SILENCE_SECONDS = 5
_LEAST_WEIGHT = 1e-6


class RollCall:
    """The run's environments, and when each was last heard from.

    Processes that register with one name, weight and allocation are one environment, so that adding a `serve` does
    not change the mix. An environment goes by the env_id of the first of them.
    """

    def __init__(self, store: Store, patience: float, clock: Callable[[], float]) -> None:
        self._store, self._patience, self._clock = store, patience, clock
        # The environments whose groups were lacking when the trainer last asked, and that have not posted since.
        self.wanted: set[int] = set()
        # By environment, since when it has kept others' groups waiting.
        self._late_since: dict[int, float] = {}
        # By env_id, when it last registered or polled. After a restart, all count as alive until they fall silent.
        self._heard_at = dict.fromkeys(range(len(store.run.registrations)), clock())
        self._polling = {*self._heard_at}

    def note_registration(self, env_id: int) -> None:
        self._heard_at[env_id] = self._clock()

    def note_poll(self, env_id: int) -> None:
        self._heard_at[env_id] = self._clock()
        self._polling.add(env_id)

    def note_post(self, environment: int) -> None:
        self.wanted.discard(environment)
        self._late_since.pop(environment, None)

    def note_wanted(self, environments: set[int]) -> None:
        self.wanted = environments
        with_groups = {tally.environment for tally in self._store.tallies()}
        for environment in environments:
            if with_groups - environments:
                self._late_since.setdefault(environment, self._clock())

    def forget(self) -> None:
        self.wanted, self._late_since, self._heard_at, self._polling = set(), {}, {}, set()

    def environment_of(self, env_id: int | None) -> int:
        if env_id is None:
            return UNNAMED
        kind = self.name(env_id), self.claim(env_id)
        return next(first for first in range(env_id + 1) if (self.name(first), self.claim(first)) == kind)

    def name(self, environment: int) -> str:
        return "unnamed" if environment == UNNAMED else self._store.run.registrations[environment].asked.desired_name

    def claim(self, environment: int) -> Claim:
        if environment == UNNAMED:
            return Claim(1)
        asked = self._store.run.registrations[environment].asked
        # Atropos's configs use -1 for "ignore the weight".
        return Claim(1 if asked.weight < 0 else max(asked.weight, _LEAST_WEIGHT), asked.min_batch_allocation or 0)

    def due_step(self, environment: int) -> int | None:
        """The last step whose groups have waited as long as the environment's staleness bound allows."""
        run = self._store.run
        bounds = [
            registration.asked.max_batches_offpolicy
            for env_id, registration in enumerate(run.registrations)
            if self.environment_of(env_id) == environment
        ]
        return run.step - max(1, bounds[-1]) if bounds and bounds[-1] is not None else None

    def shares(self, environments: Iterable[int]) -> dict[int, float]:
        return shares({environment: self.claim(environment) for environment in environments})

    def present(self) -> list[int]:
        """The env_ids that have neither signed off nor fallen silent. Some may not have polled yet."""
        now = self._clock()
        return [
            env_id
            for env_id, registration in enumerate(self._store.run.registrations)
            if registration.connected and now - self._heard_at[env_id] < SILENCE_SECONDS
        ]

    def awaited(self) -> dict[int, int]:
        """The env_ids that a batch waits for, each with its environment: those that poll, and are not too late."""
        polling = {env_id: self.environment_of(env_id) for env_id in self.present() if env_id in self._polling}
        now = self._clock()
        return {
            env_id: environment
            for env_id, environment in polling.items()
            if self.claim(environment).allocation or now - self._late_since.get(environment, now) < self._patience
        }
