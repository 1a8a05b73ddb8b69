"""YAML as people save it, to plain data."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent

from proxy.errors import SetupError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 50_000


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
        depth = 0
        # Before it is loaded, which would recurse as deep as the text goes.
        for event in YAML(typ="safe", pure=True).parse(content):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _too_large(source)
        return plain_data(YAML(typ="safe", pure=True).load(content), source)
    except MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a key.
        problem = re.sub(r"(?s) with value.*|(?<=alias) .*|(?<=the tag) .*", "", error.problem or "")
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Keep one." if isinstance(error, DuplicateKeyError) else "Check its quotes; indent with spaces."
        raise SetupError(f"{source}{line}: not valid YAML ({problem.strip()}). {fix}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise SetupError(f"{source} is not YAML text ({type(error).__name__}). Save it as UTF-8.") from None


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
