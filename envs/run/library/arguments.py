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
from envs.core.shipped import config_path
from envs.core.spec import GameSpec
from proxy.callables import Policy
from proxy.errors import SetupError

ConfigArgument = str | os.PathLike[str] | Mapping[str, Any] | None
# A policy, a bot, or the name of one of the game's bots.
Opponent = Policy | Bot | str


def add_players(spec: GameSpec[Any], players: Mapping[str, Opponent]) -> tuple[GameSpec[Any], dict[str, Policy]]:
    """The game with the bots among `players` added to its own, and the rest, which answer asks."""
    if not isinstance(players, Mapping):
        raise SetupError('players: give a dict by name, such as {"rival": my_function}.')
    bots: dict[str, Any] = {}
    callables: dict[str, Any] = {}
    for name, player in players.items():
        if not isinstance(name, str) or name.lower() in (POLICY, "model", *map(str.lower, spec.bots)):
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
    return replace(spec, bots={**spec.bots, **bots}, thread_safe_bots=(*spec.thread_safe_bots, *own)), callables


def origins_of(players: Mapping[str, Opponent]) -> dict[str, str]:
    """What stands behind each player, for an evaluation to know it by: a function's name, or a bot's."""
    return {name: each.lower() if isinstance(each, str) else name_of(each) for name, each in players.items()}


def load_config(
    spec: GameSpec[Any], config: ConfigArgument, overrides: Mapping[str, str], callables: tuple[str, ...]
) -> Config[EnvConfig]:
    """The config of a file or a dict, with `overrides` for settings of `env`. It saves records only if it says so."""
    if not isinstance(config, str | os.PathLike | Mapping | None):
        raise SetupError(f"config: give a file's name or a dict, not a {type(config).__name__}.")
    path = config_path(spec.name, os.fspath(config)) if isinstance(config, str | os.PathLike) else None
    source = ConfigSource(spec, path, {f"env.{name}": value for name, value in overrides.items()}, {}, callables)
    loaded = source.load(config if isinstance(config, Mapping) else None)
    env, given = loaded.config.env, loaded.file.get("env") or {}
    saves = env.save_game_logs and ("save_game_logs" in given or "game_logs_dir" in given)
    return loaded.config.model_copy(update={"env": env.model_copy(update={"save_game_logs": saves})})


def check_policy(policy: object) -> None:
    if not _takes(policy, 1):
        raise SetupError("policy: give an async function of one Ask, or leave it out for the config's policy.")


def _takes(function: object, count: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        return callable(function) and bool(inspect.signature(function).bind(*range(count)))
    except (TypeError, ValueError):
        return False
