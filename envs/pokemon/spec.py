"""Pokémon, as it is handed to the commands."""

from envs.core.shipped import PROMPTS
from envs.core.spec import GameSpec
from envs.pokemon.bots import BOTS
from envs.pokemon.config import SEATS, PokemonConfig
from envs.pokemon.drawing import DRAWING
from envs.pokemon.game import open_battle
from envs.pokemon.largest import largest_decisions
from envs.pokemon.simulator.pool import POOL


def _prepare(config: PokemonConfig) -> None:
    POOL.prepare()


async def _release() -> None:
    # Not the bound method itself: a spec may be pickled, and the pool's threads cannot be.
    await POOL.stop_idle()


SPEC = GameSpec(
    name="pokemon",
    summary="Pokémon Showdown random battles, for training and evaluating language models.",
    seats=SEATS,
    config=PokemonConfig,
    prompts_dir=PROMPTS / "pokemon",
    bots=BOTS,
    open=open_battle,
    largest_decisions=largest_decisions,
    mirrored=True,
    forks=True,
    prepare=_prepare,
    release=_release,
    drawing=DRAWING,
)
