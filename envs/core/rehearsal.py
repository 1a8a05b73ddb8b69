"""A game among bots, with no table and no record, for a look at the decisions that it brings."""

import random
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from envs.core.config.schema import EnvConfig
from envs.core.game import Decision, Seat
from envs.core.prompts import Prompts
from envs.core.seeds import derive_seed
from envs.core.spec import GameSpec


async def rehearse(
    spec: GameSpec[Any], env: EnvConfig, prompts: Prompts, players: Mapping[Seat, str], horizon: int | None = None
) -> AsyncGenerator[tuple[str, Seat, Decision[Any], Any]]:
    """Each turn, seat, decision and action. The strongest bot fills every seat whose player is no bot."""
    strongest = next(iter(spec.bots.values()))
    async with spec.open(env, prompts, env.seed, None) as game:
        while (decisions := game.decisions()) and game.elapsed != horizon:
            actions = {}
            for seat, decision in decisions.items():
                bot = spec.bots.get(players.get(seat, ""), strongest)
                actions[seat] = bot(decision.view, random.Random(derive_seed(env.seed, seat, game.turn)))
                yield game.turn, seat, decision, actions[seat]
            await game.apply(actions)
