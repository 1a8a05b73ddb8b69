"""Which settings are secrets, and keeping those out of whatever is shown or saved."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from pydantic import JsonValue

# With api_key_env and api_key_file, since a common slip is to put the key itself there.
_SECRET_NAME = re.compile(
    r"(^|[-_])(api[-_]?key(s|_env|_file)?|secrets?|passwords?|credentials?|authorization)$", re.IGNORECASE
)
_AMBIGUOUS_NAME = re.compile(r"(^|[-_])(key|token)$", re.IGNORECASE)
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def is_secret(name: str, value: JsonValue) -> bool:
    """Whether a setting may hold a secret. A name such as `end_token` counts only where the value has text in it."""
    if value is None or isinstance(value, bool):
        return False
    name = _WORD_START.sub("_", name)
    return bool(_SECRET_NAME.search(name) or (_AMBIGUOUS_NAME.search(name) and any(True for _ in _texts(value))))


def redacted(settings: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """The settings less their secrets, at any depth."""
    return {name: _redacted_inside(value) for name, value in settings.items() if not is_secret(name, value)}


def secrets_in(value: JsonValue) -> Iterator[str]:
    """The texts that `redacted` would take out."""
    inside = value.items() if isinstance(value, dict) else [("", i) for i in value] if isinstance(value, list) else ()
    for name, item in inside:
        yield from _texts(item) if is_secret(name, item) else secrets_in(item)


def hide(secrets: Iterable[str], text: str) -> str:
    """The text with `[key]` for each secret, even where JSON, HTML or a URL has escaped its characters."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = _spellings(secret).sub("[key]", text)
    return text


@lru_cache(maxsize=256)
def _spellings(secret: str) -> re.Pattern[str]:
    def spelt(char: str) -> str:
        code, slashes = ord(char), "" if char.isalnum() else r"\\{0,7}"
        escapes = rf"\\{{1,4}}u{code:04x}|%{code:02x}|&#x{code:x};|&#0?{code};"
        return f"(?:(?i:{escapes})|{slashes}{re.escape(char)})"

    return re.compile("".join(map(spelt, secret)))


def _texts(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts(item)


def _redacted_inside(value: JsonValue) -> JsonValue:
    if isinstance(value, list):
        return [_redacted_inside(item) for item in value]
    return redacted(value) if isinstance(value, dict) else value
