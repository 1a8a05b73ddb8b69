"""Battles on the real simulator, from a seed or with chosen teams."""

import json
import random
from contextlib import asynccontextmanager

from envs.core.prompts import Prompts
from envs.pokemon.config import PokemonConfig
from envs.pokemon.game import PokemonBattle, simulator_seeds
from envs.pokemon.simulator.pool import POOL
from envs.pokemon.spec import SPEC

PROMPTS = Prompts(SPEC.prompts_dir)
FULL = Prompts(SPEC.prompts_dir, style="full")


def battle(seed=0, start=None, prompts=PROMPTS, **settings):
    return SPEC.open(PokemonConfig(**settings), prompts, seed, start)


def mon(species, *moves, **more):
    return {"species": species, "moves": [*moves] or ["Splash"], "level": 80, "ability": "Run Away", **more}


@asynccontextmanager
async def staged(p1, p2, prompts=PROMPTS, **settings):
    config = PokemonConfig(**settings)
    async with POOL.battle(config.format, simulator_seeds(0) | {"teams": {"p1": p1, "p2": p2}}) as held:
        yield await PokemonBattle(config, prompts, await POOL.dex(config.format), held, 0, 1).begin()


async def say(game, **replies):
    """Plays a step from replies, each of which must be legal."""
    readings = {seat: decision.read(replies[seat]) for seat, decision in game.decisions().items()}
    assert readings.keys() == replies.keys() and not any(reading.faults for reading in readings.values())
    await game.apply({seat: reading.action for seat, reading in readings.items()})


async def step(game, bot="random"):
    actions = {
        seat: SPEC.bots[bot](decision.view, random.Random(f"{seat} {game.turn}"))
        for seat, decision in game.decisions().items()
    }
    await game.apply(actions)
    return json.dumps([game.turn, game.frame()])


async def play_on(game, steps=10**6, bot="random"):
    frames = []
    while game.decisions() and len(frames) < steps:
        frames.append(await step(game, bot))
    return frames


def prompt(game, seat="p1"):
    return next(game.decisions()[seat].prompts())[-1]["content"]
