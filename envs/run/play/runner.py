"""Playing matches and cohorts. Setups go in and records come out."""

import asyncio
import logging
import traceback
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from typing import Any

from envs.core.bot_player import BotPlayer
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig, for_game
from envs.core.driven_match import DrivenMatch, Driver
from envs.core.game import Decision
from envs.core.match import open_match
from envs.core.move_quality import Reviewer
from envs.core.pacer import Pacer
from envs.core.players import ModelPlayer, NewPlayer, Place
from envs.core.prompt_styles import PromptStyles
from envs.core.record import End, Setup
from envs.core.recorder import Recorder
from envs.core.reward import Reward, RewardFailed, UserReward
from envs.core.scoring import ScoreSheet
from envs.core.shared_calls import SharedCalls
from envs.core.spec import GameSpec
from envs.core.table import Table
from envs.core.tasks import gather_or_cancel
from envs.core.teacher import Teacher
from envs.core.valued_fork import ValuedFork
from envs.run.models.limits import barest_prompts
from envs.run.models.model_set import ModelSet
from proxy.calls import Messages
from proxy.errors import CapReached, GaveUp, SetupError
from proxy.routing.pool import CallFailed
from proxy.tokens.template import ChatTemplate

log = logging.getLogger(__name__)


class _CohortLost(Exception):
    """A match stayed void, so its cohort can give no data."""


class MatchRunner:
    """The runner of a game's matches in one process. It holds all but the models: prompts, bots and the reward."""

    def __init__(
        self, spec: GameSpec[Any], env: EnvConfig, styles: PromptStyles | None = None, reward: Reward | None = None
    ) -> None:
        """`reward` stands for the function that env.scoring names, which is then not imported."""
        self.spec = spec
        self.env = env
        self.styles = styles or PromptStyles(spec.prompts_dir, env)
        self.prompts = self.styles.policy
        self._largest = list(spec.largest_decisions(for_game(env), self.prompts))
        self.barest_prompts = barest_prompts(self._largest)
        self.reward = UserReward(env.scoring, reward) if reward else UserReward.named_by(env.scoring)
        self.pacer = Pacer()
        self.teacher: Teacher | None = None
        # By name, the players that are neither a model nor a bot, such as a person.
        self.guests: dict[str, NewPlayer] = {}
        # Held while a cohort's records are unpacked, so that cohorts which end together do not all fill memory.
        self.unpacking = asyncio.Lock()
        self.bots = {
            name: BotPlayer(bot, is_thread_safe=name in spec.thread_safe_bots) for name, bot in spec.bots.items()
        }
        self._driver: Driver | None = None
        self._opening = asyncio.Lock()
        self._resources = AsyncExitStack()

    def wording_of(self, config: Config[EnvConfig], name: str) -> Callable[[Decision[Any]], Decision[Any]]:
        """What gives a decision the prompts of the model with that name."""
        return partial(self.styles.worded_by, self.styles.of(config, name))

    def barest_prompts_of(self, config: Config[EnvConfig], name: str) -> list[Messages]:
        return barest_prompts(map(self.wording_of(config, name), self._largest))

    def teach(self, pupil: ChatTemplate | None) -> None:
        """Have the policy's bot write its play down, for a model with that template to imitate."""
        env, room = self.env, self.env.max_token_length - self.env.max_reply_tokens
        self.teacher = Teacher(self.bots[env.policy], self.bots[self.spec.stray_bot], env.imitation_noise, pupil, room)

    async def play_cohort(
        self, setups: Sequence[Setup], models: ModelSet, recorder_for: Callable[[Setup], Recorder], *, repeat: bool
    ) -> None:
        """Play the matches side by side.

        With `repeat`, a void one gets a second attempt. If it stays void the cohort is lost, and the others stop.
        """

        async def play(setup: Setup) -> None:
            with self.pacer.playing():
                await self.pacer.next_step()
                end = await self.play_match(recorder_for(setup), models, shared)
            if repeat and end.is_worth_repeating:
                end = await self.play_match(recorder_for(setup.again()), models, shared)
            if repeat and end.status == "void":
                raise _CohortLost

        async with aclosing(SharedCalls(len(setups))) as shared:
            with suppress(_CohortLost):
                await gather_or_cancel(map(play, setups))

    async def play_match(self, recorder: Recorder, models: ModelSet, shared: SharedCalls | None = None) -> End:
        """Play to the end, and record it. A failed call or an error in the game makes this match void, and no other."""
        try:
            with self.pacer.playing():
                end = await (self._play_driven if self.spec.driver else self._play)(recorder, models, shared)
        except GaveUp as error:
            log.warning("Match %s is void: %s", recorder.setup.match_id, error)
            recorder.failed_call = error.call if isinstance(error, CallFailed) else None
            unscored = isinstance(error, RewardFailed)
            end = End(
                status="void", reason=str(error), reward_failed=unscored, cost=error.cost, filtered=error.filtered
            )
        except CapReached:
            end = End(status="stopped", reason="max_cost was reached")
        except (asyncio.CancelledError, SetupError):
            recorder.add(End(status="stopped", reason="the run ended, or its cohort was lost"))
            raise
        except Exception as error:
            log.warning(
                "Match %s is void: the game raised.\n%s", recorder.setup.match_id, traceback.format_exc().strip()
            )
            end = End(status="void", reason=f"the game raised {repr(error)[:300]}", game_failed=True)
        recorder.add(end)
        return end

    def table(self, recorder: Recorder, models: ModelSet, shared: SharedCalls | None = None) -> Table:
        """The players of the recorder's setup, seated. A name that is no bot's or model's is played elsewhere."""
        grow, players = self.env.transcript != "fresh", {}
        for seat, name in recorder.setup.players.items():
            if new_player := self._player_named(name, models):
                players[seat] = new_player(Place(recorder, seat, grow, shared))
        return Table(recorder, players, self.pacer)

    async def aclose(self) -> None:
        for bot in self.bots.values():
            bot.close()
        await self._resources.aclose()
        if self.spec.release:
            await self.spec.release()

    def _player_named(self, name: str, models: ModelSet) -> NewPlayer | None:
        if name in models.by_name:
            return partial(ModelPlayer, models.by_name[name], self.wording_of(models.config, name))
        if name == POLICY and self.teacher:
            return self.teacher.at
        if name in self.guests:
            return self.guests[name]
        bot = self.bots.get(self.env.policy if name == POLICY else name)
        return bot.at if bot else None

    async def _play(self, recorder: Recorder, models: ModelSet, shared: SharedCalls | None) -> End:
        setup, table = recorder.setup, self.table(recorder, models, shared)
        async with open_match(self.spec, models.config.env, self.prompts, recorder, self.reward) as match:
            if setup.draws and self.spec.value:
                table_for = partial(self.table, models=models)
                async with aclosing(SharedCalls()) as alone:
                    return await ValuedFork(
                        match, setup, self.spec.value, table, table_for, shared or alone, self.pacer
                    ).play()
            reviewer = self._reviewer(setup)
            while decisions := match.decisions():
                plays = await table.ask_all(match.game.turn, decisions)
                if reviewer:
                    with self.pacer.waiting():
                        await reviewer.review(match.game.turn, decisions, plays)
                await match.step(plays)
                await self.pacer.next_step()
            with self.pacer.waiting():
                end = await match.finish()
            return reviewer.added_to(end) if reviewer else end

    def _reviewer(self, setup: Setup) -> Reviewer | None:
        expert = self.spec.expert if self.env.move_quality and setup.purpose == "eval" else None
        return Reviewer(expert, setup) if expert else None

    async def _play_driven(self, recorder: Recorder, models: ModelSet, shared: SharedCalls | None) -> End:
        assert self.spec.driver
        sheet = ScoreSheet(self.env, self.reward, recorder)
        with self.pacer.waiting():
            async with self._opening:
                self._driver = self._driver or await self._resources.enter_async_context(self.spec.driver())
            async with aclosing(SharedCalls()) as alone:
                standings = await self._driver(DrivenMatch(recorder, models.config, models.by_name, shared or alone))
            return End(status="finished", outcomes=await sheet.outcomes(standings))
