"""A run's workers as one executor."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from envs.core.tasks import cancel_all, gather_or_cancel
from envs.run.models.model_set import ModelSet
from envs.run.models.pools import ModelPools
from envs.run.play.executor import Load, LoadMeter, WorkerLost
from envs.run.play.jobs import Job
from envs.run.play.ray.cluster import connected
from envs.run.play.ray.game_bundle import GameBundle
from envs.run.play.ray.planner import Planner
from envs.run.play.ray.worker_handle import WorkerHandle
from envs.run.play.runner import MatchRunner
from proxy.errors import SetupError
from proxy.routing.pool import Pool

Result = TypeVar("Result")

# How long jobs wait for a lost worker's successor, since the others have only their own share of the slots.
_GRACE_SECONDS = 20
_LEAST_PATIENCE_SECONDS = 120
_MOST_LOSSES = 5


@asynccontextmanager
async def ray_executor(runner: MatchRunner, model_pools: ModelPools) -> AsyncIterator["RayExecutor"]:
    with connected(runner.env) as ray:
        executor = RayExecutor(ray, runner, model_pools)
        try:
            await executor.start()
            yield executor
        finally:
            await executor.close()


class RayExecutor:
    """The executor that plays on Ray workers. Each job goes to the healthy worker that has the fewest."""

    def __init__(self, ray: Any, runner: MatchRunner, model_pools: ModelPools) -> None:
        bundle, planner = GameBundle.of(runner, ray.cloudpickle), Planner(model_pools)
        self._workers = [
            WorkerHandle(index, ray, bundle, model_pools, planner, self._allow) for index in range(runner.env.workers)
        ]
        self._budget = model_pools.budget
        self._patience = max(runner.env.endpoint_patience, _LEAST_PATIENCE_SECONDS)
        self._meter = LoadMeter()
        self._jobs: Counter[WorkerHandle] = Counter()
        # By a job's name, how many workers have been lost while they had it.
        self._losses: Counter[str] = Counter()
        self._keepers: list[asyncio.Task[None]] = []
        self._failure: BaseException | None = None

    async def start(self) -> None:
        await gather_or_cancel(worker.start(strict=True) for worker in self._workers)
        self._keepers = [asyncio.create_task(self._keep_up(worker)) for worker in self._workers]

    async def close(self) -> None:
        await cancel_all(self._keepers)
        await asyncio.gather(*(worker.close() for worker in self._workers))

    async def play(self, job: Job[Result], models: ModelSet[Pool]) -> Result:
        while self._failure is None:
            worker = min(self._workers, key=self._unfitness)
            self._jobs[worker] += 1
            try:
                if await self._is_back(worker):
                    result: Result = await worker.play(job, models)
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
                self._jobs[worker] -= 1
        raise self._failure

    def load(self) -> Load:
        loads = [worker.load for worker in self._workers]
        return Load(
            calls_waiting=sum(load.calls_waiting for load in loads),
            calls_in_flight=sum(load.calls_in_flight for load in loads),
            replicas_in_trouble=max(load.replicas_in_trouble for load in loads),
            silent=any(load.silent for load in loads),
            cpu_share=max(load.cpu_share for load in (*loads, self._meter.read(()))),
        )

    def gauges(self) -> dict[str, float]:
        return {
            "workers_up": sum(worker.up.is_set() for worker in self._workers),
            "workers_lost": sum(worker.losses for worker in self._workers),
            "oldest_heartbeat": time.monotonic() - min(worker.heard_at for worker in self._workers),
        }

    def status(self) -> dict[str, str]:
        def of(worker: WorkerHandle) -> str:
            heard = f"heard {time.monotonic() - worker.heard_at:.1f} s ago"
            if not worker.up.is_set():
                return f"being replaced, {heard}"
            return f"{heard}, {self._jobs[worker]} in play, cpu {worker.load.cpu_share:.0%}"

        return {worker.name: of(worker) for worker in self._workers}

    async def _keep_up(self, worker: WorkerHandle) -> None:
        try:
            await worker.keep_up()
        except Exception as error:  # A full disk, say, which must end the run as it would without workers.
            self._failure = error
            worker.fail(error)

    def _unfitness(self, worker: WorkerHandle) -> tuple[bool, bool, int]:
        """The sort key for choosing a worker: long gone, then cut off from a model, then the number of its jobs."""
        return self._absence(worker) > _GRACE_SECONDS, worker.load.cut_off, self._jobs[worker]

    def _absence(self, worker: WorkerHandle) -> float:
        """For how many seconds a worker that is down has not been heard."""
        return 0 if worker.up.is_set() else time.monotonic() - worker.heard_at

    async def _is_back(self, worker: WorkerHandle) -> bool:
        """Whether a worker is up, after waiting a second at most. Raises SetupError if all have long been down."""
        if not worker.up.is_set():
            if min(map(self._absence, self._workers)) > self._patience:
                raise SetupError(f"No worker has been up for {self._patience:g} s. The warnings above say why.")
            with suppress(TimeoutError):
                await asyncio.wait_for(worker.up.wait(), 1)
        return worker.up.is_set()

    def _allow(self, worker: WorkerHandle) -> float | None:
        return worker.grant.renew(self._budget, [each.grant for each in self._workers])
