"""YAML as people save it, to plain data."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent
from ruamel.yaml.nodes import ScalarNode

from proxy.errors import SetupError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 50_000


class Bare(str):
    """A scalar that was typed without quotes. Its setting decides between this text and its `meaning` in YAML."""

    meaning: Any


class _KeepingText(SafeConstructor):
    """The constructor that makes a `Bare` of each unquoted scalar but null."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        if not isinstance(node, ScalarNode) or node.style or value is None:
            return value
        bare = Bare(node.value)
        bare.meaning = value if isinstance(value, int | float) else node.value
        return bare


def read_yaml_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"Cannot read the config {path}: {error.strerror}. Check --config.") from None
    if len(content) > MAX_BYTES:
        raise SetupError(f"{path} is over {MAX_BYTES // 1024} KiB, too large for a config. Check --config.")
    data = parse_yaml(content, str(path))
    if not isinstance(data, dict | None):
        raise SetupError(f"{path} is not a config. It should hold sections such as `env:` and `openai:`.")
    return data or {}


def parse_yaml(content: bytes | str, source: str) -> Any:
    try:
        _check_size(content, source)
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _KeepingText
        return plain_data(yaml.load(content), source)
    except MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a key.
        problem = re.sub(r"(?s) with value.*|(?<=alias) .*|(?<=the tag) .*", "", error.problem or "")
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Keep one." if isinstance(error, DuplicateKeyError) else "Check its quotes; indent with spaces."
        raise SetupError(f"{source}{line}: not valid YAML ({problem.strip()}). {fix}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise SetupError(f"{source} is not YAML text ({type(error).__name__}). Save it as UTF-8.") from None


def _check_size(content: bytes | str, source: str) -> None:
    """Count the values, each alias as what it stands for. Loading would recurse and merge as far as the text goes."""
    count, sizes = 0, dict[str | None, int]()
    # For each collection that is open: its anchor, and the count before it.
    opened: list[tuple[str | None, int]] = []
    for event in YAML(typ="safe", pure=True).parse(content):
        if isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, count))
        if isinstance(event, CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = (count := count + 1) - before
        count += sizes.get(event.anchor, 1) if isinstance(event, AliasEvent) else isinstance(event, ScalarEvent)
        # A mapping's keys are counted here, but are no values.
        if len(opened) > MAX_DEPTH or count > 2 * MAX_VALUES:
            raise _too_large(source)


def _too_large(source: str) -> SetupError:
    return SetupError(f"{source} has over {MAX_VALUES} values or {MAX_DEPTH} levels. Cut it down.")


def plain_data(data: Any, source: str) -> Any:
    """A copy in dicts and lists, with every alias spelt out, so that its true size shows."""
    count = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise _too_large(source)
        if isinstance(value, Mapping):
            return {str(key): copy(item, depth + 1) for key, item in value.items()}
        return [copy(item, depth + 1) for item in value] if isinstance(value, list | tuple) else value

    return copy(data, 0)
