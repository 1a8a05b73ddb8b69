"""The page of settings, made from the schema."""

import inspect
import json
from importlib import import_module

from pydantic_core import to_jsonable_python

from envs.core.config.as_meant import setting_names
from envs.core.config.schema import EnvConfig
from envs.core.shipped import GAMES
from proxy.endpoint import Endpoint, FamilySettings, Sampling

INTRODUCTION = """# Settings

<!-- This page is made from the schema. Edit a field's docstring, and run the tests with TURNHALL_UPDATE_GOLDEN=1. -->

A setting under `env` has the flag `--env.NAME`, and one of the policy's entry has `--openai.NAME`.
[Config files](configuration.md) says how they are written.
"""


def table(heading, model, names):
    lines = [f"\n{heading}\n", "| Setting | Default | Meaning |", "|---|---|---|"]
    for name in names:
        info = model.model_fields[name]
        assert info.description, f"{model.__name__}.{name} needs a docstring"
        spellings = ", ".join(f"`{alias}`" for alias, field in setting_names(model).items() if field == name)
        meaning = " ".join(info.description.split()).replace("<game>", "GAME")
        lines.append(f"| {spellings} | {default_of(info)} | {meaning} |")
    return "\n".join(lines) + "\n"


def default_of(info):
    value = to_jsonable_python(info.default) if info.default_factory is None else None
    if isinstance(value, list):
        value = ", ".join(value)
    if value in (None, "") or isinstance(value, dict):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def settings_page():
    parts = [INTRODUCTION, "\n## `env`, in every game\n"]
    for part in reversed(EnvConfig.__bases__):
        subject = part.__doc__.removeprefix("The settings for ").rstrip(".")
        parts.append(table(f"### {subject[0].upper()}{subject[1:]}", EnvConfig, part.model_fields))
    parts.append("\n## `env`, by game\n\nA game adds these settings, or gives them another default.\n")
    for game in GAMES:
        config = import_module(f"envs.{game}.spec").SPEC.config
        parts.append(table(f"### {game}", config, inspect.get_annotations(config)))
    parts.append(table("## A model's entry, under `openai` or `models`", Endpoint, Endpoint.model_fields))
    parts.append(table("### `sampling`", Sampling, Sampling.model_fields))
    parts.append(table("### `family`", FamilySettings, FamilySettings.model_fields))
    return "".join(parts)
