"""The server's rules, with no HTTP: who may register and post, when a batch is cut, and what each side is told."""

import logging
import math
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec.structs import replace

from envs.rollout_server.mixing import Cut, Lane, cut
from envs.rollout_server.roll_call import RollCall
from envs.rollout_server.store import KEPT_BATCHES, Posted, Registration, Store
from envs.rollout_server.wire import Environment, Group, Refusal, Trainer, decode

log = logging.getLogger(__name__)

MEGABYTE = 2**20
_NEW_RUN = "For a new run, start the server with another --dir, or GET /reset_data."
_LEAST_ENV_WEIGHT = 0.01


@dataclass(frozen=True)
class Limits:
    """The server's limits, which its flags set."""

    body_bytes: int = 256 * MEGABYTE
    queue_bytes: int = 8192 * MEGABYTE
    # How long a batch waits for an environment that posts nothing.
    patience_seconds: float = 120


class Exchange:
    """The server's logic: it queues the groups that environments post, and cuts batches of them for the trainer."""

    def __init__(self, store: Store, limits: Limits, clock: Callable[[], float] = time.monotonic) -> None:
        self.store, self.limits = store, limits
        self.roll_call = RollCall(store, limits.patience_seconds, clock)
        self._turns: dict[int, float] = {}

    def register_trainer(self, new: Trainer) -> None:
        """Register a trainer. This may happen again: for each of its ranks, or after it has restarted."""
        run, old = self.store.run, self.store.run.trainer
        if old and (old.batch_size, old.max_token_len) != (new.batch_size, new.max_token_len):
            raise Refusal(
                HTTPStatus.CONFLICT,
                f"This run has batch_size {old.batch_size} and max_token_len {old.max_token_len}, not "
                f"{new.batch_size} and {new.max_token_len}. {_NEW_RUN}",
            )
        step = run.step if old and old.starting_step == new.starting_step else new.starting_step
        self.store.save(replace(run, trainer=new, step=step))
        if step == new.starting_step:
            log.info("A trainer has registered at step %d, for batches of %d rows.", step, new.batch_size)
        else:
            log.warning(
                "A trainer that starts from step %d has joined this run, which goes on from step %d. %s",
                *(new.starting_step, step, _NEW_RUN),
            )

    def register_environment(self, asked: Environment) -> dict[str, Any]:
        run = self.store.run
        if not (run.trainer and run.started):
            return {"status": "wait for trainer to start"}
        if run.trainer.batch_size % asked.group_size:
            raise Refusal(
                HTTPStatus.UNPROCESSABLE_ENTITY,
                f"group_size {asked.group_size} does not divide the trainer's batch_size {run.trainer.batch_size}, "
                "so no batch could be filled. Change either.",
            )
        namesakes = sum(other.asked.desired_name == asked.desired_name for other in run.registrations)
        self.store.save(replace(run, registrations=(*run.registrations, Registration(asked))))
        self.roll_call.note_registration(len(run.registrations))
        log.info("%r has registered as env_id %d.", asked.desired_name, len(run.registrations))
        return {
            "status": "success",
            "env_id": len(run.registrations),
            "wandb_name": f"{asked.desired_name}_{namesakes}",
            "checkpoint_dir": run.trainer.checkpoint_dir,
            "starting_step": run.step,
            "checkpoint_interval": run.trainer.save_checkpoint_interval,
            "num_steps": run.trainer.num_steps,
            "max_body_bytes": self.limits.body_bytes,
        }

    def disconnect(self, env_id: int) -> None:
        """Sign a process off. Its groups stay queued."""
        registrations = [*self.store.run.registrations]
        registrations[env_id] = replace(self._registration(env_id), connected=False)
        self.store.save(replace(self.store.run, registrations=tuple(registrations)))
        log.info("%r, env_id %d, has signed off.", self.roll_call.name(env_id), env_id)

    def reset(self) -> None:
        self.store.reset()
        self.roll_call.forget()
        self._turns = {}
        log.info("Reset: the queue, the registrations and the step are gone.")

    def post(self, body: bytes, key: str | None, *, is_list: bool) -> int:
        """Queue all of a post's groups or none, and give their number. A key that is known queues nothing."""
        trainer, receipt = self.trainer(), (key, zlib.crc32(body)) if key else None
        posted = decode(body, list[Group]) if is_list else [decode(body, Group)]
        if receipt and (checksum := self.store.checksum_of(receipt[0])) is not None:
            if checksum != receipt[1]:
                raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "Another body had this Idempotency-Key. Use a new one.")
            return len(posted)
        groups = [self._checked(group, number, trainer) for number, group in enumerate(posted)]
        # What the trainer is waiting for has room, or a queue from which no batch can be cut would stay full for good.
        if self.is_full() and not any(group.environment in self.roll_call.wanted for group in groups):
            raise Refusal(
                HTTPStatus.SERVICE_UNAVAILABLE,
                f"The queue is full, at its limit of {self.limits.queue_bytes / MEGABYTE:g} MB. Post again when the "
                "trainer has taken a batch, or raise --max-queue-mb.",
            )
        self.store.add(groups, time.time(), receipt)
        for group in groups:
            self.roll_call.note_post(group.environment)
        return len(groups)

    def next_batch(self) -> Cut:
        """Choose the next batch. It stays queued until `served` is told of it."""
        trainer = self.trainer()
        if not self.store.run.started:
            self.store.save(replace(self.store.run, started=True))
        calls = self.roll_call
        awaited = set() if self.is_full() else {*calls.awaited().values()}
        environments = sorted(awaited | {tally.environment for tally in self.store.tallies()})
        lanes = {
            key: Lane(calls.claim(key), self.store.queued(key), key in awaited, calls.due_step(key))
            for key in environments
        }
        batch = cut(lanes, trainer.batch_size, self._turns)
        calls.note_wanted(batch.wanted)
        return batch

    def served(self, batch: Cut) -> None:
        self.store.serve([group.id for group in batch.groups], time.time())
        self._turns = batch.turns

    def earlier_batch(self, step: int) -> Sequence[int]:
        """The ids of the groups of a step that is not the next."""
        if step > self.store.run.step:
            raise Refusal(HTTPStatus.CONFLICT, f"The next batch is that of step {self.store.run.step + 1}. Ask for it.")
        if not (ids := self.store.batch(step)):
            raise Refusal(
                HTTPStatus.GONE,
                f"No batch of step {step} is kept: only the last {KEPT_BATCHES} are. "
                f"The next is that of step {self.store.run.step + 1}.",
            )
        return ids

    def status_of(self, env_id: int) -> dict[str, Any]:
        """The answer to /status-env. `serve` goes by the last four fields, and Atropos's environments by the rest."""
        size, calls, tallies = self._registration(env_id).asked.group_size, self.roll_call, self.store.tallies()
        calls.note_poll(env_id)
        share, backlog = self._share_and_backlog(env_id)
        is_wanted = calls.environment_of(env_id) in calls.wanted
        present = {*calls.present(), env_id}
        unallocated = max(0, 1 - sum(calls.claim(each).allocation for each in {*map(calls.environment_of, present)}))
        # Atropos's environments stop playing by `queue_size`, so one that is wanted is told of less than a batch.
        # They count a batch as smaller by the others' allocations, which the share has already allowed for.
        rows = min(backlog, self.trainer().batch_size - size) if is_wanted else backlog
        rows *= min(1, unallocated + calls.claim(env_id).allocation)
        return {
            "current_step": self.store.run.step,
            "queue_size": math.floor(rows / size + 1e-6),
            "unallocated_fraction": unallocated,
            "self_queue_size": sum(tally.rows for tally in tallies if tally.env_id == env_id) // size,
            "max_group_size": max((tally.largest_group for tally in tallies), default=1),
            "env_weight": self._env_weight(env_id, present),
            "batch_share": share,
            "backlog_rows": round(backlog),
            "queued_rows": sum(tally.rows for tally in tallies),
            "wanted": is_wanted,
        }

    def trainer(self) -> Trainer:
        if self.store.run.trainer is None:
            raise Refusal(HTTPStatus.CONFLICT, "No trainer has registered. Start it, or POST /register, first.")
        return self.store.run.trainer

    def is_full(self) -> bool:
        """Whether posts must wait. Less than a batch always has room, or a low limit would stop the run for good."""
        tallies = self.store.tallies()
        holds_a_batch = sum(tally.rows for tally in tallies) >= self.trainer().batch_size
        return holds_a_batch and sum(tally.bytes for tally in tallies) >= self.limits.queue_bytes

    def _registration(self, env_id: int) -> Registration:
        if not 0 <= env_id < len(self.store.run.registrations):
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, f"env_id {env_id} is unknown. POST /register-env first.")
        return self.store.run.registrations[env_id]

    def _checked(self, group: Group, number: int, trainer: Trainer) -> Posted:
        if group.env_id is not None:
            self._registration(group.env_id)
        if fault := group.fault(trainer):
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, f"Group {number} of this post is refused: {fault}.")
        environment = self.roll_call.environment_of(group.env_id)
        return Posted(environment, group.env_id, group.cohort_id, len(group.scores), msgspec.json.encode(group))

    def _share_and_backlog(self, env_id: int) -> tuple[float, float]:
        """A process's part of each batch, and the rows that would be queued if all were as far ahead as it is.

        So a fast one stops at its share of the staleness bound, and leaves room for a slow one.
        """
        calls, tallies = self.roll_call, self.store.tallies()
        own = calls.environment_of(env_id)
        alive = calls.awaited() | {env_id: own}
        share = calls.shares({*alive.values()})[own] / [*alive.values()].count(own)
        own_rows = sum(tally.rows for tally in tallies if tally.env_id == env_id)
        return share, own_rows / share + sum(tally.rows for tally in tallies if tally.env_id not in alive)

    def _env_weight(self, env_id: int, present: set[int]) -> float:
        """The part of its endpoints' slots that an environment of Atropos's takes."""
        weights = {
            other: max(1, self._registration(other).asked.max_token_length) * self.roll_call.claim(other).weight
            for other in present
        }
        return max(_LEAST_ENV_WEIGHT, weights[env_id] / sum(weights.values()))
