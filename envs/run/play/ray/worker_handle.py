"""The run's side of one worker. A job's result counts only if it comes from the actor that the handle has now."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from envs.core.disk import DISK
from envs.core.tasks import gather_or_cancel
from envs.run.models.model_set import ModelSet
from envs.run.models.pools import ModelPools
from envs.run.play.executor import Load, WorkerLost
from envs.run.play.jobs import Job
from envs.run.play.ray.game_bundle import GameBundle
from envs.run.play.ray.grant import Grant
from envs.run.play.ray.messages import HEARTBEAT_SECONDS, Heartbeat, JobBatch, ModelSetPlan, PoolPlan, PoolUpdate
from envs.run.play.ray.planner import Planner
from envs.run.play.ray.worker import Worker
from proxy.errors import SetupError
from proxy.routing.pool import Pool

log = logging.getLogger(__name__)

SILENCE_SECONDS = 60.0
_PLACING_SECONDS = 180
# A worker that starts may install a simulator or load a model.
_STARTING_SECONDS = 900
_RESTART_PAUSE_SECONDS = 5
_STOPPING_SECONDS = 10


class WorkerHandle:
    """The run's handle on one worker: it sends the jobs, takes the heartbeats, and replaces an actor that is lost."""

    def __init__(
        self,
        index: int,
        ray: Any,
        bundle: GameBundle,
        model_pools: ModelPools,
        planner: Planner,
        allow: Callable[["WorkerHandle"], float | None],
    ) -> None:
        self.name = f"worker {index + 1}"
        self.up = asyncio.Event()
        self.heard_at = time.monotonic()
        self.load = Load()
        self.losses = 0
        # It starts again with each new actor.
        self.grant = Grant()
        self._index, self._ray, self._bundle = index, ray, bundle
        self._model_pools, self._planner, self._allow = model_pools, planner, allow
        self._actor: Any = None
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._has_news = asyncio.Event()
        self._last_plan: ModelSetPlan | None = None
        self._reset()

    async def start(self, *, strict: bool) -> None:
        """Start a new actor. Raises SetupError with what keeps it from playing."""
        self._reset()
        self._actor = await asyncio.to_thread(self._new_actor)
        place = "its node"
        try:
            place = await asyncio.wait_for(self._actor.place.remote(), _PLACING_SECONDS)
            self._planner.plan_of(self._model_pools.current)  # So that its templates load before any job.
            starting = self._actor.start.remote(self._bundle, *self._next_message(), strict)
            fault = await asyncio.wait_for(starting, _STARTING_SECONDS)
        except TimeoutError:
            fault = "it did not start in time. See `ray status` for whether the cluster has a free CPU."
        except self._ray.exceptions.RayError as error:
            fault = f"{_last_line(error)}. Every node needs the same turnhall, with the extras that the game needs."
        if fault:
            raise SetupError(f"{self.name.capitalize()} ({place}) cannot play: {fault}")
        log.info("%s is %s.", self.name.capitalize(), place)
        self.heard_at = time.monotonic()
        self.up.set()

    async def keep_up(self) -> None:
        """Talk to the worker, and replace it whenever it is lost."""
        while True:
            try:
                await gather_or_cancel([self._send(), self._listen()])
            except TimeoutError:
                self._lose(f"it has been silent for {SILENCE_SECONDS:g} s")
            except self._ray.exceptions.RayActorError:
                self._lose("its process or its node has ended")
            except (self._ray.exceptions.ObjectLostError, self._ray.exceptions.OutOfMemoryError) as error:
                self._lose(type(error).__name__)
            while not self.up.is_set():
                try:
                    await self.start(strict=False)
                except SetupError as error:
                    log.warning("%s Trying again.", error)
                    await asyncio.sleep(_RESTART_PAUSE_SECONDS)

    async def play(self, job: Job[Any], models: ModelSet[Pool]) -> Any:
        """Play a job on the worker, which must be up. A job that ends before it can be cancelled gives its result."""
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        number, result = next(self._numbers), asyncio.get_running_loop().create_future()
        self._waiting[number], self._batch.jobs[number] = result, job
        if (plan := self._planner.plan_of(models)) != self._last_plan:
            self._model_sets[number] = self._last_plan = plan
        self._has_news.set()
        try:
            return await asyncio.shield(result)
        except asyncio.CancelledError:
            if self._batch.jobs.pop(number, None) is None and not result.done():
                # So that its records end as `stopped`.
                self._batch.cancelled.append(number)
                self._has_news.set()
                await asyncio.wait([result], timeout=_STOPPING_SECONDS)
            if result.done() and not result.exception() and result.result() is not None:
                return result.result()
            raise
        finally:
            self._waiting.pop(number, None)
            if not result.cancel():
                result.exception()  # Or asyncio would report one that came after the cancelling.

    def fail(self, error: BaseException) -> None:
        """Raise `error` in every job that waits for this worker."""
        for result in self._waiting.values():
            if not result.done():
                result.set_exception(error)

    async def close(self) -> None:
        if self.up.is_set():
            with suppress(TimeoutError, self._ray.exceptions.RayError):
                await asyncio.wait_for(self._actor.close.remote(), _STOPPING_SECONDS)
        self.load = Load()

    def _new_actor(self) -> Any:
        """Kill the old actor and make another. Call it in a thread.

        It blocks for a minute if the cluster's head is gone, while finished groups should still be sent.
        """
        if self._actor:
            self._ray.kill(self._actor)
        return self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD", enable_task_events=False)(Worker).remote(
            self._index
        )

    def _lose(self, why: str) -> None:
        log.warning(
            "%s is lost: %s. It is replaced, and what it had in play is played again.", self.name.capitalize(), why
        )
        self.up.clear()
        self.losses += 1
        self._reset()
        self.fail(WorkerLost())

    def _reset(self) -> None:
        self.load, self.grant = Load(), Grant()
        self._batch = JobBatch()
        self._model_sets: dict[int, ModelSetPlan] = {}
        self._last_plan = None
        self._templates_sent: set[int] = set()
        self._pools_sent: dict[int, PoolPlan] | None = None

    def _next_message(self) -> tuple[PoolUpdate, JobBatch]:
        pools, batch = self._planner.pools(), self._batch
        batch.templates = {
            number: self._planner.templates[number] for number in self._planner.templates.keys() - self._templates_sent
        }
        self._templates_sent.update(batch.templates)
        news = None if pools is self._pools_sent else pools
        update = PoolUpdate(news, self._model_sets, self._allow(self), self._model_pools.budget.exhausted)
        self._batch, self._model_sets, self._pools_sent = JobBatch(), {}, pools
        return update, batch

    async def _send(self) -> None:
        """Send jobs as they come, and any other news within a heartbeat."""
        unchanged = None
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self._has_news.wait()
            self._has_news.clear()
            update, batch = self._next_message()
            if (update, batch) != unchanged:
                await self._actor.take.remote(update, batch)
                unchanged = replace(update, pools=None, model_sets={}), JobBatch()

    async def _listen(self) -> None:
        while True:
            async with asyncio.timeout(SILENCE_SECONDS):
                heartbeat = await self._actor.heartbeat.remote()
            self._take(heartbeat)

    def _take(self, heartbeat: Heartbeat) -> None:
        self.heard_at, self.load = time.monotonic(), heartbeat.load
        self._model_pools.counts.update(heartbeat.counts)
        self.grant.note(self._model_pools.budget, heartbeat.spent, heartbeat.allowance)
        for level, line in heartbeat.logs:
            log.log(level, "%s: %s", self.name.capitalize(), line)
        for method, path, argument in heartbeat.writes:
            getattr(DISK, method)(path, argument)
        for number, result in self._waiting.items():
            if number in heartbeat.results:
                result.set_result(heartbeat.results[number])
            elif number in heartbeat.errors:
                result.set_exception(heartbeat.errors[number])


def _last_line(error: Exception) -> str:
    return str(error).strip().splitlines()[-1].rstrip(".")[:300]
