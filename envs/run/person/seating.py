"""Which match a person sits down to: the one that they left, or a new one."""

import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.game import Seat
from envs.core.record import Record, Setup, read_record
from envs.core.seating import seat_players
from envs.core.seeds import match_seed
from envs.core.spec import GameSpec
from envs.run.person.player import PERSON
from proxy.endpoint import UNNAMED_MODEL
from proxy.errors import SetupError

_PREFIX = "play-"


def new_setup(spec: GameSpec[Any], config: Config[EnvConfig], seat: Seat, prompts_hash: str) -> Setup:
    """A new match. Unless the config says otherwise, it is against the config's model, or else the default bot."""
    env = config.env
    if PERSON in config.models:
        raise SetupError(f"models: in `play`, the name {PERSON!r} is yours. Give that model another.")
    has_policy = bool(config.openai) or env.policy != "model"
    lineup = env.opponent_models or ((POLICY,) if has_policy or not spec.bots else tuple(spec.bots)[:1])
    match_id = f"{_PREFIX}{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    # The page knows the id, so the seed must not follow from it.
    return Setup(
        game=spec.name,
        purpose="eval",
        match_id=match_id,
        cohort_id=match_id,
        cohort=0,
        index=0,
        seed=match_seed("eval", PERSON, env.seed if _has_a_seed(env) else secrets.token_hex(16)),
        policy_seats=(seat,),
        players=seat_players(spec.seats_in(env), (seat,), lineup) | {seat: PERSON},
        lineup=",".join(lineup),
        opponents=lineup,
        config=config.public(),
        prompts_hash=prompts_hash,
    )


def left_unfinished(spec: GameSpec[Any], env: EnvConfig, new: Setup, folder: Path) -> Record | None:
    """The person's latest match with the same players and rules as a new one, if it has not finished."""

    def terms(setup: Setup) -> object:
        rules = [setup.config.get("env", {}).get(name) for name in spec.own_settings]
        return setup.game, setup.players, _behind_the_names(setup), rules, _has_a_seed(env) and setup.seed

    for path in sorted(folder.glob(f"{_PREFIX}*.jsonl"), key=lambda path: path.stat().st_mtime, reverse=True):
        with suppress(SetupError):  # `replay` names a damaged one.
            if terms((record := read_record(path)).setup) == terms(new) and record.setup.match_id == path.stem:
                return None if record.finished else record
    return None


def _behind_the_names(setup: Setup) -> list[object]:
    """Which bot or model each opponent is. Not its address or limits, which may be what broke the match off."""
    config, found = setup.config, list[object]()
    for name in setup.opponents:
        if name == POLICY and config["env"]["policy"] != "model":
            found.append(config["env"]["policy"])
        elif entries := config["openai"] if name == POLICY else config["models"].get(name):
            entry = entries[0]
            model = entry["base_url"] if entry["model_name"] == UNNAMED_MODEL else entry["model_name"]
            found.append((model, entry["adapter"], entry["weights_dir"]))
    return found


def _has_a_seed(env: EnvConfig) -> bool:
    return "seed" in env.model_fields_set
