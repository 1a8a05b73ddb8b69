"""What `serve` and `process` share: cohorts in play, and the harvests of those that end."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, Self

from envs.core.config.schema import POLICY, Config, EnvConfig
from envs.core.record import Setup
from envs.core.spec import GameSpec
from envs.core.tasks import cancel_all
from envs.run.models.limits import Limit, check_fit
from envs.run.models.model_set import ModelSet, check_trainable, logprob_doubts, optional_template
from envs.run.models.pools import ModelPools
from envs.run.monitor.console import Every
from envs.run.monitor.report import Report
from envs.run.play.cohort_result import CohortResult, metric_prefixes
from envs.run.play.executor import WorkerLost, open_executor
from envs.run.play.jobs import CohortJob
from envs.run.play.record_store import RecordStore
from envs.run.play.runner import MatchRunner
from envs.run.train.scheduler import Scheduler
from envs.run.train.sizing import most_in_play
from envs.run.train.start_positions import load_starts
from proxy.errors import SetupError
from proxy.tokens.template import ChatTemplate

log = logging.getLogger(__name__)

_BUSY_CPU = 0.9
# For what looks at every cohort or call, since thousands may be in play and hundreds end each second.
_ROUNDS_SECONDS = 0.1


@dataclass(frozen=True)
class _InPlay:
    setup: Setup
    model_set: ModelSet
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
    def __init__(self, spec: GameSpec[Any], config: Config[EnvConfig], also_seated: Sequence[str] = ()) -> None:
        self._also_seated = also_seated
        # Model sets whose models stay open though no cohort uses them.
        self.held: list[ModelSet] = []
        self.env = env = config.env
        check_training_settings(env)
        self.name = spec.run_name(env)
        self.seats = spec.seats_in(env)
        self.step = 0
        self.runner = MatchRunner(spec, env)
        self.players = ModelPools(config, self.runner.barest_prompts)
        self.scheduler = Scheduler(spec.name, self.seats, self.runner.prompts.hash)
        self.report = Report(spec.name, env)
        self.rows_queued = 0
        self._in_play: dict[asyncio.Task[CohortResult], _InPlay] = {}
        self._ended = asyncio.Event()
        self._rounds = Every(_ROUNDS_SECONDS)
        self._resources = AsyncExitStack()
        self._said_cap = self._stopping = False

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self.players.close)
            env, config = self.env, self.players.model_set.config
            if env.start_positions:
                starts = await load_starts(self.runner.spec, env, self.runner.prompts)
                self.scheduler.begin_games_from(starts, env)
                log.info("New games start from %d position(s).", len(starts))
            if env.imitates:
                await self.players.seat_any_policy(config, self._names(config))
            else:
                await self.seat(config)
            if env.policy != "model":
                self.runner.teach(await asyncio.to_thread(self._pupil, config))
            self._store = RecordStore(env.game_logs_dir if env.save_game_logs else None, env.max_game_logs)
            self.executor = await resources.enter_async_context(open_executor(self.runner, self.players))
            self._resources = resources.pop_all()
        for doubt in () if env.imitates else logprob_doubts(self.players.policy):
            log.warning("%s", doubt)
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._resources:
            await self.stop_cohorts()
        self.report.close(self.step, self._gauges())

    async def seat(self, config: Config[EnvConfig]) -> None:
        if config.openai and not self.env.imitates:
            check_trainable(config.openai)
        await self.players.seat(config, self._names(config))

    def _names(self, config: Config[EnvConfig]) -> list[str]:
        return [POLICY, *config.env.training_opponents, *self._also_seated]

    def _pupil(self, config: Config[EnvConfig]) -> ChatTemplate | None:
        env, teachers = config.env, self.runner.spec.teachers
        if teachers is not None and env.policy not in teachers:
            raise SetupError(
                f"env.policy: {env.policy} does not play by replies that a model could give, so it cannot be "
                f"imitated. Choose from: {', '.join(teachers)}."
            )
        if template := optional_template(config):
            limit = Limit(env.max_token_length, "env.max_token_length")
            check_fit(POLICY, template, env.max_reply_tokens, limit, self.runner.barest_prompts)
        else:
            log.info("With no tokenizer_name, each decision is an example of its own, with its fullest prompt.")
        return template

    async def start_tracker(self, job: str, project: str | None = None, group: str | None = None) -> None:
        config, prompts_hash = self.players.model_set.config, self.runner.prompts.hash
        await asyncio.to_thread(
            self.report.tracker.start,
            config,
            name=self.name,
            job=job,
            prompts_hash=prompts_hash,
            project=project,
            group=group,
        )

    @property
    def in_play(self) -> int:
        return len(self._in_play)

    @property
    def max_in_play(self) -> int:
        policy = self.players.model_set.by_name.get(POLICY)
        return most_in_play(self.players.model_set.config.env, self.seats, policy.pool if policy else None)

    def has_room(self) -> bool:
        return self.in_play < self.max_in_play and not self.at_cap()

    def at_cap(self) -> bool:
        budget = self.players.budget
        if budget.exhausted and not self._said_cap:
            self._said_cap = True
            log.warning("max_cost is reached: %.2f of %g is spent. No new call starts.", budget.spent, budget.cap)
        return budget.exhausted

    def start_cohort(self) -> None:
        model_set = self.players.model_set
        setups = self.scheduler.next_cohort(model_set.config)
        task = asyncio.create_task(self._play(setups, model_set))
        task.add_done_callback(lambda _: self._ended.set())
        self._in_play[task] = _InPlay(setups[0], model_set, self.step)

    async def _play(self, setups: list[Setup], model_set: ModelSet) -> CohortResult:
        try:
            while True:
                try:
                    return await self.executor.play(CohortJob(setups, self._store.folder), model_set)
                except WorkerLost:
                    self._store.discard(setups)
                    self.report.totals["cohorts_replayed"] += 1
        finally:
            self._store.ended(setups)

    async def harvest(self, wait_seconds: float) -> list[CohortResult]:
        """The cohorts that have ended whole, after waiting at most so long for one to end."""
        if wait_seconds and not self._to_harvest():
            self._ended.clear()
            alarm = asyncio.get_running_loop().call_later(wait_seconds, self._ended.set)
            await self._ended.wait()
            alarm.cancel()
        if self._rounds.due("close"):
            await self.players.close_unused([*self.held, *(cohort.model_set for cohort in self._in_play.values())])
        harvests = []
        for task in self._to_harvest():
            cohort = self._in_play.pop(task)
            if task.cancelled():
                continue
            harvest, prefixes = task.result(), metric_prefixes(cohort.setup, cohort.model_set.config.env)
            self.report.add_cohort(cohort.setup.cohort_id, harvest, prefixes, max(0, self.step - cohort.first_step))
            if harvest.whole:
                self.scheduler.take_back(cohort.setup, harvest.ends)
                harvests.append(harvest)
        return harvests

    def _to_harvest(self) -> list[asyncio.Task[CohortResult]]:
        """Among bots alone, cohorts come singly and in order, so that what follows depends on the seed alone."""
        ended = [task for task in self._in_play if task.done()]
        if self.players.model_set.by_name or self._stopping:
            return ended
        return [task for task in ended[:1] if task is next(iter(self._in_play))]

    async def stop_cohorts(self) -> None:
        """Their records end as `stopped`. Those that had ended already can still be harvested."""
        self._stopping = True
        await cancel_all(self._in_play)

    def show(self, otherwise_held_by: str) -> None:
        """`otherwise_held_by` is why no more cohorts start, for when neither endpoints nor CPU are at their limit."""
        if not self._rounds.due("show"):
            return
        load = self.executor.load()
        waiting = load.calls_waiting or load.silent
        bottleneck = "cpu" if load.cpu_share > _BUSY_CPU else "endpoints" if waiting else otherwise_held_by
        self.report.update(self.step, bottleneck, self._gauges(), self.executor.status)

    def _gauges(self) -> dict[str, float]:
        load = self.executor.load()
        return {
            **{name: self.players.counts[name] for name in ("calls", "retries", "prompt_tokens", "reply_tokens")},
            "cohorts_in_play": sum(not task.done() for task in self._in_play),
            "rows_queued": self.rows_queued,
            "calls_waiting": load.calls_waiting,
            "calls_in_flight": load.calls_in_flight,
            "replicas_in_trouble": load.replicas_in_trouble,
            "cost": self.players.budget.spent,
            "cpu_share": load.cpu_share,
            **self.executor.gauges(),
        }
