"""The sink of `serve`: it posts groups to the rollout server, and admits cohorts as the gate allows."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

from envs.core.config.schema import EnvConfig
from envs.core.every import Every
from envs.core.tasks import cancel_all
from envs.run.models.pools import ModelPools
from envs.run.play.cohort_result import CohortResult
from envs.run.sinks.atropos.client import QueueStatus, RolloutClient, ServerAway, TrainerInfo, WandbInfo
from envs.run.sinks.atropos.gate import Backlog, Gate
from envs.run.sinks.atropos.groups import EncodedGroup, encode_groups
from envs.run.sinks.atropos.outbox import Outbox
from envs.run.sinks.jsonl_file import JsonlFile
from proxy.errors import SetupError

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_POLL_SECONDS = 0.2
_SILENT_SECONDS = 0.4
_WAITING_SECONDS = 30
_LAST_POSTS_SECONDS = 30
# How long Atropos's server may hold the run back before ours is suggested.
_HELD_SECONDS = 2


def check_batch(env: EnvConfig, trainer: TrainerInfo) -> None:
    """Refuse a group_size that does not divide the trainer's batch size."""
    if trainer.batch_size % env.group_size:
        fitting = [size for size in range(2, 65) if trainer.batch_size % size == 0]
        raise SetupError(
            f"group_size {env.group_size} does not divide the trainer's batch_size {trainer.batch_size}, so no "
            f"batch could ever be filled. Make that a multiple of {env.group_size}"
            + (f", or set group_size to one of {', '.join(map(str, fitting))}." if fitting else ".")
        )


class AtroposSink:
    """A rollout server as a sink. One task both posts and reads the queue, so the gate misses no row between them."""

    encode = staticmethod(encode_groups)

    def __init__(self, env: EnvConfig, name: str, pools: ModelPools, totals: Counter[str]) -> None:
        self.step = 0
        self.gate = Gate(0, env.max_batches_offpolicy, env.min_batch_allocation or 0)
        self._env = env
        self._pools = pools
        self._totals = totals
        self._client = RolloutClient(env, name)
        self._outbox = Outbox(self._client, totals)
        self._trainer: TrainerInfo | None = None
        # What is queued at the server, by its last answer. None while it is away.
        self._queued: Backlog | None = None
        self._rows_there = 0
        # When the request that is now open was made.
        self._asked_at: float | None = None
        self._was_shut = False
        self._held_seconds = 0.0
        # Atropos's server cuts all its whole batches at once, and hides those that it has not served yet.
        self._hidden_batches = 0
        self._moved_at = time.monotonic()
        self._waiting = Every(_WAITING_SECONDS)
        self._has_groups = asyncio.Event()
        self._talking: list[asyncio.Task[None]] = []

    async def open(self) -> WandbInfo:
        """Wait for a trainer, register, and begin to follow the queue. Gives the trainer's place in W&B."""
        while True:
            try:
                await self._register()
                wandb = await self._client.wandb_info()
                break
            except ServerAway as error:
                self._say_waiting(error)
                await asyncio.sleep(_POLL_SECONDS)
        assert self._client.registration
        self.step = self._client.registration.starting_step
        if self._last_step < (planned := self._client.registration.num_steps):
            log.warning(
                "The trainer plans %d steps, but serve stops at total_steps, %d. -1 follows it.",
                *(planned, self._last_step),
            )
        if self._env.data_path_to_save_groups:
            self._outbox.copy = JsonlFile(self._env.data_path_to_save_groups, "Copies of the groups", is_main=False)
        self._talking = [asyncio.create_task(self._talk())]
        return wandb

    @property
    def rows_queued(self) -> int:
        return self._rows_there + self._rows_on_their_way

    @property
    def held_by(self) -> str:
        return "rollout_server" if self._queued is None or self._is_silent else "gate"

    def admits(self, in_play: int) -> bool:
        self._was_shut = self._queued is None or not self.gate.is_open(self._queued, in_play, self._rows_on_their_way)
        return not self._was_shut

    def put(self, result: CohortResult[EncodedGroup]) -> None:
        if result.whole:
            self._outbox.groups += result.encoded.items
            self.gate.observe(result.encoded.rows)
            self._has_groups.set()

    def is_full(self) -> bool:
        ended = [task for task in self._talking if task.done()]
        for task in ended:
            task.result()
        return bool(ended)

    async def flush(self) -> None:
        await cancel_all(self._talking)
        with suppress(ServerAway, SetupError, TimeoutError):
            async with asyncio.timeout(_LAST_POSTS_SECONDS):
                while not self._outbox.is_empty:
                    try:
                        await self._checked_status()
                        await self._outbox.post_some(self._pools.policy.token_limit)
                    except ServerAway:
                        if not self._outbox.awaits_receipt:
                            raise
                        await asyncio.sleep(_POLL_SECONDS)
        self._outbox.give_up()

    async def aclose(self) -> None:
        await cancel_all(self._talking)
        await self._client.aclose()

    @property
    def _rows_on_their_way(self) -> int:
        return self._outbox.uncounted * self._env.group_size

    @property
    def _is_silent(self) -> bool:
        return self._asked_at is not None and time.monotonic() - self._asked_at > _SILENT_SECONDS

    @property
    def _last_step(self) -> int:
        assert self._client.registration
        return self._env.total_steps if self._env.total_steps > 0 else self._client.registration.num_steps

    async def _talk(self) -> None:
        """Read the queue and post, by turns, until the trainer has all the batches that it needs."""
        while True:
            try:
                status = await self._timed(self._checked_status())
                self._follow(status)
                if 0 < self._last_step <= status.current_step + self._batches_queued(status):
                    log.info("The trainer has batches up to step %d, the last by total_steps.", self._last_step)
                    self._outbox.groups.clear()
                    return
                await self._timed(self._outbox.post_some(self._pools.policy.token_limit))
            except ServerAway as error:
                self._queued = None
                self._say_waiting(error)
                await asyncio.sleep(_POLL_SECONDS)
                continue
            finally:
                self._totals["server_restarts"] = self._client.restarts
            if self._outbox.is_empty:
                self._has_groups.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._has_groups.wait()

    def _follow(self, status: QueueStatus) -> None:
        size = self._env.group_size
        own_rows = status.self_queue_size * size
        if status.backlog_rows is not None:
            self._queued = Backlog(status.backlog_rows, own_rows, status.wanted)
            self._rows_there = own_rows if status.batch_share < 1 else status.backlog_rows
        else:
            self._warn_if_blocked(status)
            if status.current_step != self.step:
                # It cuts again only once it has served them all. One batch is always allowed, or it never would.
                self._hidden_batches = max(0, min(status.current_step - self.step, self.gate.max_batches) - 1)
            self._rows_there = status.queue_size * size + self._hidden_batches * self.gate.batch_size
            self._queued = Backlog(self._rows_there, own_rows)
        self.step, self.gate.share = status.current_step, status.batch_share
        self._outbox.note_counted()

    async def _timed(self, request: Awaitable[Answer]) -> Answer:
        self._asked_at = time.monotonic()
        try:
            answer = await request
            if self._is_silent and self._was_shut and not self._client.is_ours:
                self._suggest_ours(time.monotonic() - self._asked_at)
            return answer
        finally:
            self._asked_at = None

    def _suggest_ours(self, held_seconds: float) -> None:
        before, self._held_seconds = self._held_seconds, self._held_seconds + held_seconds
        if before < _HELD_SECONDS <= self._held_seconds:
            log.warning(
                "Atropos's rollout server has held the run back for %.0f s: it answers nothing while it encodes a "
                "batch. `turnhall rollout-server` has the same routes, and takes a tenth of the CPU or less.",
                self._held_seconds,
            )

    async def _checked_status(self) -> QueueStatus:
        if not self._client.registered:
            await self._register()
        return await self._client.status()

    async def _register(self) -> None:
        trainer = await self._client.trainer()
        check_batch(self._env, trainer)
        if trainer != self._trainer:
            self._pools.obey_trainer(trainer.max_token_len)
            self._trainer, self.gate.batch_size = trainer, trainer.batch_size
        limit = self._pools.policy.token_limit
        if await self._client.register(limit):
            log.info(
                "Registered at %s, %s rollout server: batches of %d rows, each of at most %d tokens.",
                *(self._client.url, "Turnhall's" if self._client.is_ours else "Atropos's", trainer.batch_size, limit),
            )

    def _batches_queued(self, status: QueueStatus) -> int:
        rows = status.queue_size * self._env.group_size if status.queued_rows is None else status.queued_rows
        return rows // self.gate.batch_size

    def _warn_if_blocked(self, status: QueueStatus) -> None:
        kept_for_others = 1 - status.unallocated_fraction > self.gate.min_allocation + 1e-9
        if status.current_step != self.step or not (kept_for_others and self._batches_queued(status)):
            self._moved_at = time.monotonic()
        elif time.monotonic() - self._moved_at > _WAITING_SECONDS and self._waiting.due("blocked"):
            log.warning(
                "A batch is queued but not taken, and another environment holds a min_batch_allocation. If that is a "
                "serve that was killed, POST its env_id to %s/disconnect-env. Ours is %s.",
                *(self._client.url, self._client.registration and self._client.registration.env_id),
            )

    def _say_waiting(self, error: ServerAway) -> None:
        if self._waiting.due(str(error)):
            log.info("Waiting for the trainer at the rollout server, %s: %s.", self._client.url, error)
