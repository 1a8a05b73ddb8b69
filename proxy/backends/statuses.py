"""What a server's error means, by its status, its words and its headers."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from pydantic import BaseModel, JsonValue
from pydantic_core import to_json

from proxy.errors import CallError, Down, Failed, Filtered, PromptTooLong, RateLimited, Refused

_TOO_LONG = re.compile(
    r"maximum (context|model|prompt) length|context_length_exceeded|exceed_context_size_error"
    r"|longer than the model.{1,6}s context length|exceeds? the maximum (allowed length|number of tokens)"
    r"|(prompt|input) is too long|exceeds? (the )?(context (window|limit)|available context)"
    r"|reduce the length of the messages|`inputs` tokens \+ `max_new_tokens`",
    re.IGNORECASE,
)
_FILTERED = re.compile(
    r"content_filter|content_policy|content management policy|content exists risk|was flagged|moderation", re.IGNORECASE
)
# Anthropic says this with a 400, where others answer 402.
_NO_CREDIT = re.compile(r"credit balance is too low|reached your specified .{0,30}usage limits", re.IGNORECASE)
# A wrong key, an empty balance or a missing model is mended by someone else, as a dead server is: all are waited out.
_DOWN_STATUSES = (401, 402, 403, 404, 503)
_BUSY_STATUSES = (429, 529)
_PASSING_STATUSES = (408, 409, 499)


def error_for(status: int, text: str, headers: Mapping[str, str]) -> CallError | PromptTooLong:
    """The error that a reply stands for. `text` is its body, with no secret left in it."""
    wait = _seconds_to_wait(headers)
    message = f"HTTP {status}: {one_line(text)}"
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(text)):
        return PromptTooLong(message)
    kind: type[CallError] = Failed
    if status in (400, 403, 422) and _FILTERED.search(text):
        kind = Filtered
    elif status in _DOWN_STATUSES or _NO_CREDIT.search(text):
        kind = Down
    elif status in _BUSY_STATUSES or (status >= 500 and wait is not None):
        kind = RateLimited
    elif status < 500 and status not in _PASSING_STATUSES:
        kind = Refused
    if kind is Down and status in (401, 403):
        # These bodies often quote part of the key, which no replacement would catch.
        message = f"HTTP {status}: the key was refused; check api_key, api_key_env or api_key_file"
    elif status == 402:
        message += " (top up its balance)"
    elif "Context size has been exceeded" in text:
        message += " (llama.cpp's slots share one context; start it with -np, or a larger -c)"
    return kind(message, status=status, retry_after=wait)


def error_inside(error: JsonValue) -> CallError | PromptTooLong:
    """The error that a reply with status 200 holds, as when a model had begun before it failed."""
    code = error.get("code") if isinstance(error, dict) else None
    text = to_json(error).decode()
    if str(code).isdecimal() and 400 <= int(str(code)) < 600:
        return error_for(int(str(code)), text, {})
    if code == "rate_limit_exceeded":
        return error_for(429, text, {})
    if _TOO_LONG.search(text) or _FILTERED.search(text):
        return error_for(400, text, {})
    return Failed(f"the reply holds an error: {one_line(text)}")


class MayHoldError(BaseModel):
    """The base of a reply's shape, where a server may put an error in its place."""

    error: JsonValue = None


def one_line(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text[:10_000].split())[:300]))


def _seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None
