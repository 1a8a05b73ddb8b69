"""Matches that nobody keeps: for a look at a game's decisions, and for playing a record again."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from envs.core.bot_player import BotPlayer
from envs.core.config.schema import EnvConfig
from envs.core.game import Decision, Reading, Seat, Snapshot
from envs.core.match import Match, open_match
from envs.core.players import Play
from envs.core.prompts import Prompts
from envs.core.record import Setup, Step
from envs.core.recorder import Recorder
from envs.core.search_bot import quick_bots
from envs.core.seeds import derive_seed
from envs.core.spec import GameSpec


def bare_setup(game: str, seed: int, **fields: Any) -> Setup:
    """The setup of a match that belongs to no run."""
    ids = {"match_id": str(seed), "cohort_id": str(seed), "cohort": 0, "index": 0}
    unset = {"policy_seats": (), "players": {}, "lineup": "", "config": {}, "prompts_hash": ""}
    return Setup.model_validate({"game": game, "seed": seed, **ids, **unset, **fields})


def scratch_match(
    spec: GameSpec[Any],
    env: EnvConfig,
    prompts: Prompts,
    seed: int,
    start: Snapshot | None = None,
    horizon: int | None = None,
) -> AbstractAsyncContextManager[Match]:
    """A match whose record is not saved."""
    return open_match(spec, env, prompts, Recorder(bare_setup(spec.name, seed, start=start, horizon=horizon), None))


async def rehearse(
    spec: GameSpec[Any], env: EnvConfig, prompts: Prompts, players: Mapping[Seat, str], horizon: int | None = None
) -> AsyncGenerator[tuple[str, Seat, Decision[Any]]]:
    """Each turn, seat and decision of a game among bots. The first fills every seat whose player is no quick bot."""
    bots = {name: BotPlayer(bot) for name, bot in quick_bots(spec.bots).items()}
    stand_in = next(iter(bots.values()))
    async with scratch_match(spec, env, prompts, env.seed, horizon=horizon) as match:
        while decisions := match.decisions():
            turn, plays = match.game.turn, {}
            for seat, decision in decisions.items():
                yield turn, seat, decision
                bot = bots.get(players.get(seat, ""), stand_in)
                plays[seat] = await bot.act(decision, turn, derive_seed(env.seed, seat, turn))
            await match.step(plays)


async def replay_step(spec: GameSpec[Any], match: Match, recorded: Step) -> Step | None:
    """Play a record's step again. Gives None if the match is at another turn, or asks other seats."""
    decisions = match.decisions()
    if match.game.turn != recorded.turn or decisions.keys() != recorded.moves.keys():
        return None
    actions = {seat: spec.read_move(decisions[seat], move.action) for seat, move in recorded.moves.items()}
    return await match.step({seat: Play(Reading(action)) for seat, action in actions.items()})
