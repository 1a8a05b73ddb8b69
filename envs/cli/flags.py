"""A flag for every setting, made from the config's own schema."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from envs.core.config.as_meant import setting_names
from envs.core.config.atropos import UNUSED, unused_settings
from envs.core.config.names import suggest
from envs.core.config.yaml_text import parse_yaml
from envs.core.shipped import shipped_configs
from envs.core.spec import GameSpec
from proxy.endpoint import Endpoint, FamilySettings, Sampling
from proxy.errors import SetupError

# Sets the settings apart from a command's own options, among the parsed arguments.
_SETTING = "setting:"


def add_config_flags(parser: argparse.ArgumentParser, spec: GameSpec[Any]) -> None:
    shipped = ", ".join(shipped_configs(spec.name))
    parser.add_argument(
        "--config", metavar="FILE", help=f"A YAML file{shipped and f', or one that ships: {shipped}'}. Flags beat it."
    )
    sections: list[tuple[str, str, type[BaseModel]]] = [
        ("env", "the environment (`env` in a config)", spec.config),
        ("openai", "the policy's endpoint (`openai` in a config; opponents under `models` take the same)", Endpoint),
    ]
    for section, title, model in sections:
        group = parser.add_argument_group(title)
        names = setting_names(model)
        for field, info in model.model_fields.items():
            flags = [f"--{section}.{name}" for name in names if names[name] == field]
            _add(group, flags, _help(info), switch=info.annotation is bool)
    for flag in _unlisted_flags(spec):
        _add(parser, [f"--{flag}"], argparse.SUPPRESS, switch=True)
    _add(parser, ["--slurm"], "Take the policy's replicas from the Slurm job's hosts.", switch=True)


def read_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name.removeprefix(_SETTING): text for name, text in vars(arguments).items() if name.startswith(_SETTING)}
    return {name: _value(name, text) for name, text in given.items()}


def refuse_unknown(unknown: Sequence[str], parser: argparse.ArgumentParser) -> None:
    """Refuse what argparse did not know. Its own message would quote the words, and one may be a key."""
    if not unknown:
        return
    flag = next((word.partition("=")[0] for word in unknown if word.startswith("--")), None)
    if flag is None:
        raise SetupError(
            "A word on the command line belongs to no flag. Write a list as a,b and a file after --config."
        )
    known = list(parser._option_string_actions)
    same_name = [name for name in known if name.rpartition(".")[2] == flag.lstrip("-").rpartition(".")[2]]
    hint = f" Did you mean {same_name[0]}?" if same_name else suggest(flag, known)
    raise SetupError(f"{flag}: unknown flag.{hint or ' --help lists the flags.'}")


def _unlisted_flags(spec: GameSpec[Any]) -> Iterator[str]:
    """The flags that are accepted but left out of --help."""
    yield from (f"openai.sampling.{name}" for name in Sampling.model_fields)
    yield from (f"openai.family.{name}" for name in FamilySettings.model_fields)
    taken = setting_names(spec.config)
    yield from (f"{section}.{name}".lstrip(".") for section in UNUSED for name in unused_settings(section, taken))


def _add(group: argparse._ActionsContainer, flags: list[str], help_text: str, *, switch: bool) -> None:
    group.add_argument(
        *flags,
        dest=_SETTING + flags[0].removeprefix("--"),
        metavar="X",
        default=argparse.SUPPRESS,
        help=help_text,
        nargs="?" if switch else None,
        const="true" if switch else None,
    )


def _help(info: FieldInfo) -> str:
    names = isinstance(info.default, tuple) and all(isinstance(item, str) for item in info.default)
    default = (",".join(info.default) or None) if names else info.default
    shown = f" (default: {json.dumps(default) if isinstance(default, bool) else default})"
    note = " (required)" if info.is_required() else shown if isinstance(default, str | int | float | Path) else ""
    return f"{info.description or ''}{note}".replace("%", "%%")


def _value(name: str, text: str) -> Any:
    """A flag's value. The schema turns text into numbers and booleans, so a key such as 0123 stays as it was typed."""
    if text in ("None", "null"):
        return None
    is_structure = text.lstrip().startswith(("[", "{")) and not name.endswith("api_key")
    return parse_yaml(text, f"--{name}") if is_structure else text
