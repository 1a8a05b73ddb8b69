"""Any game as an environment of verifiers, and so of prime-rl. An episode is a match, with a trace for each seat."""

import asyncio
import itertools
import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cache
from typing import Any, Self

import aiohttp
from pydantic import model_validator

import turnhall
from turnhall import Arena, Ask, SetupError

turnhall.require("verifiers>=0.4,<0.5", "verifiers")

import verifiers.v1 as vf  # noqa: E402

# A run's log holds only the loggers under verifiers' own.
log = logging.getLogger(f"verifiers.v1.{__name__}")
_warn_once = cache(log.warning)

_RETRY_SECONDS = (0, 1, 4)


class GameEnvConfig(vf.EnvConfig):
    """The `env` block of a run: a game and Turnhall's config for it."""

    game: str = ""
    """A game's name, or my_module:SPEC."""
    config: dict[str, Any] | str | None = None
    """Turnhall's config: a file's name, or the same as a table."""
    baseline_per_seat: bool = False
    """Allow several trained seats. Set it only to evaluate, or where prime-rl's algo.type is `rae`."""
    hosted: bool = False
    """Allow Prime Intellect's services: its endpoint, which is the default one, and vf-eval's upload."""
    player: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())
    """The run's model, in every seat that the policy plays. Each trace takes its seat's name."""
    max_concurrent_agents: int | None = None
    """How many seats of a match may sample at once. Unset: all that are due."""

    @model_validator(mode="after")
    def _check_before_launch(self) -> Self:
        try:
            if self.game:
                self.arena()
        except SetupError as error:
            raise ValueError(str(error)) from error
        return self

    def arena(self, tokenizer: str | None = None, max_tokens: int | None = None) -> Arena:
        """An arena for a run's tokenizer and reply limit. Raises for whatever verifiers cannot do rightly."""
        limits = {"max_reply_tokens": ("sampling.max_tokens", max_tokens)}
        arena = Arena(self.game, self.config, tokenizer, limits=limits)
        env, player = arena.settings, self.player
        if len(env.training_seats) > 1 and not self.baseline_per_seat:
            raise SetupError(
                "training_seats names several seats, and prime-rl's grpo would give them one baseline. Name one, or "
                "`rotate`. To evaluate, or to train with algo.type = rae, set env.baseline_per_seat = true."
            )
        arena.check_tasks_suffice()
        if env.template_kwargs != {"enable_thinking": False}:
            raise SetupError(
                "verifiers renders the prompts. Take thinking_mode, reasoning_effort and chat_template_kwargs out of "
                "the config, and set them for its renderer or its sampling."
            )
        if player.model or player.client or player.harness or self.taskset.system_prompt:
            raise SetupError(
                "The run's model plays, with the game's prompts. Take out env.player's model, client and harness, and "
                "env.taskset.system_prompt. The config's opponent_models and prompts_dir do those jobs."
            )
        return arena


class GameTaskset(vf.Taskset[vf.Task[vf.TaskData], vf.TasksetConfig]):
    """Endless tasks. Each is only its `idx`, from which any process makes the same start."""

    INFINITE = True

    def load(self) -> Iterator[Any]:
        return (vf.Task(vf.TaskData(idx=number), self.config.task) for number in itertools.count())


class GameHarness(vf.Harness[vf.HarnessConfig]):
    """A harness that posts each chat as it is given, since the arena decides where a row ends. It runs no program."""

    NEEDS_CONTAINER = EXECUTES_CODE = False

    async def launch(self, *_: Any) -> Any:
        raise SetupError("Only the game's own environment can play these tasks. Take env.id out.")

    async def resume(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, urls: Any, data: Any, chat: Any, *_: Any
    ) -> Any:
        body = {"model": ctx.model, "messages": [{"role": each.role, "content": each.content or ""} for each in chat]}
        headers = {"Authorization": f"Bearer {secret}"}
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session:
            for seconds in _RETRY_SECONDS:
                await asyncio.sleep(seconds)
                async with session.post(f"{endpoint}/chat/completions", json=body) as response:
                    result = vf.ProgramResult(exit_code=int(not response.ok), stdout="", stderr=await response.text())
                if response.status < 500 and response.status != 429:
                    break
        return result


class GameEnv(vf.Env[GameEnvConfig]):
    """An environment in which an arena plays the match, and verifiers samples and keeps the tokens."""

    def __init__(self, config: GameEnvConfig) -> None:
        if not config.game:
            raise SetupError("Set env.game to a game's name, such as diplomacy, or to my_module:SPEC.")
        super().__init__(config)
        self._settings = config.arena().settings
        if "group_size" in self._settings.model_fields_set:
            _warn_once("The config's group_size has no effect. Set prime-rl's group_size or vf-eval's -r instead.")
        if not config.hosted:
            os.environ["PRIME_RUNS_MODE"] = "disabled"  # Or vf-eval uploads every trace.
        self._arenas: dict[tuple[str | None, int], Arena] = {}
        self._watch = turnhall.GradientWatch(log)

    async def stop(self) -> None:
        self._watch.flush()
        for arena in self._arenas.values():
            await arena.aclose()

    async def run(self, task: Any, agents: Any) -> None:
        try:
            await self._play(await self._arena_for(agents.player), task, agents.player)
        except SetupError as error:
            _warn_once(str(error))  # An episode's error is shown nowhere if it has no trace.
            raise

    async def _arena_for(self, player: Any) -> Arena:
        """The open arena for the tokenizer and the reply limit of this episode's request."""
        ctx, url = player.ctx, player.ctx.client.base_url
        if not self.config.hosted and ("pinference.ai" in url or url == vf.EvalClientConfig().base_url):
            raise SetupError(f"{url} is verifiers' hosted default. Set client.base_url, or env.hosted = true.")
        tokenizer = (ctx.client.renderer_model_name or ctx.model) if ctx.client.type == "train" else None
        # The limit cannot travel with each call: the client that keeps tokens reads only the episode's.
        limit = ctx.sampling.max_tokens or self._settings.max_reply_tokens
        player.ctx = replace(ctx, sampling=ctx.sampling.model_copy(update={"max_tokens": limit}))
        if (tokenizer, limit) not in self._arenas:
            self._arenas[tokenizer, limit] = self.config.arena(tokenizer, limit)
        return await self._arenas[tokenizer, limit].open()

    async def _play(self, arena: Arena, task: Any, player: Any) -> None:
        seats: dict[str, Any] = {}
        locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

        async def interaction(seat: str, trained: bool) -> Any:
            def stamp(trace: Any) -> None:
                trace.agent.name, trace.agent.trainable = seat, trained

            async with locks[seat]:
                if seat not in seats:
                    seats[seat] = await stack.enter_async_context(player.interaction(task, on_trace=stamp))
            return seats[seat]

        async def policy(ask: Ask) -> str:
            own = await interaction(ask.seat, ask.trained)
            if (segment := await own.turn(ask.messages)).terminated:
                raise RuntimeError(own.trace.last_error.message if own.trace.errors else own.trace.stop_condition)
            return segment.messages[-1].content or ""

        async with AsyncExitStack() as stack:
            episode = await arena.play(arena.task(task.data.idx), policy)
            self._watch.add(episode)
            if episode.void:
                # While the traces are open, or those of healthy seats would count as sound with a reward of 0.
                raise vf.EnvError(f"The match is void: {episode.void}")
            for seat, score in episode.scores.items():
                trace = (await interaction(seat, True)).trace
                trace.record_reward("score", score)
                trace.record_metrics(episode.record.outcomes[seat].measures())
                trace.info["match_id"] = episode.record.setup.match_id
