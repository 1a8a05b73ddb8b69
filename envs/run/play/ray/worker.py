"""The Ray actor. It plays the jobs that it is sent, and touches none of the run's files."""

import asyncio
import logging
import os
import socket
import traceback
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from envs.core.disk import Disk
from envs.core.tasks import cancel_all, short_collections
from envs.run.play.executor import LoadMeter
from envs.run.play.ray.game_bundle import GameBundle
from envs.run.play.ray.messages import HEARTBEAT_SECONDS, Heartbeat, JobBatch, ModelSetPlan, PoolPlan, PoolUpdate, Write
from envs.run.play.ray.worker_pools import WorkerPools
from proxy.errors import SetupError

# A message costs the run as much as a cohort in it does. So results wait for the next heartbeat until there are enough
# of them, against the jobs that still run, for the worker to go short of work.
_ENDED_PER_RUNNING = 0.25


class _RelayedDisk(Disk):
    """A `Disk` that writes nothing: it keeps each write for the next heartbeat, and the run then makes it."""

    def __init__(self) -> None:
        self._writes: list[Write] = []
        # Each file's last write, while more can be added to it.
        self._last_writes: dict[str, bytearray] = {}

    def create(self, path: str, lines: bytes) -> None:
        self._last_writes[path] = bytearray(lines)
        self._writes.append(("create", path, self._last_writes[path]))

    def append(self, path: str, lines: bytes) -> None:
        if path not in self._last_writes:
            self._last_writes[path] = bytearray()
            self._writes.append(("append", path, self._last_writes[path]))
        self._last_writes[path] += lines

    def cut_back(self, path: str, whole_lines: int) -> None:
        self._last_writes.pop(path, None)
        self._writes.append(("cut_back", path, whole_lines))

    def drain(self) -> list[Write]:
        writes, self._writes, self._last_writes = self._writes, [], {}
        return writes


class _RelayedLog(logging.Handler):
    """A log handler that keeps a worker's lines for the next heartbeat."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[int, str]] = []
        for package in ("envs", "proxy"):
            logger = logging.getLogger(package)
            logger.handlers, logger.propagate = [self], False
            logger.setLevel(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append((record.levelno, record.getMessage()))


class Worker:
    """The Ray actor that plays jobs. The run calls `take` to send it work, and `heartbeat` to hear what came of it."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._disk = _RelayedDisk()
        self._log = _RelayedLog()
        self._jobs: dict[int, asyncio.Task[Any]] = {}
        self._results: dict[int, Any] = {}
        self._errors: dict[int, BaseException] = {}
        self._plans: dict[int, PoolPlan] = {}
        self._models: ModelSetPlan | None = None
        self._upkeep: asyncio.Task[None] | None = None
        self._collector_tuning = ExitStack()

    async def place(self) -> str:
        """Its process and host, in words."""
        return f"process {os.getpid()} on {socket.gethostname()}"

    async def start(self, bundle: GameBundle, update: PoolUpdate, batch: JobBatch, strict: bool) -> str | None:
        """Unpack the game and connect the pools. Gives what keeps it from playing, if anything."""
        from ray import cloudpickle

        self._meter, self._ended = LoadMeter(), asyncio.Event()
        try:
            self._runner = bundle.unpack(cloudpickle)
            env = self._runner.env
            self._pools = WorkerPools(self._index, env.workers, env.endpoint_patience)
            await self.take(update, batch, strict=strict)
        except SetupError as error:
            return str(error)
        self._collector_tuning.enter_context(short_collections())
        return None

    async def take(self, update: PoolUpdate, batch: JobBatch, *, strict: bool = False) -> None:
        """Follow an update, and start and cancel a batch's jobs. The run sends no more until this has returned."""
        pools = self._pools
        pools.allowance.renew(update.allowance, update.spent_out)
        for number in batch.cancelled:
            if number in self._jobs:
                self._jobs[number].cancel()
        await pools.learn(batch.templates)
        if update.pools is not None:
            await pools.follow(update.pools, strict=strict)
            self._plans = update.pools
        # A job that was cancelled before it was sent may have left its models for those after it.
        for number in sorted({*batch.jobs, *update.model_sets}):
            self._models = update.model_sets.get(number) or self._models
            if self._models and (job := batch.jobs.get(number)):
                self._jobs[number] = asyncio.create_task(
                    job.run(self._runner, pools.model_set(self._models), self._disk)
                )
                self._jobs[number].add_done_callback(partial(self._keep_result, number))

    async def heartbeat(self) -> Heartbeat:
        """Wait for the next heartbeat to be due, and give it. It comes early when many of the jobs have ended."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), HEARTBEAT_SECONDS)
        self._ended.clear()
        pools = self._pools
        if self._upkeep is None or self._upkeep.done():
            # Not awaited, or a replica that hangs would hold up the heartbeat.
            self._upkeep = asyncio.create_task(pools.tidy(self._plans))
        load = self._meter.read(pools.pools.values())
        logs, results, errors, counts = self._log.lines, self._results, self._errors, pools.counts.copy()
        self._log.lines, self._results, self._errors = [], {}, {}
        pools.counts.clear()
        spent, allowance = pools.allowance.spent, pools.allowance.cap or 0.0
        return Heartbeat(self._disk.drain(), results, errors, logs, counts, spent, allowance, load)

    async def close(self) -> None:
        await cancel_all([*self._jobs.values(), *filter(None, [self._upkeep])])
        await self._runner.aclose()
        await self._pools.close()

    def _keep_result(self, number: int, task: asyncio.Task[Any]) -> None:
        del self._jobs[number]
        if task.cancelled():
            self._results[number] = None
        elif (error := task.exception()) is None:
            self._results[number] = task.result()
        elif isinstance(error, SetupError | OSError):
            self._errors[number] = (SetupError if isinstance(error, SetupError) else OSError)(str(error))
        else:  # Its own type may not survive the way back.
            self._errors[number] = RuntimeError("in a worker:\n" + "".join(traceback.format_exception(error)))
        if len(self._results) + len(self._errors) >= _ENDED_PER_RUNNING * len(self._jobs):
            self._ended.set()
