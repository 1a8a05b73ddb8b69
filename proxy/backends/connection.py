"""What every client of one endpoint needs: its headers, its way through the network, and the reading of a body."""

import re
import ssl
import time
import urllib.request
from collections.abc import AsyncIterable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from proxy.backends.statuses import MayHoldError, error_inside
from proxy.endpoint import PROXY_URL, Endpoint
from proxy.errors import Down, Failed, SetupError, Unreadable, first_problem
from proxy.redaction import hide, secrets_in

Shape = TypeVar("Shape", bound=BaseModel)

MAX_REPLY_BYTES = 16 * 1024 * 1024
CONNECT_SECONDS = 10
_KEY_REREAD_SECONDS = 1
# Shorter keys are placeholders such as "x", and hiding them would garble an error.
_SHORTEST_KEY = 4
# What a model wrote is played, so there only what is no plain word or phrase is taken for a key.
_LIKE_A_KEY = re.compile(r"(?![A-Za-z]{0,19}$)\S{8,}")
# JSON can spell half of a surrogate pair, which no file can hold. The group takes whatever only looks like one.
_HALF_A_PAIR = re.compile(r"\\(?:(\\|ud[89ab]..\\ud[c-f]..)|ud[89a-f]..)", re.IGNORECASE)


def outbound_proxy(url: str) -> str | None:
    """The environment's HTTP proxy for `url`. aiohttp would look it up anew for every request."""
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(parts.netloc):
        return None
    if not (proxy := urllib.request.getproxies().get(parts.scheme)):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not PROXY_URL.fullmatch(proxy):  # It is not quoted, since it may hold a password.
        raise SetupError(f"{parts.scheme.upper()}_PROXY is no HTTP proxy's URL; write it as http://proxy:3128")
    return proxy


def cannot_connect(error: BaseException | None) -> Down:
    """The error for a connection that could not be made. Its cause's own text may quote a proxy's password."""
    name = type(error).__name__
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return Down("its certificate is not trusted; name its authority's as ca_bundle")
        name = getattr(error, "strerror", None) or name
        error = error.__cause__ or error.__context__
    return Down(f"cannot connect ({name})")


def parse(text: str, shape: type[Shape]) -> Shape:
    """A body as `shape`. Raises the CallError that it holds, or else that it is malformed."""
    try:
        return shape.model_validate_json(text)
    except ValidationError as problem:
        with suppress(ValidationError):
            if error := MayHoldError.model_validate_json(text).error:
                raise error_inside(error) from None
        raise Unreadable(f"malformed reply ({first_problem(problem)})") from None


class Connection:
    """One endpoint's key, headers, proxy and trusted certificates. No body passes it with a secret in it."""

    def __init__(self, endpoint: Endpoint) -> None:
        assert endpoint.base_url
        self.url = endpoint.base_url
        self.proxy = endpoint.proxy.get_secret_value() if endpoint.proxy else outbound_proxy(self.url)
        self._endpoint = endpoint
        self._key = endpoint.read_key()
        self._key_read_at = time.monotonic()
        self._headers = {name.title(): value.get_secret_value().strip() for name, value in endpoint.headers.items()}
        login = urlsplit(self.proxy or "").password or ""
        # Of a header such as `Bearer KEY`, or a cookie, a server may echo one part alone.
        in_headers = {part for value in self._headers.values() for part in (value, *re.split("[ ;,=]", value))}
        self._secrets = {self._key, login, *in_headers, *secrets_in(endpoint.extra_body)}

    @cached_property
    def tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._endpoint.ca_bundle)
        except OSError as error:
            raise SetupError(
                f"cannot read the ca_bundle {self._endpoint.ca_bundle} ({error.strerror}); name a PEM file"
            ) from None

    def headers(self) -> dict[str, str]:
        if self._endpoint.api_key_file and time.monotonic() - self._key_read_at > _KEY_REREAD_SECONDS:
            self._key_read_at = time.monotonic()
            # The file may be caught half rewritten; the old key stands until a whole one is there.
            with suppress(SetupError):
                self._key = self._endpoint.read_key()
                self._secrets.add(self._key)
        key = {"Api-Key": self._key} if self._endpoint.is_azure else {"Authorization": f"Bearer {self._key}"}
        return {"Content-Type": "application/json", **(key if self._key else {}), **self._headers}

    async def read(self, status: int, chunks: AsyncIterable[bytes]) -> str:
        """A body as text that can be stored, less any secret. Raises Failed once it is too large."""
        body = bytearray()
        async for chunk in chunks:
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise Failed(f"the reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB", status=status)
        text = _HALF_A_PAIR.sub(lambda found: found[0] if found[1] else "\ufffd", body.decode(errors="replace"))
        return hide((secret for secret in self._secrets if self._is_hidden(secret, status)), text)

    def _is_hidden(self, secret: str, status: int) -> bool:
        if status != 200:
            return len(secret) >= _SHORTEST_KEY
        return bool(_LIKE_A_KEY.fullmatch(secret)) and secret not in self._endpoint.model_name
