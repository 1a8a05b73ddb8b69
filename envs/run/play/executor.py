"""Where jobs are played: in this process, or by workers."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from envs.core.disk import DISK
from envs.run.models.model_set import ModelSet
from envs.run.models.pools import ModelPools
from envs.run.play.jobs import Job
from envs.run.play.runner import MatchRunner
from proxy.routing.pool import Pool

Result = TypeVar("Result")

_CPU_WINDOW_SECONDS = 2


class WorkerLost(Exception):
    """The job's worker is gone, and will never give its result. What it had written so far stays."""


@dataclass(frozen=True)
class Load:
    """How the calls and the CPU stand just now."""

    calls_waiting: int = 0
    calls_in_flight: int = 0
    replicas_in_trouble: int = 0
    # A replica holds calls and has long answered none.
    silent: bool = False
    # No replica of some model can be reached from here.
    cut_off: bool = False
    # The share of a core that the busiest event loop takes.
    cpu_share: float = 0.0


class LoadMeter:
    """The meter of one event loop's `Load`. Read it on that loop's own thread."""

    def __init__(self) -> None:
        self._mark = (time.monotonic(), time.thread_time())
        self._cpu_share = 0.0

    def read(self, pools: Iterable[Pool]) -> Load:
        now, cpu, pools = time.monotonic(), time.thread_time(), list(pools)
        if (elapsed := now - self._mark[0]) >= _CPU_WINDOW_SECONDS:
            self._cpu_share, self._mark = (cpu - self._mark[1]) / elapsed, (now, cpu)
        replicas = [replica for pool in pools for replica in pool.replicas]
        return Load(
            calls_waiting=sum(pool.queue.depth() for pool in pools),
            calls_in_flight=sum(replica.busy.total() for replica in replicas),
            replicas_in_trouble=sum(replica.trouble_since is not None for replica in replicas),
            silent=any(replica.is_silent for replica in replicas),
            cut_off=any(all(replica.resting for replica in pool.replicas) for pool in pools),
            cpu_share=self._cpu_share,
        )


class Executor(Protocol):
    """Where jobs are played: this process, or Ray workers."""

    async def play(self, job: Job[Result], models: ModelSet[Any]) -> Result:
        """Run a job. Its records are on this machine's disk by the time that this returns or raises."""

    def load(self) -> Load: ...

    def gauges(self) -> dict[str, float]:
        """The figures that it adds to W&B."""

    def status(self) -> dict[str, str]:
        """The entries that it adds to the status."""


class LocalExecutor:
    """The executor that plays on this very event loop."""

    def __init__(self, runner: MatchRunner, pools: ModelPools) -> None:
        self._runner = runner
        self._pools = pools
        self._meter = LoadMeter()

    async def play(self, job: Job[Result], models: ModelSet[Any]) -> Result:
        return await job.run(self._runner, models, DISK)

    def load(self) -> Load:
        return self._meter.read(self._pools.open)

    def gauges(self) -> dict[str, float]:
        return {}

    def status(self) -> dict[str, str]:
        return {}
