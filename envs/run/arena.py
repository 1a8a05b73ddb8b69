"""The library's way in: one game and one config, played by any policy."""

import asyncio
import logging
import operator
import os
import secrets
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from envs.core.catalog import find_game
from envs.core.config.parts import POLICY
from envs.core.config.schema import EnvConfig, for_game
from envs.core.failures import Failures
from envs.core.game import Seat
from envs.core.importing import name_of
from envs.core.record import Record, Setup
from envs.core.reward import Reward
from envs.core.spec import GameSpec
from envs.core.tasks import cancel_all
from envs.evaluation.folder import EvaluationFolder
from envs.run.assembly import Assembly
from envs.run.evaluate.evaluation import Evaluation
from envs.run.evaluate.schedule import eval_players
from envs.run.library.arguments import (
    ConfigArgument,
    Limits,
    Opponent,
    add_players,
    check_policy,
    load_config,
    origins_of,
    within_limits,
)
from envs.run.library.models import ArenaModels
from envs.run.library.stepped_match import SteppedMatch
from envs.run.models.checks import check_trainable, logprob_doubts
from envs.run.models.model_set import ModelSet
from envs.run.play.cohort_result import Encoded
from envs.run.train.scheduler import Scheduler
from envs.run.train.task import read_task
from envs.training.credit import credit_of
from envs.training.episodes import Episode, episodes_of
from proxy.callables import Policy
from proxy.errors import SetupError

log = logging.getLogger(__name__)

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Opened:
    """What an arena has between entering and leaving."""

    assembly: Assembly
    scheduler: Scheduler
    models: ArenaModels
    resources: AsyncExitStack
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)


class Arena:
    """A game with its config, opponents and reward, in which a policy plays. Use it with `async with`.

    It prints nothing, sets no signal handler, starts no W&B run, and writes only where it is told to.
    A `policy` is an async function from an `Ask` to a `Sampled` or text. Left out, it is the config's.
    """

    def __init__(
        self,
        game: str | GameSpec[Any],
        config: ConfigArgument = None,
        tokenizer: Any = None,
        reward: Reward | None = None,
        players: Mapping[str, Opponent] | None = None,
        *,
        defaults: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
    ) -> None:
        """`game` is a name, my_module:SPEC or a spec, and `config` is what --config takes, or the same as a dict.

        `tokenizer` is the policy's, or its name. `reward` replaces env.scoring. `players` are more opponents by name.
        A trainer's adapter gives its own `defaults` for settings of `env`, and the `limits` that the config must keep.
        """
        self._spec, self._opponents = add_players(find_game(game), players or {})
        self._origins = origins_of(players or {})
        overrides = {}
        if isinstance(tokenizer, str | os.PathLike):
            overrides["tokenizer_name"], tokenizer = os.fspath(tokenizer), None
        if reward is not None:
            if not callable(reward):
                raise SetupError("reward: give a function of a record and a seat, or set env.scoring.")
            overrides["scoring"] = name_of(reward)
        loaded = load_config(self._spec, config, overrides, defaults or {}, tuple(self._opponents))
        self._config = within_limits(loaded, limits or {})
        if reward or any(map(callable, (players or {}).values())):
            self._refuse_workers("reward" if reward else "players")
        self._tokenizer, self._reward = tokenizer, reward
        self._failures = Failures()
        self._said_doubts = False
        self._opened: _Opened | None = None
        self._opening = asyncio.Lock()

    @property
    def settings(self) -> EnvConfig:
        """The config's `env`, with every default filled in."""
        return for_game(self._config.env)

    @property
    def seats(self) -> tuple[Seat, ...]:
        return self._spec.seats_in(self._config.env)

    def check_tasks_suffice(self) -> None:
        """For a trainer that plays each match by itself, and scores it once: refuse what needs whole cohorts."""
        env = self._config.env
        if env.credit == "value":
            raise SetupError(
                "credit: value goes on from cohort to cohort and has unscaled advantages, and this trainer plays each "
                "match by itself. Take it out, or train with serve, TRL or tinker-cookbook."
            )
        if env.credit != "match":
            raise SetupError(f"credit: {env.credit} scores rows, and this trainer takes a score a match. Take it out.")
        if env.pool_sampling != "weighted":
            raise SetupError(
                f"pool_sampling: {env.pool_sampling} follows results, and a task is fixed by its number. Take it out."
            )
        if env.horizon and not env.start_positions:
            raise SetupError(
                "horizon would play only openings, since a task cannot go on from a match. "
                "Add start_positions, or take horizon out."
            )
        self._refuse_workers("a trainer's sampler")

    async def __aenter__(self) -> Self:
        if self._opened:
            raise SetupError("This arena is open already. Share it, or make another.")
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def open(self) -> Self:
        """Open it unless it is open, for a host that has no place for `async with`."""
        if self._opened is None:
            async with self._opening:
                self._opened = self._opened or await self._assemble()
        return self

    async def aclose(self) -> None:
        """Stop all that it has in play, and close its connections and its engine."""
        opened, self._opened = self._opened, None
        if opened:
            async with opened.resources:
                await cancel_all(opened.tasks)

    def reseed(self, *numbers: int) -> None:
        """Set the seeds of later cohorts apart by these numbers, such as a trainer's rank and first step."""
        self._open.scheduler.stream = tuple(_whole_number(number, "a number") for number in numbers)

    def task(self, number: int) -> str:
        """The start of a cohort, as JSON text. It depends on the config and the number alone."""
        return self._open.scheduler.fixed_task(_whole_number(number, "number")).model_dump_json()

    async def play(self, task: str, policy: Policy | None = None, index: int = 0) -> Episode:
        """Play one match of a task. Matches with another `index` differ only in the policy's seeds."""
        return await self._wait_for(self._start(self._play(self._setup(task, index), policy)))

    def match(self, task: str, index: int = 0) -> SteppedMatch:
        """As `play`, but the caller pulls the policy's asks and answers them."""
        self._refuse_workers("a stepped match")
        setup = self._setup(task, index)
        return SteppedMatch(lambda policy: self._start(self._play(setup, policy)))

    async def cohort(self, policy: Policy | None = None) -> list[Episode]:
        """Play the next `group_size` matches from one start, with forks, the league and credit as in `serve`."""
        return await self._wait_for(self._start(self._cohort(policy)))

    async def evaluate(
        self, policy: Policy | None = None, folder: str | os.PathLike[str] | None = None
    ) -> dict[str, Any]:
        """Play the evaluation's fixed schedule, and give what metrics.json holds. A `folder` keeps and resumes it."""
        saved = None if folder is None else EvaluationFolder(Path(folder).expanduser(), is_main=False)
        return await self._wait_for(self._start(self._evaluate(policy, saved)))

    async def _assemble(self) -> _Opened:
        spec, env = self._spec, self._config.env
        await asyncio.to_thread(spec.prepare, for_game(env))
        async with AsyncExitStack() as resources:
            assembly = Assembly(spec, self._config, tokenizer=self._tokenizer, reward=self._reward)
            await resources.enter_async_context(assembly)
            scheduler = Scheduler(spec, env, assembly.runner.prompts)
            await scheduler.load_starts()
            models = ArenaModels(assembly, await asyncio.to_thread(assembly.tokenizers.of_policy))
            assembly.open_record_store()
            await assembly.start_workers()
            return _Opened(assembly, scheduler, models, resources.pop_all())

    async def _play(self, setup: Setup, policy: Policy | None) -> Episode:
        models = await self._open.models.named([*setup.players.values(), *setup.opponents], self._callables(policy))
        self._say_doubts(policy)
        (episode,) = await self._episodes([setup], models)
        for rows in episode.rows.values():
            for row in rows:
                row.advantage = None
        return episode

    async def _cohort(self, policy: Policy | None) -> list[Episode]:
        env, scheduler = self._config.env, self._open.scheduler
        models = await self._open.models.named([POLICY, *env.training_opponents], self._callables(policy))
        if policy is None and env.policy == "model":
            self._check_trainable()
        self._say_doubts(policy)
        setups = scheduler.next_cohort(self._config)
        episodes = await self._episodes(setups, models)
        if ends := [episode.record.end for episode in episodes if episode.record.end and not episode.void]:
            scheduler.take_back(setups[0], ends)
        return episodes

    async def _evaluate(self, policy: Policy | None, folder: EvaluationFolder | None) -> dict[str, Any]:
        callables = self._callables(policy)
        # Before the folder is made, so that a fault of the set-up leaves none behind.
        models = await self._open.models.named(eval_players(self._spec, self._config.env), callables)
        with folder.locked() if folder else nullcontext():
            evaluation = Evaluation(self._open.assembly, self._config, folder, self._origins | origins_of(callables))
            if evaluation.has_work():
                await evaluation.play(models)
            return await asyncio.to_thread(evaluation.conclude)

    async def _episodes(self, setups: list[Setup], models: ModelSet) -> list[Episode]:
        """Play the setups, and give an episode for each.

        A void match is not played again: its caller sees the reason, and may be waiting to fill a batch.
        """
        result = await self._open.assembly.play_cohort(setups, models, _encode_episodes, repeat=False)
        self._failures.note(result.ends, others_in_play=len(self._open.tasks) > 1)
        return result.encoded.items

    @property
    def _open(self) -> _Opened:
        if self._opened is None:
            raise SetupError("This arena is not open. Use it inside `async with turnhall.Arena(...) as arena`.")
        return self._opened

    def _start(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """The work as a task, which ends with the arena at the latest."""
        try:
            tasks = self._open.tasks
        except SetupError:
            work.close()
            raise
        tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(tasks.discard)
        return task

    async def _wait_for(self, task: asyncio.Task[Result]) -> Result:
        """A task's result. Awaited directly, a cohort that has just finished would swallow a cancellation."""
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            await cancel_all([task])
            raise
        return task.result()

    def _setup(self, text: str, index: int) -> Setup:
        task = read_task(text, self._spec.name)
        known = (POLICY, *self._spec.bots, *self._config.models, *self._opponents)
        if unknown := [name for name in (*task.players.values(), *task.opponents) if name not in known]:
            raise SetupError(
                f"This task seats {unknown[0][:80]!r}, whom the arena does not know. "
                "Give it the config and the players of the arena that made the task."
            )
        unseated = set(self._spec.seats) - task.players.keys()
        if unseated or not task.policy_seats or any(task.players.get(seat) != POLICY for seat in task.policy_seats):
            raise SetupError(f"This task's seats are not those of {self._spec.name}. Get one from arena.task(number).")
        (setup,) = self._open.scheduler.setups(task, self._config, [_whole_number(index, "index")])
        # One task may be played any number of times, and each needs a file of its own.
        return setup.model_copy(update={"match_id": f"{setup.match_id}-{secrets.token_hex(4)}"})

    def _callables(self, policy: Policy | None) -> dict[str, Policy]:
        """The players that are functions, by name."""
        if policy is None:
            return self._opponents
        check_policy(policy)
        self._refuse_workers("a policy")
        return {POLICY: policy, **self._opponents}

    def _refuse_workers(self, what: str) -> None:
        if self._config.env.workers:
            raise SetupError(
                f"env.workers plays in other processes, which cannot call {what} in this one. Take workers out; "
                "or serve the models at endpoints, and name a reward as env.scoring."
            )

    def _check_trainable(self) -> None:
        """Hold the config's policy to what `serve` asks of it."""
        policy = self._open.assembly.pools.policy
        if not policy.by_ids:
            raise SetupError(
                "A cohort needs the policy's ids, but its endpoint takes only text, or its tokenizer does not load. "
                "Serve it with vLLM, SGLang or llama.cpp, and set tokenizer_name; or use `play` for text."
            )
        check_trainable(self._config.openai)

    def _say_doubts(self, policy: Policy | None) -> None:
        """Warn, once, where the logprobs of the config's policy are not those that a trainer would compute."""
        model = self._open.assembly.pools.current.by_name.get(POLICY)
        if policy is None and model and model.by_ids and not self._said_doubts:
            self._said_doubts = True
            for doubt in logprob_doubts(model):
                log.warning("%s", doubt)


async def _encode_episodes(cohort: Sequence[Record], models: ModelSet) -> Encoded[Episode]:
    return Encoded(episodes_of(cohort, credit_of(models.config.env)))


def _whole_number(value: int, name: str) -> int:
    """A plain int, since a seed is derived from its spelling, and NumPy's have another."""
    if not hasattr(value, "__index__") or operator.index(value) < 0:
        raise SetupError(f"{name} is {value!r}. Give a whole number from 0.")
    return int(operator.index(value))
