"""From an arena's arguments to a game and a checked config."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from envs.core.config.names import spelled
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.config.source import ConfigSource
from envs.core.game import Bot
from envs.core.importing import name_of
from envs.core.search_bot import quick_bots
from envs.core.shipped import config_path
from envs.core.spec import GameSpec
from proxy.callables import Policy
from proxy.errors import SetupError

ConfigArgument = str | os.PathLike[str] | Mapping[str, Any] | None
# A policy, a bot, or the name of one of the game's bots.
Opponent = Policy | Bot | str
# By our setting: a trainer's name for the same thing, and its value there, if it has one.
Limits = Mapping[str, tuple[str, int | None]]

_LIMITS = ("group_size", "max_reply_tokens", "max_token_length")


def add_players(spec: GameSpec[Any], players: Mapping[str, Opponent]) -> tuple[GameSpec[Any], dict[str, Policy]]:
    """The game with the bots among `players` added to its own, and the rest, which answer asks."""
    if not isinstance(players, Mapping):
        raise SetupError('players: give a dict by name, such as {"rival": my_function}.')
    bots: dict[str, Any] = {}
    callables: dict[str, Any] = {}
    for name, player in players.items():
        if not isinstance(name, str) or name.lower() in (POLICY, "model", *map(str.lower, quick_bots(spec.bots))):
            raise SetupError(f"players: the name {name!r} is no text, or is the policy's or a bot's. Choose another.")
        if isinstance(player, str):
            bots[name] = spec.bots[spelled(player, spec.bots, f"players.{name}", "bot")]
        elif _takes(player, 2) and not (_takes(player, 1) and "rng" not in str(inspect.signature(player))):
            bots[name] = player
        elif _takes(player, 1):
            callables[name] = player
        else:
            raise SetupError(f"players.{name}: give a function of an Ask, or a bot, which takes a view and an rng.")
    if bots and spec.driver:
        raise SetupError(f"players.{next(iter(bots))}: {spec.name} has no views for a bot. Give a function of an Ask.")
    own = [name for name in bots if callable(players[name])]
    kept = {name: bot for name, bot in spec.bots.items() if name not in map(str.lower, players)}
    return replace(spec, bots=kept | bots, thread_safe_bots=(*spec.thread_safe_bots, *own)), callables


def origins_of(players: Mapping[str, Opponent]) -> dict[str, str]:
    """What stands behind each player, for an evaluation to know it by: a function's name, or a bot's."""
    return {name: each.lower() if isinstance(each, str) else name_of(each) for name, each in players.items()}


def load_config(
    spec: GameSpec[Any],
    config: ConfigArgument,
    overrides: Mapping[str, str],
    defaults: Mapping[str, Any],
    callables: tuple[str, ...],
) -> Config[EnvConfig]:
    """The config of a file or a dict, between `defaults` and `overrides` for `env`. It saves records only if told."""
    if not isinstance(config, str | os.PathLike | Mapping | None):
        raise SetupError(f"config: give a file's name or a dict, not a {type(config).__name__}.")
    path = config_path(spec.name, os.fspath(config)) if isinstance(config, str | os.PathLike) else None
    source = ConfigSource(spec, path, {f"env.{name}": value for name, value in overrides.items()}, defaults, callables)
    loaded = source.load(config if isinstance(config, Mapping) else None).config
    saves = loaded.env.save_game_logs and bool({"save_game_logs", "game_logs_dir"} & loaded.env.model_fields_set)
    return loaded.model_copy(update={"env": loaded.env.model_copy(update={"save_game_logs": saves})})


def within_limits(config: Config[EnvConfig], limits: Limits) -> Config[EnvConfig]:
    """The config with a trainer's limits for the settings that it leaves unset. Raises where the two disagree."""
    env, adopted = config.env, {}
    entry_s_limit = config.openai[0].max_reply_tokens if config.openai else None
    for name, (their_name, theirs) in limits.items():
        if name not in _LIMITS:
            raise SetupError(f"limits: {name!r} is none of {', '.join(_LIMITS)}.")
        ours, is_set = getattr(env, name), name in env.model_fields_set
        if name == "max_reply_tokens" and entry_s_limit:
            ours, is_set = entry_s_limit, True
        if theirs is None or theirs == ours or (name == "max_token_length" and ours < theirs):
            continue
        if is_set:
            raise SetupError(
                f"{name} is {ours} in the config, but {their_name} is {theirs}. Make them agree, or take {name} out "
                "of the config, and it will follow the trainer."
            )
        adopted[name] = theirs
    return config.model_copy(update={"env": env.model_copy(update=adopted)})


def check_policy(policy: object) -> None:
    if not _takes(policy, 1):
        raise SetupError("policy: give an async function of one Ask, or leave it out for the config's policy.")


def _takes(function: object, count: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        return callable(function) and bool(inspect.signature(function).bind(*range(count)))
    except (TypeError, ValueError):
        return False
