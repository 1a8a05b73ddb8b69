"""The one place where a game, its models and an executor are put together. Every command and the arena use it."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any, Self

from envs.core.config.schema import Config, EnvConfig
from envs.core.game import Bot
from envs.core.prompt_styles import PromptStyles
from envs.core.record import Setup
from envs.core.reward import Reward
from envs.core.search_bot import SearchBot
from envs.core.spec import GameSpec
from envs.run.models.model_set import ModelSet
from envs.run.models.pools import ModelPools
from envs.run.models.tokenizers import Tokenizers
from envs.run.play.cohort_result import CohortResult, Encoder, Item
from envs.run.play.executor import Executor, LocalExecutor, WorkerLost
from envs.run.play.jobs import CohortJob
from envs.run.play.record_store import RecordStore
from envs.run.play.runner import MatchRunner


class Assembly:
    """A match runner, model pools and an executor for one game and config. Leaving it closes all three."""

    def __init__(
        self, spec: GameSpec[Any], config: Config[EnvConfig], *, tokenizer: Any = None, reward: Reward | None = None
    ) -> None:
        self.spec = spec
        # As it was at the start. `pools.current` has it with any edits.
        self.config = config
        self.runner = MatchRunner(spec, config.env, PromptStyles(spec.prompts_dir, config.env, config), reward)
        self.tokenizers = Tokenizers(config, tokenizer)
        self.pools = ModelPools(config, self.tokenizers, self.runner.barest_prompts_of)
        self.executor: Executor = LocalExecutor(self.runner, self.pools)
        # Counts of what has happened in the run, by the names that W&B knows them by.
        self.totals: Counter[str] = Counter()
        self._records = RecordStore(None)
        self._resources = AsyncExitStack()

    async def __aenter__(self) -> Self:
        await self.prepare_bots(self.config)
        self._resources.push_async_callback(self.pools.close)
        self._resources.push_async_callback(self.runner.aclose)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def prepare_bots(self, config: Config[EnvConfig]) -> None:
        """Get ready the bots of a config's line-ups."""
        env = config.env
        lineups = [env.opponent_models or (), env.training_opponents, *(env.eval_opponents or {}).values()]
        names = [env.policy, *(name for lineup in lineups for name in lineup if name not in config.models)]
        await asyncio.to_thread(_prepare, self.spec.bots, names)

    async def connect(self, names: Sequence[str], *, needs_ids: bool = False) -> None:
        """Connect the models among `names`, beside any that are connected already, and get its bots ready."""
        await asyncio.to_thread(_prepare, self.spec.bots, [name for name in names if name not in self.config.models])
        await self.pools.connect(self.config, [*self.pools.current.by_name, *names], needs_ids=needs_ids)

    async def start_workers(self) -> None:
        """Make Ray workers the executor, if the config asks for any. Connect first, so that a fault shows at once."""
        if self.config.env.workers:
            from envs.run.play.ray.executor import ray_executor

            self.executor = await self._resources.enter_async_context(ray_executor(self.runner, self.pools))

    def open_record_store(self) -> None:
        """Save the records of cohorts from now on, if the config says so."""
        env = self.config.env
        self._records = RecordStore(env.game_logs_dir if env.save_game_logs else None, env.max_game_logs)

    async def play_cohort(
        self, setups: list[Setup], models: ModelSet, encode: Encoder[Item], *, repeat: bool = True
    ) -> CohortResult[Item]:
        """Play a cohort, from its start again if its worker is lost. With `repeat`, a void match gets a second try."""
        try:
            while True:
                try:
                    return await self.executor.play(CohortJob(setups, self._records.folder, encode, repeat), models)
                except WorkerLost:
                    self._records.discard(setups)
                    self.totals["cohorts_replayed"] += 1
        finally:
            self._records.ended(setups)


def _prepare(bots: Mapping[str, Bot], names: Sequence[str]) -> None:
    """Get ready each search bot among `names`. The first time on a machine, that blocks for a while."""
    for name in names:
        if isinstance(bot := bots.get(name), SearchBot):
            bot.prepare()
