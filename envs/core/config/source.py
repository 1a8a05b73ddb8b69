"""From a file and flags to a checked config. Flags beat the file, and the file beats the defaults."""

import logging
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from envs.core.config.as_meant import Place, as_meant, fill_in, setting_names
from envs.core.config.atropos import UNUSED, slurm_urls, unused_settings
from envs.core.config.names import resolve_names, suggest, tidy_lineups
from envs.core.config.own_settings import public_names
from envs.core.config.parts import Lineup
from envs.core.config.schema import Config, EnvConfig, for_core
from envs.core.config.yaml_text import plain_data, read_yaml_file
from envs.core.spec import GameSpec
from proxy.endpoint import Endpoint, FamilySettings, Sampling
from proxy.errors import SetupError
from proxy.redaction import is_secret

log = logging.getLogger(__name__)

# What a seat's chat needs to know before a replica is chosen.
SHARED_BY_REPLICAS = ("sampling", "max_reply_tokens", "tokenizer_name", "family", "prompt_style", "prompts_dir")


@dataclass(frozen=True)
class ConfigSource:
    """Where a config comes from: a file, flags and a command's defaults. It can be built again after an edit."""

    spec: GameSpec[Any]
    path: Path | None = None
    # By dotted name, such as env.group_size.
    flags: Mapping[str, Any] = field(default_factory=dict)
    # A command's own defaults for the env section.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The names of opponents that a caller plays with functions of its own.
    callables: tuple[str, ...] = ()

    def load(self, contents: Mapping[str, Any] | None = None) -> "Loaded":
        """The config of the file, or of `contents` in its place."""
        file = self.read_file() if contents is None else plain_data(contents, "config")
        config, notices = self.build(file)
        for notice in notices:
            log.info("%s", notice)
        return Loaded(self, file, config)

    def read_file(self) -> dict[str, Any]:
        return read_yaml_file(self.path) if self.path else {}

    def build(self, file: Mapping[str, Any]) -> tuple[Config[EnvConfig], list[str]]:
        """The config, and a line for each setting that has no use here."""
        if hidden := [name for name in self.spec.own_settings if isinstance(getattr(EnvConfig, name, None), property)]:
            raise SetupError(f"The game's setting {hidden[0]} is hidden by a property of EnvConfig. Rename it.")
        schema = Config[self.spec.config]  # type: ignore[name-defined]
        raw = as_meant(dict(file), schema)
        for section in ("env", "models"):
            raw[section] = raw.get(section) or {}
            if not isinstance(raw[section], dict):
                raise SetupError(f"{section}: it should hold `name: value` lines, indented beneath it.")
        raw["openai"] = _entries(raw.get("openai") or [], "openai")
        raw["env"] = {**self.defaults, **self._under_field_names(raw["env"])}
        for name, value in self.flags.items():
            self._apply_flag(raw, name, value)
        raw = as_meant(raw, schema)
        tidy_lineups(raw["env"], raw["models"], self.spec.own_settings)
        raw["models"] = {name: _entries(entry, f"models.{name}") for name, entry in raw["models"].items()}
        notices = _drop_unused(raw, setting_names(self.spec.config))
        typed = _fill_in_variables(raw, self.spec.config)
        try:
            config: Config[EnvConfig] = schema.model_validate(raw)
        except ValidationError as error:
            raise SetupError("\n".join(self._explain(problem) for problem in error.errors())) from None
        # Slurm's hosts take the place of the policy's own entries.
        by_slurm = config.slurm and bool(config.openai) and bool(slurm_urls())
        config._typed = {at: text for at, text in typed.items() if not (by_slurm and at[0] == "openai")}
        notices += _hidden_settings(self.spec, config)
        config = config.model_copy(update={"env": for_core(config.env)})
        config = config.model_copy(update={"openai": _policy_replicas(config, notices)})
        _check_replicas("openai", config.openai)
        for name, replicas in config.models.items():
            if not replicas:
                raise SetupError(f"models.{name}: it has no endpoint. Give it a base_url and a model_name.")
            _check_replicas(f"models.{name}", replicas)
        return resolve_names(self.spec, config, self.callables), notices

    def field_name(self, key: str) -> str:
        """The env setting that `key` is a name of."""
        return setting_names(self.spec.config).get(key, key)

    def _under_field_names(self, env: Mapping[str, Any]) -> dict[str, Any]:
        renamed: dict[str, Any] = {}
        for key, value in env.items():
            if self.field_name(key) in renamed:
                raise SetupError(f"env.{key}: that setting is given under two names. Keep one.")
            renamed[self.field_name(key)] = value
        return renamed

    def _apply_flag(self, raw: dict[str, Any], name: str, value: Any) -> None:
        section, *keys = name.split(".")
        if not keys:
            raw[section] = value
            return
        if section == "env":
            targets, keys[0] = [raw["env"]], self.field_name(keys[0])
        else:
            targets = raw["openai"] = raw["openai"] or [{}]
            if keys == ["base_url"] and len(targets) > 1:
                raise SetupError("--openai.base_url: the config lists several replicas. Edit that list.")
        for target in targets:
            for key in keys[:-1]:
                if not isinstance(target.get(key), dict):
                    target[key] = {}
                target = target[key]
            target[keys[-1]] = value

    def _explain(self, problem: ErrorDetails) -> str:
        """A validation problem in the user's words. No value is quoted, since any might be a misplaced key."""
        place = problem["loc"]
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
        if problem["type"] != "extra_forbidden":
            message = problem["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
            if problem["type"] == "too_short" or (problem["input"] is None and problem["type"].endswith("_type")):
                message = "it is empty. Give it a value, or take it out for the default"
            elif place[-1:] == ("family",) and problem["type"] == "model_type":
                message = f"it takes no name, but overrides of {', '.join(FamilySettings.model_fields)}"
            elif problem["type"] == "missing":
                message = "it is required. Give it a value"
            return f"{path}: {message}."
        key = str(place[-1])
        if len(place) == 1:
            known, section = list(Config.model_fields), ""
        elif place[:2] == ("env", "opponent_pool"):
            return f"{path}: unknown setting. A line-up has {', '.join(Lineup.model_fields)}."
        elif place[0] == "env":
            known, section = list(setting_names(self.spec.config)), "env"
        else:
            nested: dict[object, type[BaseModel]] = {"sampling": Sampling, "family": FamilySettings}
            known, section = list(nested.get(place[-2], Endpoint).model_fields), "openai"
        homes: dict[str, type[BaseModel]] = {
            "env": self.spec.config,
            "openai": Endpoint,
            "sampling, in a model's entry": Sampling,
            "family, in a model's entry": FamilySettings,
        }
        home = next((name for name, model in homes.items() if key in setting_names(model)), None)
        hint = f" It belongs under {home}." if home else suggest(key, [*known, *UNUSED[section]])
        return f"{path}: unknown setting.{hint or ' --help lists the settings.'}"


@dataclass(frozen=True)
class Loaded:
    """A checked config, with its source and what the file held, against which a later edit is compared."""

    source: ConfigSource
    file: Mapping[str, Any]
    config: Config[EnvConfig]


def _entries(value: object, place: str) -> list[dict[str, Any]]:
    entries: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, dict) for entry in entries):
        raise SetupError(f"{place}: it should be one entry with a base_url and a model_name, or a list of them.")
    return entries


def _fill_in_variables(raw: dict[str, Any], env: type[EnvConfig]) -> dict[Place, Any]:
    typed = fill_in(raw["env"], env, ("env",))
    lists = {("openai",): raw["openai"]} | {("models", name): entries for name, entries in raw["models"].items()}
    for place, entries in lists.items():
        for number, entry in enumerate(entries):
            typed |= fill_in(entry, Endpoint, (*place, number))
    return typed


def _drop_unused(raw: dict[str, Any], taken: Container[str]) -> list[str]:
    """Take out the Atropos settings that have no use here, and give a notice for each."""
    if "max_reasoning_tokens" not in taken and raw["env"].get("max_reasoning_tokens"):
        raw["env"]["thinking_mode"] = True
    endpoints = [*raw["openai"], *(entry for entries in raw["models"].values() for entry in entries)]
    notices = []
    for section, holders in (("", [raw]), ("env", [raw["env"]]), ("openai", endpoints)):
        for key, why in unused_settings(section, taken).items():
            if any([holder.pop(key, None) is not None for holder in holders]):  # noqa: C419 - pop from all
                notices.append(f"{section}.{key} has no use here: {why}.".lstrip("."))
    for entry in endpoints:
        if entry.get("server_type") == "trl":
            raise SetupError("server_type trl is not supported. Serve the model with vLLM or SGLang itself.")
    return notices


def _hidden_settings(spec: GameSpec[Any], config: Config[EnvConfig]) -> list[str]:
    """A notice for each of the game's own settings that is left out of records as a secret."""
    values = config.env.model_dump(mode="json", include=set(spec.own_settings) - set(public_names(spec.config)))
    return [
        f"env.{name} is named like a secret, so records leave it out, and an evaluation cannot tell when it changes. "
        "If it is none, have the game declare it as Public[str]."
        for name, value in values.items()
        if is_secret(name, value)
    ]


def _policy_replicas(config: Config[EnvConfig], notices: list[str]) -> tuple[Endpoint, ...]:
    """The policy's endpoints, with Slurm's hosts and what they inherit from `env` filled in."""
    replicas = config.openai
    if config.slurm and replicas:
        urls = slurm_urls()
        if not urls:
            notices.append("slurm has no use here: this is no Slurm job of two or more hosts.")
        replicas = tuple(replicas[0].model_copy(update={"base_url": url}) for url in urls) or replicas
    inherited = {"reasoning_effort": config.env.reasoning_effort, "adapter": config.env.policy_adapter}
    return tuple(
        replica.model_copy(update={name: getattr(replica, name) or value for name, value in inherited.items()})
        for replica in replicas
    )


def _check_replicas(place: str, replicas: tuple[Endpoint, ...]) -> None:
    for replica in replicas:
        if replica.server_type != "local" and replica.base_url is None:
            raise SetupError(f"{place}: give a base_url, or server_type local for a model in this process.")
        if replica.server_type != "local" and replica.weights_dir:
            raise SetupError(f"{place}: only server_type local loads a weights_dir. Take it out.")
        for name in SHARED_BY_REPLICAS:
            if getattr(replica, name) != getattr(replicas[0], name):
                raise SetupError(f"{place}: its replicas differ in {name}. Give them all the same.")
