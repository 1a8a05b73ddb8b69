"""JSON over HTTP to one endpoint, with every way of failing turned into a CallError."""

import re
import time
import urllib.request
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from proxy.endpoint import Endpoint
from proxy.errors import CallError, Down, Failed, PromptTooLong, RateLimited, Refused, SetupError, first_problem

Shape = TypeVar("Shape", bound=BaseModel)

_CONNECT_SECONDS = 10
# Below uvicorn's 5 s, so that no request is sent down a connection that the server is closing.
_KEEP_ALIVE_SECONDS = 3
_KEY_REREAD_SECONDS = 1
_TOO_LONG = re.compile(r"maximum (context|model) length|context_length_exceeded|exceed_context_size_error")
# A wrong key or a missing model is mended by someone else, as a dead server is: all are waited out.
_DOWN_STATUSES = (401, 403, 404, 503)


def outbound_proxy(url: str) -> str | None:
    """The environment's HTTP proxy for `url`. aiohttp would look it up anew for every request."""
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(parts.netloc):
        return None
    return urllib.request.getproxies().get(parts.scheme)


class Http:
    """An HTTP client for one endpoint, with its API key and its pool of connections."""

    def __init__(self, endpoint: Endpoint) -> None:
        assert endpoint.base_url
        self.api = endpoint.base_url
        self.root = self.api.removesuffix("/v1")
        self._endpoint = endpoint
        self._key = endpoint.read_key()
        self._key_read_at = time.monotonic()
        self._proxy = outbound_proxy(self.api)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        )

    async def close(self) -> None:
        await self._session.close()

    async def fetch(self, url: str, shape: type[Shape], body: dict[str, Any] | None = None) -> Shape:
        """As `send`, with the reply parsed as `shape`."""
        content = await self.send(url, body)
        try:
            return shape.model_validate_json(content)
        except ValidationError as error:
            raise Failed(f"malformed reply ({first_problem(error)})") from None

    async def send(self, url: str, body: dict[str, Any] | None = None) -> bytes:
        """POST `body`, or GET without one."""
        key = self._current_key()
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                url,
                data=None if body is None else to_json(body),
                headers=headers,
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                content = await response.read()
        except aiohttp.ClientConnectorError as error:
            raise Down(f"cannot connect ({error.os_error.strerror or type(error).__name__})") from None
        except aiohttp.ConnectionTimeoutError:
            raise Down(f"cannot connect within {_CONNECT_SECONDS} s") from None
        except aiohttp.ClientError as error:
            # The error's own text can quote the request's headers.
            raise Failed(f"the connection broke ({type(error).__name__})") from None
        if response.status == 200:
            return content
        raise _error_for(response, content.decode(errors="replace"), key)

    def _current_key(self) -> str:
        if self._endpoint.api_key_file and time.monotonic() - self._key_read_at > _KEY_REREAD_SECONDS:
            self._key_read_at = time.monotonic()
            # The file may be caught half rewritten; the old key stands until a whole one is there.
            with suppress(SetupError):
                self._key = self._endpoint.read_key()
        return self._key


def _error_for(response: aiohttp.ClientResponse, text: str, key: str) -> CallError | PromptTooLong:
    status = response.status
    if status in (401, 403):
        # These bodies often quote part of the key, which no replacement would catch.
        text = "the key was refused; check api_key, api_key_env or api_key_file"
    elif len(key) > 3:  # Shorter ones are placeholders such as "x", and would garble the message.
        text = text.replace(key, "[key]")
    message = f"HTTP {status}: {''.join(filter(str.isprintable, ' '.join(text.split())[:300]))}"
    if status in (400, 413) and _TOO_LONG.search(text):
        return PromptTooLong(message)
    kind: type[CallError] = Failed
    if status == 429:
        kind = RateLimited
    elif status in _DOWN_STATUSES:
        kind = Down
    elif status < 500 and status not in (408, 499):
        kind = Refused
    return kind(message, status=status, retry_after=_seconds_until(response.headers.get("Retry-After", "")))


def _seconds_until(retry_after: str) -> float | None:
    if re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
