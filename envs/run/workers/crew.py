"""A run's workers as one venue."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from envs.core.tasks import cancel_all, gather_or_cancel
from envs.run.environment import Environment
from envs.run.jobs import Job
from envs.run.players import Players
from envs.run.roster import Roster
from envs.run.venue import Load, LoadMeter, WorkerLost
from envs.run.workers.cluster import connected
from envs.run.workers.kit import Kit
from envs.run.workers.link import Link
from envs.run.workers.planner import Planner
from proxy.errors import SetupError

Result = TypeVar("Result")

# So long, jobs wait for a lost worker's successor, since the others have only their own share of the slots.
_GRACE_SECONDS = 20
_LEAST_PATIENCE_SECONDS = 120
_MOST_LOSSES = 5


@asynccontextmanager
async def hired_crew(environment: Environment, players: Players) -> AsyncIterator["Crew"]:
    with connected(environment.env) as ray:
        crew = Crew(ray, environment, players)
        try:
            await crew.start()
            yield crew
        finally:
            await crew.close()


class Crew:
    def __init__(self, ray: Any, environment: Environment, players: Players) -> None:
        kit, planner = Kit.of(environment, ray.cloudpickle), Planner(players)
        self._links = [Link(index, ray, kit, players, planner, self._allow) for index in range(environment.env.workers)]
        self._budget = players.budget
        self._patience = max(environment.env.endpoint_patience, _LEAST_PATIENCE_SECONDS)
        self._meter = LoadMeter()
        self._jobs: Counter[Link] = Counter()
        # By a job's name, how many workers have been lost while they had it.
        self._losses: Counter[str] = Counter()
        self._keepers: list[asyncio.Task[None]] = []
        self._failure: BaseException | None = None

    async def start(self) -> None:
        await gather_or_cancel(link.start(strict=True) for link in self._links)
        self._keepers = [asyncio.create_task(self._keep_up(link)) for link in self._links]

    async def close(self) -> None:
        await cancel_all(self._keepers)
        await asyncio.gather(*(link.close() for link in self._links))

    async def play(self, job: Job[Result], roster: Roster) -> Result:
        while self._failure is None:
            link = min(self._links, key=self._unfitness)
            self._jobs[link] += 1
            try:
                if await self._is_back(link):
                    result: Result = await link.play(job, roster)
                    del self._losses[job.name]
                    return result
            except WorkerLost:
                self._losses[job.name] += 1
                if self._losses[job.name] < _MOST_LOSSES:
                    raise
                raise SetupError(
                    f"{_MOST_LOSSES} workers in a row were lost while they played {job.name}. See Ray's logs on "
                    "their nodes for why. If memory ran out, lower max_num_workers or add nodes."
                ) from None
            finally:
                self._jobs[link] -= 1
        raise self._failure

    def load(self) -> Load:
        loads = [link.load for link in self._links]
        return Load(
            calls_waiting=sum(load.calls_waiting for load in loads),
            calls_in_flight=sum(load.calls_in_flight for load in loads),
            replicas_in_trouble=max(load.replicas_in_trouble for load in loads),
            silent=any(load.silent for load in loads),
            cpu_share=max(load.cpu_share for load in (*loads, self._meter.read(()))),
        )

    def gauges(self) -> dict[str, float]:
        return {
            "workers_up": sum(link.up.is_set() for link in self._links),
            "workers_lost": sum(link.losses for link in self._links),
            "oldest_heartbeat": time.monotonic() - min(link.heard_at for link in self._links),
        }

    def status(self) -> dict[str, str]:
        def of(link: Link) -> str:
            heard = f"heard {time.monotonic() - link.heard_at:.1f} s ago"
            if not link.up.is_set():
                return f"being replaced, {heard}"
            return f"{heard}, {self._jobs[link]} in play, cpu {link.load.cpu_share:.0%}"

        return {link.name: of(link) for link in self._links}

    async def _keep_up(self, link: Link) -> None:
        try:
            await link.keep_up()
        except Exception as error:  # A full disk, say, which must end the run as it would without workers.
            self._failure = error
            link.fail(error)

    def _unfitness(self, link: Link) -> tuple[bool, bool, int]:
        return self._absence(link) > _GRACE_SECONDS, link.load.cut_off, self._jobs[link]

    def _absence(self, link: Link) -> float:
        return 0 if link.up.is_set() else time.monotonic() - link.heard_at

    async def _is_back(self, link: Link) -> bool:
        if not link.up.is_set():
            if min(map(self._absence, self._links)) > self._patience:
                raise SetupError(f"No worker has been up for {self._patience:g} s. The warnings above say why.")
            with suppress(TimeoutError):
                await asyncio.wait_for(link.up.wait(), 1)
        return link.up.is_set()

    def _allow(self, link: Link) -> float | None:
        """An even part of what is left, so far as the others do not hold it."""
        if self._budget.cap is None:
            return None
        left = self._budget.cap - self._budget.spent
        held = sum(max(0.0, other.allowance - other.spent) for other in self._links if other is not link)
        link.allowance = link.spent + min(left / len(self._links), left - held)
        return link.allowance
