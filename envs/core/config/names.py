"""The names in a config, however they were typed: seats, bots, models and scoring systems."""

import difflib
import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

from envs.core.config.parts import POLICY, split_names
from envs.core.config.schema import Config, EnvConfig
from envs.core.search_bot import quick_bots
from envs.core.spec import GameSpec
from proxy.checkpoints import BASE, step_of
from proxy.errors import SetupError

# Among entrants or checkpoints, it stands for the base model and every checkpoint of the policy's.
EVERY_CHECKPOINT = "step_N"

_INLINE_MODEL = re.compile(r"(\w+):(.+?)@((?:https?://|\$)[^#]*)(?:#(.*))?", re.DOTALL)


def suggest(word: str, known: Iterable[str]) -> str:
    """A "Did you mean" sentence for an error message, or nothing if no known name is close."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]}?" if close else ""


def spelled(word: str, known: Iterable[str], setting: str, noun: str) -> str:
    """The name among `known` that `word` is, in any case."""
    names, word = list(known), word.strip()
    found = word if word in names else next((name for name in names if name.lower() == word.lower()), None)
    if found is None:
        shown = re.sub(r"#.*", "#...", word, flags=re.DOTALL)  # What follows may be a key.
        raise SetupError(
            f"{setting}: there is no {noun} named {shown!r}.{suggest(shown, names)} Choose from: {', '.join(names)}."
        )
    return found


def tidy_lineups(env: dict[str, Any], models: dict[str, Any], own_settings: Container[str]) -> None:
    """Spell out the short ways of giving line-ups, and move each openai:MODEL@URL#KEY in them to `models`.

    Among a game's `own_settings`, a name such as `entrants` may mean something else.
    """
    for setting in ("opponent_models", "entrants", "checkpoints"):
        if setting in env and setting not in own_settings:
            env[setting] = _name_inline_models(env[setting], models)
    if isinstance(named := env.get("eval_opponents"), dict):
        env["eval_opponents"] = {name: _name_inline_models(lineup, models) for name, lineup in named.items()}
    elif isinstance(named := split_names(named), list):
        lineups = [_name_inline_models(lineup, models) for lineup in named]
        env["eval_opponents"] = {",".join(map(str, each)) if isinstance(each, list) else "": each for each in lineups}
    pool = split_names(env.get("opponent_pool"))
    if isinstance(pool, list | dict):
        entries = [e if isinstance(e, dict) else {"opponents": e} for e in (pool if isinstance(pool, list) else [pool])]
        env["opponent_pool"] = [
            {key: _name_inline_models(value, models) if key == "opponents" else value for key, value in entry.items()}
            for entry in entries
        ]


def _name_inline_models(lineup: object, models: dict[str, Any]) -> object:
    """The line-up with each inline model replaced by a name, which holds no key."""
    entries = split_names(lineup)
    if not isinstance(entries, list):
        return lineup
    names = []
    for entry in entries:
        if isinstance(entry, str) and (parts := _INLINE_MODEL.fullmatch(entry.strip())):
            server_type, model_name, url, key = parts.groups()
            entry = f"{model_name}@{re.sub(r'(?<=//).*@|[?].*', '', url).rstrip('/')}"
            models[entry] = {"server_type": server_type, "model_name": model_name, "base_url": url, "api_key": key}
        names.append(entry)
    return names


def resolve_names(spec: GameSpec[Any], config: Config[EnvConfig], callables: Sequence[str] = ()) -> Config[EnvConfig]:
    """The config with every name in it spelt as its owner spells it."""
    env = config.env
    reserved = quick_bots(spec.bots)
    for name in config.models:
        if name.lower() in (POLICY, "model", *reserved) or name in reserved:
            raise SetupError(f"models: the name {name!r} is taken by the policy or a bot. Choose another.")
        if name in callables:
            raise SetupError(f"models: the name {name!r} is also among the arena's players. Keep one.")

    def lineup(names: tuple[str, ...], setting: str) -> tuple[str, ...]:
        models = {name.lower() for name in config.models}
        players = [*(bot for bot in spec.bots if bot not in models), *config.models, *callables, POLICY]
        return tuple(spelled(name, players, setting, "bot or model") for name in names)

    def with_checkpoints(names: tuple[str, ...] | None, setting: str) -> tuple[str, ...] | None:
        """As `lineup`, for a list that may also name checkpoints of the policy's."""
        taken = {name.lower() for name in (*spec.bots, *config.models)}
        words = {word.lower(): word for word in (BASE, EVERY_CHECKPOINT)}

        def one(name: str) -> str:
            is_checkpoint = name.lower() not in taken and (name.lower() in words or step_of(name) is not None)
            return words.get(name.lower(), name) if is_checkpoint else lineup((name,), setting)[0]

        return names and tuple(one(name.strip()) for name in names)

    seats = [
        spelled(name, [*spec.seats_in(env), "all", "rotate"], "env.training_seats", spec.seat_noun)
        for name in env.training_seats
    ]
    if len(seats) > 1 and {"all", "rotate"} & set(seats):
        raise SetupError("env.training_seats: `all` and `rotate` stand alone. Give one of them, or a list.")
    resolved: dict[str, object] = {
        "policy": spelled(env.policy, ["model", *spec.bots], "env.policy", "bot"),
        "training_seats": spec.seats_in(env) if seats == ["all"] else tuple(dict.fromkeys(seats)),
        "opponent_models": env.opponent_models and lineup(env.opponent_models, "env.opponent_models"),
        "eval_opponents": env.eval_opponents
        and {name: lineup(names, f"env.eval_opponents.{name}") for name, names in env.eval_opponents.items()},
        "entrants": with_checkpoints(env.entrants, "env.entrants"),
        "checkpoints": with_checkpoints(env.checkpoints, "env.checkpoints"),
    }
    if env.opponent_pool:
        pool = [e.model_copy(update={"opponents": lineup(e.opponents, "env.opponent_pool")}) for e in env.opponent_pool]
        if len({entry.label for entry in pool}) < len(pool):
            raise SetupError("env.opponent_pool: two line-ups have one name. Rename one, or add up their weights.")
        resolved["opponent_pool"] = tuple(pool)
    if not spec.forks and (env.horizon or env.start_positions):
        setting = "horizon" if env.horizon else "start_positions"
        raise SetupError(f"env.{setting}: {spec.name} cannot fork, so every match is a whole game. Take it out.")
    if env.credit == "value" and not (spec.value and spec.forks):
        raise SetupError(f"env.credit: {spec.name} offers no value to score a decision by. Use match or to_go.")
    if env.move_quality and not spec.expert:
        raise SetupError(f"env.move_quality: {spec.name} has no expert to judge a decision by. Take it out.")
    if ":" not in env.scoring:
        resolved["scoring"] = spelled(env.scoring, spec.scorings, "env.scoring", "scoring system")
    return config.model_copy(update={"env": env.model_copy(update=resolved)})
