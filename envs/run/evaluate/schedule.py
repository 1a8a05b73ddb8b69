"""An evaluation's matches. More episodes only add to them, so an evaluation can be extended."""

import math
import re
from collections.abc import Iterator
from typing import Any

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.game import Seat
from envs.core.record import Setup
from envs.core.seating import seat_players
from envs.core.seeds import derive_seed, match_seed
from envs.core.spec import GameSpec


def eval_lineups(spec: GameSpec[Any], env: EnvConfig) -> dict[str, tuple[str, ...]]:
    """An evaluation's line-ups, by label.

    They never hold the policy itself unless it is named: against itself, every checkpoint scores alike.
    """
    lineup = env.opponent_models or tuple(spec.bots)[:1]
    return env.eval_opponents or {",".join(lineup) or "nobody": lineup}


def eval_players(spec: GameSpec[Any], env: EnvConfig) -> list[str]:
    return [POLICY, *(name for lineup in eval_lineups(spec, env).values() for name in lineup)]


def eval_seats(spec: GameSpec[Any], env: EnvConfig) -> tuple[Seat, ...]:
    return spec.seats_in(env) if env.training_seats == ("rotate",) else env.training_seats


def eval_setups(spec: GameSpec[Any], config: Config[EnvConfig], episodes: int, prompts_hash: str) -> Iterator[Setup]:
    """An evaluation's setups. Line-ups take turns, so that one that is cut short has played them all alike."""
    env, public = config.env, config.public()
    seats, lineups = eval_seats(spec, env), eval_lineups(spec, env)
    for episode in range(math.ceil(episodes / len(seats)) * len(seats)):
        rotation, place = divmod(episode, len(seats))
        for label, lineup in lineups.items():
            # The label is the user's text, so a file's name takes only what is safe of it, and a hash.
            match_id = f"{re.sub(r'[^A-Za-z0-9]+', '_', label)[:32]}-{derive_seed(label) % 16**6:06x}-{episode:05d}"
            yield Setup(
                game=spec.name,
                purpose="eval",
                match_id=match_id,
                cohort_id=match_id,
                cohort=episode,
                index=0,
                seed=match_seed("eval", env.seed, label, rotation, "" if spec.mirrored else seats[place]),
                policy_seats=(seats[place],),
                players=seat_players(spec.seats_in(env), (seats[place],), lineup),
                lineup=label,
                opponents=lineup,
                config=public,
                prompts_hash=prompts_hash,
            )
