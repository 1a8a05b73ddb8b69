"""What stands before every route: the token, the run's id, and the answers for requests that fail."""

import base64
import binascii
import hmac
import logging
import sqlite3
import time
from collections import Counter
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from envs.rollout_server.exchange import MEGABYTE, Exchange
from envs.rollout_server.headers import RUN_HEADER, TOKEN_VARIABLE
from envs.rollout_server.wire import Refusal

log = logging.getLogger(__name__)

_WARNING_SECONDS = 10


class Guard:
    """The middleware. It answers each refusal with its reason, and logs it too, since some clients do not."""

    def __init__(self, exchange: Exchange, token: str | None) -> None:
        # By HTTP status, since the server started.
        self.refused: Counter[int] = Counter()
        self._exchange, self._token = exchange, token
        self._warned_at: dict[int, float] = {}

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            return await handler(request)
        except Refusal as refusal:
            return self._refuse(request, refusal.status, str(refusal))
        except web.HTTPRequestEntityTooLarge:
            limit = self._exchange.limits.body_bytes / MEGABYTE
            reason = f"The body is too large: the limit is {limit:g} MB, unzipped. Post less, or raise --max-body-mb."
            return self._refuse(request, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
        except web.RequestPayloadError:
            return self._refuse(
                request, HTTPStatus.BAD_REQUEST, "The body broke off, or is not the gzip that it claims."
            )
        except sqlite3.OperationalError as error:
            reason = f"The queue cannot be written: {error}. Free space on its disk."
            return self._refuse(request, HTTPStatus.INSUFFICIENT_STORAGE, reason)
        except ConnectionError:
            return web.Response(status=HTTPStatus.BAD_REQUEST)  # The client has gone.

    async def name_the_run(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers[RUN_HEADER] = self._exchange.store.run.id

    def _admit(self, request: web.Request) -> None:
        # A GET takes a batch or wipes the queue, and any page in the user's browser could send one to loopback.
        if "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none":
            raise Refusal(HTTPStatus.FORBIDDEN, "Web pages may not call this server. Type its address, or use curl.")
        if self._token and not hmac.compare_digest(_token_of(request), self._token.encode()):
            raise Refusal(
                HTTPStatus.UNAUTHORIZED,
                f"The token is missing or wrong. For serve, set {TOKEN_VARIABLE}. Other clients send it as a bearer "
                "token, or as the password in the URL.",
            )
        run = self._exchange.store.run.id
        if request.headers.get(RUN_HEADER, run) != run:
            raise Refusal(HTTPStatus.PRECONDITION_FAILED, "The run that this is meant for is gone. Register again.")

    def _refuse(self, request: web.Request, status: HTTPStatus, reason: str) -> web.Response:
        self.refused[status] += 1
        if time.monotonic() - self._warned_at.get(status, -_WARNING_SECONDS) >= _WARNING_SECONDS:
            self._warned_at[status] = time.monotonic()
            log.warning("Refused %r, with HTTP %d for time %d: %r", request.path, status, self.refused[status], reason)
        return web.json_response({"status": "error", "detail": reason}, status=status)


def _token_of(request: web.Request) -> bytes:
    """A bearer token, or a password, which is all that an unmodified Atropos client can send."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.encode(errors="replace")
    try:
        return base64.b64decode(value.encode(errors="replace")).partition(b":")[2]
    except binascii.Error:
        return b""
