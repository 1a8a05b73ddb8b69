"""Playing matches and cohorts. Setups go in and records come out."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from typing import Any

from envs.core.config.schema import POLICY, EnvConfig
from envs.core.driven_match import DrivenMatch, Driver
from envs.core.prompts import Prompts
from envs.core.record import End, Setup
from envs.core.recorder import Recorder
from envs.core.scoring import ScoreSheet, import_reward
from envs.core.shared_calls import SharedCalls
from envs.core.spec import GameSpec
from envs.core.table import Player, Table
from envs.core.tasks import Turnstile, gather_or_cancel
from envs.core.teacher import Teacher
from envs.run.models.limits import barest_prompts
from envs.run.models.model_set import ModelSet
from proxy.errors import CapReached, GaveUp
from proxy.tokens.template import ChatTemplate

log = logging.getLogger(__name__)


class MatchRunner:
    def __init__(self, spec: GameSpec[Any], env: EnvConfig, prompts: Prompts | None = None) -> None:
        self.spec = spec
        self.env = env
        self.prompts = prompts or Prompts(spec.prompts_dir, env.prompts_dir)
        self.barest_prompts = barest_prompts(spec.largest_decisions(env, self.prompts))
        # Held while a cohort's records are unpacked, so that cohorts which end together do not all fill memory.
        self.unpacking = asyncio.Lock()
        self._reward = import_reward(env.scoring)
        self._driver: Driver | None = None
        self._opening = asyncio.Lock()
        self._turnstile = Turnstile()
        self._resources = AsyncExitStack()
        # The players that need no endpoint.
        self.scripted: dict[str, Player] = dict(spec.bots)
        if env.policy in spec.bots:
            self.scripted[POLICY] = spec.bots[env.policy]

    def teach(self, pupil: ChatTemplate | None) -> None:
        """Have the policy's bot write its play down, for a model with that template to imitate."""
        env, room = self.env, self.env.max_token_length - self.env.max_reply_tokens
        self.scripted[POLICY] = Teacher(
            self.spec.bots[env.policy], self.spec.stray_bot, env.imitation_noise, pupil, room
        )

    async def play_cohort(
        self, setups: Sequence[Setup], model_set: ModelSet, recorder_for: Callable[[Setup], Recorder]
    ) -> None:
        async def play_or_repeat(setup: Setup) -> None:
            await self._turnstile.wait()
            if (await self.play_match(recorder_for(setup), model_set, shared)).status == "void":
                await self.play_match(recorder_for(setup.again()), model_set, shared)

        async with aclosing(SharedCalls(len(setups))) as shared:
            await gather_or_cancel(map(play_or_repeat, setups))

    async def play_match(self, recorder: Recorder, model_set: ModelSet, shared: SharedCalls | None = None) -> End:
        """A call that fails for good makes the match void, and leaves the other matches alone."""
        env, setup = model_set.config.env, recorder.setup
        sheet = ScoreSheet(env, self._reward, recorder)
        try:
            if self.spec.driver:
                end = await self._play_driven(recorder, model_set, sheet, shared)
            else:
                table = Table(
                    recorder, {**self.scripted, **model_set.models}, grow=env.transcript == "grow", shared=shared
                )
                async with self.spec.open(env, self.prompts, setup.seed, setup.start) as game:
                    end = await table.play(game, sheet, self._turnstile)
        except GaveUp as error:
            log.warning("Match %s is void: %s", setup.match_id, error)
            end = End(status="void", reason=str(error))
        except CapReached:
            end = End(status="stopped", reason="max_cost was reached")
        except asyncio.CancelledError:
            recorder.add(End(status="stopped", reason="the run ended"))
            raise
        recorder.add(end)
        return end

    async def aclose(self) -> None:
        await self._resources.aclose()

    async def _play_driven(
        self, recorder: Recorder, model_set: ModelSet, sheet: ScoreSheet, shared: SharedCalls | None
    ) -> End:
        assert self.spec.driver
        async with self._opening:
            self._driver = self._driver or await self._resources.enter_async_context(self.spec.driver())
        async with aclosing(SharedCalls()) as alone:
            table = DrivenMatch(recorder, model_set.config, model_set.models, shared or alone)
            return table.end(sheet, await self._driver(table))
