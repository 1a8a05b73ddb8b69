"""`serve`: play cohorts as the gate allows, and send their groups to the rollout server."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from envs.core.config.schema import EnvConfig
from envs.core.config.source import Loaded
from envs.core.tasks import cancel_all, short_collections
from envs.run.evaluate.schedule import eval_players
from envs.run.models.weights_watch import WeightsWatch
from envs.run.monitor.console import Every
from envs.run.play.record_store import make_folder
from envs.run.sinks.atropos.client import QueueStatus, RolloutClient, ServerAway, TrainerInfo
from envs.run.sinks.atropos.gate import Backlog, Gate
from envs.run.sinks.atropos.outbox import Outbox
from envs.run.sinks.jsonl_file import JsonlFile
from envs.run.train.live_config import LiveConfig
from envs.run.train.periodic_evaluation import PeriodicEvaluation
from envs.run.train.scheduler import claim_start
from envs.run.train.sizing import calls_at_once, small_batch_warning, training_slots
from envs.run.train.training_run import TrainingRun, check_training_settings
from proxy.errors import SetupError

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_TICK_SECONDS = 0.2
_SILENT_SECONDS = 0.4
_WAITING_SECONDS = 30
_LAST_POSTS_SECONDS = 30


async def serve(loaded: Loaded) -> None:
    spec, env = loaded.source.spec, loaded.config.env
    check_servable(env)
    evaluated = eval_players(spec, env) if env.steps_per_eval > 0 else []
    async with (
        TrainingRun(spec, loaded.config, evaluated) as run,
        LiveConfig(loaded).watched(run),
        aclosing(RolloutClient(run.env, run.name)) as client,
    ):
        await _Server(run, client).serve()


def check_servable(env: EnvConfig) -> None:
    if env.imitates:
        cause = f"the policy is the bot {env.policy}" if env.policy != "model" else "imitation_top is set"
        raise SetupError(f"serve has no tokens to train on, since {cause}. That is for `process` and `evaluate`.")
    check_training_settings(env)


def check_batch(env: EnvConfig, trainer: TrainerInfo) -> None:
    if trainer.batch_size % env.group_size:
        fitting = [size for size in range(2, 65) if trainer.batch_size % size == 0]
        raise SetupError(
            f"group_size {env.group_size} does not divide the trainer's batch_size {trainer.batch_size}, so no "
            f"batch could ever be filled. Make that a multiple of {env.group_size}"
            + (f", or set group_size to one of {', '.join(map(str, fitting))}." if fitting else ".")
        )


class _Server:
    """One loop posts, reads the queue and starts cohorts, so the gate never misses a row between the two ends."""

    def __init__(self, run: TrainingRun, client: RolloutClient) -> None:
        self._run = run
        self._env = run.env
        self._client = client
        self._gate = Gate(0, run.env.max_batches_offpolicy, run.env.min_batch_allocation or 0)
        self._trainer: TrainerInfo | None = None
        self._outbox = Outbox(client, run.report.totals)
        # At the server, by its last answer.
        self._queued: Backlog | None = None
        self._waiting = Every(_WAITING_SECONDS)
        self._reported_rows = 0.0
        self._moved_at = time.monotonic()
        self._evaluations = PeriodicEvaluation(run)
        self._weights = WeightsWatch(run.players)

    async def serve(self) -> None:
        await self._begin()
        watching = asyncio.create_task(self._weights.watch(lambda: self._run.step))
        try:
            with short_collections():
                while await self._tick():
                    pass
            await self._wind_down()
            await self._evaluations.finish()
        finally:
            watching.cancel()
            await self._evaluations.cancel()
            await self._wind_down()

    async def _wind_down(self) -> None:
        await self._run.stop_cohorts()
        await self._send_what_is_finished()

    async def _begin(self) -> None:
        run, env = self._run, self._env
        make_folder(env.game_logs_dir, "game_logs_dir")
        while True:
            try:
                await self._register()
                wandb = await self._client.wandb_info()
                break
            except ServerAway as error:
                self._say_waiting(error)
                await asyncio.sleep(_TICK_SECONDS)
        assert self._client.registration
        run.step = self._client.registration.starting_step
        if self._last_step < (planned := self._client.registration.num_steps):
            log.warning(
                "The trainer plans %d steps, but serve stops at total_steps, %d. -1 follows it.",
                planned,
                self._last_step,
            )
        # The step helps where a restart also lost the disk.
        run.scheduler.stream = (claim_start(env.game_logs_dir), run.step)
        if env.data_path_to_save_groups:
            self._outbox.copy = JsonlFile(env.data_path_to_save_groups, "Copies of the groups")
        await run.start_tracker("serve", wandb.project, wandb.group)

    async def _register(self) -> None:
        trainer = await self._client.trainer()
        check_batch(self._env, trainer)
        if trainer != self._trainer:
            self._run.players.obey_trainer(trainer.max_token_len)
            self._trainer, self._gate.batch_size = trainer, trainer.batch_size
        limit = self._run.players.policy.token_limit
        await self._client.register(limit)
        log.info(
            "Registered at %s: batches of %d rows, each of at most %d tokens.",
            self._client.url,
            trainer.batch_size,
            limit,
        )

    async def _tick(self) -> bool:
        """False once the trainer has all that it needs, or the money is spent."""
        run, held_by = self._run, "rollout_server"
        await self._collect(0 if self._outbox.groups and self._client.registered else _TICK_SECONDS)
        try:
            status = await self._playing_on(self._checked_status())
        except ServerAway as error:
            self._queued = None
            self._say_waiting(error)
        else:
            self._evaluations.on_step(run.step, status.current_step)
            self._warn_if_blocked(status)
            run.step = status.current_step
            if self._is_done(status):
                log.info("The trainer has batches up to step %d, the last by total_steps.", self._last_step)
                self._outbox.groups.clear()
                return False
            self._queued = Backlog(
                *(groups * self._env.group_size for groups in (status.queue_size, status.self_queue_size))
            )
            self._outbox.posted = 0
            held_by = self._start_cohorts(self._queued)
            await self._playing_on(self._post_some())
        run.report.totals["server_restarts"] = self._client.restarts
        run.show(held_by)
        return run.in_play > 0 or not run.at_cap()

    def _start_cohorts(self, queued: Backlog) -> str:
        """What keeps more from starting."""
        run, backlog = self._run, queued.plus(len(self._outbox.groups) * self._env.group_size)
        run.rows_queued = backlog.rows
        while run.has_room() and self._gate.is_open(backlog, run.in_play):
            run.start_cohort()
        return "max_num_workers" if self._gate.is_open(backlog, run.in_play) else "gate"

    async def _playing_on(self, request: Coroutine[Any, Any, Answer]) -> Answer:
        """Wait for the rollout server. If it is slow, cohorts go on being replaced."""
        asking, patience = asyncio.create_task(request), _SILENT_SECONDS
        try:
            while not (await asyncio.wait([asking], timeout=patience))[0]:
                patience = _TICK_SECONDS
                await self._collect(0)
                if self._queued:
                    queued = self._queued.plus(self._outbox.posted * self._env.group_size)
                    self._start_cohorts(self._gate.while_silent(queued))
                self._run.show("rollout_server")
        except BaseException:
            await cancel_all([asking])
            raise
        return asking.result()

    async def _checked_status(self) -> QueueStatus:
        if not self._client.registered:
            await self._register()
        return await self._client.status()

    @property
    def _last_step(self) -> int:
        assert self._client.registration
        return self._env.total_steps if self._env.total_steps > 0 else self._client.registration.num_steps

    def _batches_queued(self, status: QueueStatus) -> int:
        return status.queue_size * self._env.group_size // self._gate.batch_size

    def _is_done(self, status: QueueStatus) -> bool:
        return 0 < self._last_step <= status.current_step + self._batches_queued(status)

    def _warn_if_blocked(self, status: QueueStatus) -> None:
        kept_for_others = 1 - status.unallocated_fraction > self._gate.min_allocation + 1e-9
        if status.current_step != self._run.step or not (kept_for_others and self._batches_queued(status)):
            self._moved_at = time.monotonic()
        elif time.monotonic() - self._moved_at > _WAITING_SECONDS and self._waiting.due("blocked"):
            log.warning(
                "A batch is queued but not taken, and another environment holds a min_batch_allocation. If that is a "
                "serve that was killed, POST its env_id to %s/disconnect-env. Ours is %s.",
                *(self._client.url, self._client.registration and self._client.registration.env_id),
            )

    async def _collect(self, wait_seconds: float) -> None:
        for harvest in await self._run.harvest(wait_seconds):
            self._outbox.groups += harvest.groups
            self._gate.observe(harvest.rows)
            self._report_sizing()

    async def _post_some(self) -> None:
        await self._outbox.post_some(self._run.players.policy.token_limit)

    async def _send_what_is_finished(self) -> None:
        await self._collect(0)
        with suppress(ServerAway, SetupError, TimeoutError):
            async with asyncio.timeout(_LAST_POSTS_SECONDS):
                while self._outbox.groups:
                    await self._checked_status()
                    await self._post_some()
        self._outbox.give_up()

    def _say_waiting(self, error: ServerAway) -> None:
        if self._waiting.due(str(error)):
            log.info("Waiting for the trainer at the rollout server, %s: %s.", self._client.url, error)

    def _report_sizing(self) -> None:
        """Once the first cohort has ended, and again when cohorts have grown or shrunk by half."""
        run, gate, rows = self._run, self._gate, self._gate.mean_rows or 1
        if self._reported_rows / 1.5 < rows < self._reported_rows * 1.5:
            return
        self._reported_rows = rows
        cohorts = min(gate.cohorts_allowed, run.max_in_play)
        calls = cohorts * calls_at_once(run.players.model_set.config.env, run.seats)
        log.info(
            "%.0f rows a cohort, %.1f cohorts a batch. "
            "The gate allows %d cohorts, or %d calls at once, for the policy's %d slots.",
            *(rows, gate.batch_size / rows, cohorts, calls, training_slots(run.players.policy.pool)),
        )
        if warning := small_batch_warning(self._env, gate.batch_size, rows):
            log.warning("%s", warning)
