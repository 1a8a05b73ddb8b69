"""The one loop behind `serve` and `process`: start cohorts, and feed those that end to a sink."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, Self

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.every import Every
from envs.core.failures import Failures
from envs.core.record import Setup
from envs.core.spec import GameSpec
from envs.core.tasks import cancel_all, short_collections
from envs.run.assembly import Assembly
from envs.run.models.checks import check_trainable, logprob_doubts
from envs.run.models.limits import Limit, check_fit
from envs.run.models.model_set import ModelSet
from envs.run.monitor.report import Report
from envs.run.play.cohort_result import CohortResult, metric_prefixes
from envs.run.sinks.sink import Sink
from envs.run.train.pause import Pause
from envs.run.train.scheduler import Scheduler
from envs.run.train.sizing import most_in_play
from proxy.errors import SetupError
from proxy.tokens.template import ChatTemplate

log = logging.getLogger(__name__)

_COUNTS = ("calls", "retries", "filtered", "prompt_tokens", "reply_tokens")
_BUSY_CPU = 0.9
# The longest that a sink which has come to admit more waits for the loop to notice.
_ROUND_SECONDS = 0.1
# How often to do what looks at every cohort or call, since thousands may be in play and hundreds end each second.
_CHORE_SECONDS = 0.5


@dataclass(frozen=True)
class _InPlay:
    """A cohort in play: its first match's setup, its models, and the step at which it began."""

    setup: Setup
    models: ModelSet
    first_step: int


def check_training_settings(env: EnvConfig) -> None:
    if env.imitation_noise and env.policy == "model":
        raise SetupError("imitation_noise makes a bot stray, but the policy is a model. Take it out.")
    if env.group_size == 1 and env.ensure_scores_are_not_same and not env.imitates:
        raise SetupError(
            "With group_size 1 every group is a tie, and none would be sent. "
            "Raise group_size, or set ensure_scores_are_not_same to false."
        )


class TrainingRun:
    """A run of `serve` or `process`: its assembly, its scheduler, its report and the cohorts in play."""

    def __init__(self, spec: GameSpec[Any], config: Config[EnvConfig], also_connected: Sequence[str] = ()) -> None:
        self.env = env = config.env
        check_training_settings(env)
        self.name = spec.run_name(env)
        self.seats = spec.seats_in(env)
        self.step = 0
        self.assembly = Assembly(spec, config)
        self.pools = self.assembly.pools
        self.scheduler = Scheduler(spec, env, self.assembly.runner.prompts)
        self.report = Report(spec.name, env, self.assembly.totals)
        # Sets whose models stay open though no cohort uses them.
        self.held: list[ModelSet] = []
        self._also_connected = also_connected
        self._in_play: dict[asyncio.Task[CohortResult[Any]], _InPlay] = {}
        self._ended = asyncio.Event()
        self._failures = Failures()
        self._pause = Pause(self.pools)
        self._chores = Every(_CHORE_SECONDS)
        self._rows_queued = 0
        self._said_cap = False

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as resources:
            assembly, env = await resources.enter_async_context(self.assembly), self.env
            await self.scheduler.load_starts()
            await self.connect(assembly.config)
            if env.policy != "model":
                assembly.runner.teach(await asyncio.to_thread(self._pupil))
            assembly.open_record_store()
            await assembly.start_workers()
            self._resources = resources.pop_all()
        for doubt in () if env.imitates else logprob_doubts(self.pools.policy):
            log.warning("%s", doubt)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pause.aclose()
        await self._resources.aclose()
        self.report.close(self.step, self._gauges())

    async def connect(self, config: Config[EnvConfig]) -> None:
        """Connect the models of the config, or of an edit of it. New cohorts then play with those."""
        if config.openai and not self.env.imitates:
            check_trainable(config.openai)
        await self.assembly.prepare_bots(config)
        names = [POLICY, *config.env.training_opponents, *self._also_connected]
        await self.pools.connect(config, names, needs_ids=not self.env.imitates)

    async def start_tracker(self, job: str, project: str | None = None, group: str | None = None) -> None:
        about = {"name": self.name, "job": job, "prompts_hash": self.assembly.runner.prompts.hash}
        await asyncio.to_thread(
            self.report.tracker.start, self.pools.current.config, **about, project=project, group=group
        )

    async def feed(
        self,
        sink: Sink[Any],
        each_round: Callable[[int], None] = lambda step_before: None,
        longest_pause: float | None = None,
    ) -> None:
        """Play cohorts until the sink is full or the money is spent. However it ends, what has finished is kept."""
        try:
            with short_collections():
                while not sink.is_full() and (self._in_play or not self.at_cap()):
                    while self._has_room() and sink.admits(len(self._in_play)) and self._may_succeed():
                        self._start_cohort(sink)
                    step_before = self.step
                    self._hand_over(await self._wait_for_cohorts(), sink)
                    each_round(step_before)
                    if self._chores.due():
                        self._show(sink)
                        self._pause.check(None if self._in_play else longest_pause)
                        await self.pools.close_unused([*self.held, *(each.models for each in self._in_play.values())])
        finally:
            try:
                await cancel_all(self._in_play)
                # A cohort that failed is left out, since one error is enough.
                self._hand_over([task for task in self._in_play if not (task.cancelled() or task.exception())], sink)
            finally:
                await sink.flush()

    def at_cap(self) -> bool:
        budget = self.pools.budget
        if budget.exhausted and not self._said_cap:
            self._said_cap = True
            log.warning("max_cost is reached: %.2f of %g is spent. No new call starts.", budget.spent, budget.cap)
        return budget.exhausted

    def _pupil(self) -> ChatTemplate | None:
        """The template of the model that is to imitate the policy's bot."""
        env, teachers = self.env, self.assembly.spec.teachers
        if teachers is not None and env.policy not in teachers:
            raise SetupError(
                f"env.policy: {env.policy} does not play by replies that a model could give, so it cannot be "
                f"imitated. Choose from: {', '.join(teachers)}."
            )
        if template := self.assembly.tokenizers.of_policy():
            limit = Limit(env.max_token_length, "env.max_token_length")
            check_fit(POLICY, template, env.max_reply_tokens, limit, self.assembly.runner.barest_prompts)
        else:
            log.info("With no tokenizer_name, each decision is an example of its own, with its fullest prompt.")
        return template

    def _has_room(self) -> bool:
        policy = self.pools.current.by_name.get(POLICY)
        most = most_in_play(self.pools.current.config.env, self.seats, policy.sampler if policy else None)
        return len(self._in_play) < most and not self.at_cap()

    def _may_succeed(self) -> bool:
        """Whether a new cohort stands a chance. One that does not would only pay its opponents."""
        policy = self.pools.current.by_name.get(POLICY)
        if self._in_play and (self._failures.are_many or (policy and not policy.sampler.backends)):
            return False
        return self._pause.admits(len(self._in_play))

    def _start_cohort(self, sink: Sink[Any]) -> None:
        models = self.pools.current
        setups = self.scheduler.next_cohort(models.config)
        task = asyncio.create_task(self.assembly.play_cohort(setups, models, sink.encode))
        task.add_done_callback(lambda _: self._ended.set())
        self._in_play[task] = _InPlay(setups[0], models, self.step)

    async def _wait_for_cohorts(self) -> list[asyncio.Task[CohortResult[Any]]]:
        """The cohorts that have ended, after waiting a round at most for one."""
        if not self._have_ended():
            self._ended.clear()
            alarm = asyncio.get_running_loop().call_later(_ROUND_SECONDS, self._ended.set)
            await self._ended.wait()
            alarm.cancel()
        return self._have_ended()

    def _have_ended(self) -> list[asyncio.Task[CohortResult[Any]]]:
        """The cohorts that have ended.

        Among bots alone, they come singly and in order, so that what follows depends on the seed alone.
        """
        candidates = self._in_play if self.pools.current.by_name else [*self._in_play][:1]
        return [task for task in candidates if task.done()]

    def _hand_over(self, ended: list[asyncio.Task[CohortResult[Any]]], sink: Sink[Any]) -> None:
        """Give the results of cohorts that have ended to the report, the scheduler and the sink."""
        for task in ended:
            cohort, result = self._in_play.pop(task), task.result()
            prefixes = metric_prefixes(cohort.setup, cohort.models.config.env)
            self.report.add_cohort(cohort.setup.cohort_id, result, prefixes, max(0, self.step - cohort.first_step))
            if result.whole:
                self.scheduler.take_back(cohort.setup, result.ends)
            sink.put(result)
            self._pause.note(result)
        self.step = sink.step
        for task in ended:
            self._failures.note(task.result().ends, others_in_play=bool(self._in_play))

    def _show(self, sink: Sink[Any]) -> None:
        """Work out what holds the run back, and update the report."""
        load, self._rows_queued = self.assembly.executor.load(), sink.rows_queued
        if self.pools.budget.exhausted:
            bottleneck = "max_cost"
        elif load.cpu_share > _BUSY_CPU:
            bottleneck = "cpu"
        elif load.calls_waiting or load.silent or self._pause.is_on:
            bottleneck = "endpoints"
        elif sink.admits(len(self._in_play)):
            bottleneck = "max_num_workers"
        else:
            bottleneck = sink.held_by or ("endpoints" if self.pools.open else "cpu")
        self.report.update(self.step, bottleneck, self._gauges(), self.assembly.executor.status)

    def _gauges(self) -> dict[str, float]:
        load = self.assembly.executor.load()
        return {
            **{name: self.pools.counts[name] for name in _COUNTS},
            "cohorts_in_play": sum(not task.done() for task in self._in_play),
            "rows_queued": self._rows_queued,
            "calls_waiting": load.calls_waiting,
            "calls_in_flight": load.calls_in_flight,
            "replicas_in_trouble": load.replicas_in_trouble,
            "cost": self.pools.budget.spent,
            "cpu_share": load.cpu_share,
            **self.assembly.executor.gauges(),
        }
