"""What a config's text means, by the type of the setting that it is for: text as typed, and variables filled in."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AliasChoices, BaseModel, JsonValue, SecretStr

from envs.core.config.yaml_text import Bare
from proxy.errors import SetupError
from proxy.redaction import is_secret

Place = tuple[str | int, ...]

_TEXT_TYPES = (str, SecretStr, Path)
_WORDS = {"yes": True, "on": True, "no": False, "off": False}
# The settings of type str that hold a URL or may hold a path.
_LOCATIONS = re.compile(r"_url$|^(ray_address|start_positions|tokenizer_name|model_name)$")
_VARIABLE = re.compile(r"\$(?:(\$)(?=\{)|\{(\w+)\}|([A-Z_][A-Z0-9_]*))")


def setting_names(model: type[BaseModel]) -> dict[str, str]:
    """Every name that a section takes, with the field that it sets."""
    names: dict[str, str] = {}
    for name, info in model.model_fields.items():
        aliases = info.validation_alias.choices if isinstance(info.validation_alias, AliasChoices) else [name]
        names |= {str(alias): name for alias in aliases}
    return names


def as_meant(value: Any, annotation: Any, name: str = "") -> Any:
    """The value with each unquoted scalar as its setting takes it. So `3.10` stays a name, and `no` is false."""
    kinds = list(_alternatives(annotation))
    if isinstance(value, dict):
        return {key: as_meant(item, _type_of(key, kinds), key) for key, item in value.items()}
    if isinstance(value, list):
        return [as_meant(item, _type_of_items(kinds)) for item in value]
    if not isinstance(value, Bare):
        return value
    text = str(value)
    words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    may_be_text = type(None) not in kinds and any(kind in (str, Any) for kind in kinds)
    if text == "None" and name and not ("none" in words or may_be_text):
        return None
    if _takes_only_text(kinds) or is_secret(name, value.meaning):
        return text
    # In a list, such as one of stop strings, `no` is a word.
    return _WORDS.get(text.lower(), value.meaning) if name and JsonValue in kinds else value.meaning


def fill_in(section: dict[str, Any], model: type[BaseModel], place: Place) -> dict[Place, Any]:
    """Fill the environment's variables into a section's paths, URLs and keys. Gives what was typed, by its place."""
    typed: dict[Place, Any] = {}
    for name, value in section.items():
        kinds = {*_leaves(_type_of(name, [model]))}
        is_location = Path in kinds or bool(_LOCATIONS.search(name))
        if is_location or SecretStr in kinds or is_secret(name, value) or name == "extra_body":
            label = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in (*place, name))[1:]
            filled = _filled(value, label, is_location=is_location, is_wanted=name != "extra_body")
            if filled != value:
                section[name] = filled
                typed |= {(*place, name): value} if is_location else {}
    return typed


def _filled(value: Any, label: str, *, is_location: bool, is_wanted: bool = True) -> Any:
    if isinstance(value, Mapping):
        return {
            key: _filled(item, label, is_location=is_location, is_wanted=is_wanted or is_secret(key, item))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_filled(item, label, is_location=is_location, is_wanted=is_wanted) for item in value]
    if not (isinstance(value, str) and is_wanted):
        return value

    def look_up(found: re.Match[str]) -> str:
        escaped, braced, bare = found.groups()
        # A key may have a dollar sign in it.
        if escaped or (bare and not is_location and found[0] != value):
            return escaped or found[0]
        if not os.environ.get(braced or bare):
            raise SetupError(f"{label}: the environment variable {braced or bare} is empty or unset. Set it.")
        return os.environ[braced or bare]

    if "${" in _VARIABLE.sub(" ", value):
        raise SetupError(f"{label}: a variable is written as ${{NAME}}, with no default. Set it in the environment.")
    return _VARIABLE.sub(look_up, value)


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The types in a union, less their annotations."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif getattr(origin, "__name__", "") in ("Union", "UnionType"):
        for member in get_args(annotation):
            yield from _alternatives(member)
    else:
        yield annotation


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def _type_of_items(kinds: list[Any]) -> Any:
    """The type of a list's items, or Any where they differ. A list may also stand for a mapping's values."""
    for kind in kinds:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is dict and arguments:
            return arguments[1]
        if origin in (tuple, list, set, frozenset) and arguments and arguments[1:] in ((), (...,)):
            return arguments[0]
    return JsonValue if JsonValue in kinds else Any


def _type_of(key: str, kinds: list[Any]) -> Any:
    for kind in kinds:
        if _is_model(kind):
            field = setting_names(kind).get(key)
            return kind.model_fields[field].annotation if field else JsonValue
        if get_origin(kind) in (tuple, list):  # One item may stand for a list.
            return _type_of(key, list(_alternatives(_type_of_items([kind]))))
    return _type_of_items(kinds)


def _leaves(annotation: Any) -> Iterator[Any]:
    for kind in _alternatives(annotation):
        if get_origin(kind) in (tuple, list, set, frozenset, dict):
            yield from _leaves(_type_of_items([kind]))
        elif get_origin(kind) is Literal:
            yield from map(type, get_args(kind))
        else:
            yield kind


def _takes_only_text(kinds: list[Any]) -> bool:
    """Whether it is text, or a list of texts. A line-up, which is a model, may be given as a name too."""
    leaves = [leaf for kind in kinds for leaf in _leaves(kind) if leaf is not type(None)]
    return all(leaf in _TEXT_TYPES or _is_model(leaf) for leaf in leaves)
