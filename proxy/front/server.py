"""A model's API on loopback, in three dialects. A key stands for one match, and a request's `model` for a seat."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol, Self

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic_core import to_json

from proxy.front.chat import Chat
from proxy.front.dialect import ApiError, Asked, Completion, Dialect, History, Json
from proxy.front.messages import Messages
from proxy.front.responses import Responses

MAX_BODY_BYTES = 4 * 1024 * 1024
_DIALECTS: dict[str, type[Dialect]] = {
    "/v1/chat/completions": Chat,
    "/v1/responses": Responses,
    "/v1/messages": Messages,
}


class KeyHolder(Protocol):
    """What answers the requests that are made with one API key: in practice, one match."""

    def models(self) -> list[str]: ...

    def refused(self, error: ApiError) -> None:
        """Hears of a request that was turned away before it reached `complete`."""

    async def complete(self, request: Asked) -> tuple[Completion, Callable[[], None]]:
        """A reply, and what to call once it has been sent in full. Raises ApiError."""


@dataclass
class _Admitted:
    """What the front keeps for one key."""

    holder: KeyHolder
    open_requests: set[asyncio.Task[object]] = field(default_factory=set)
    history: History = field(default_factory=dict)


class Front:
    """The HTTP server that an outside harness calls. It hands each request to the holder of its API key."""

    def __init__(self) -> None:
        self.base_url = ""
        self._keys: dict[str, _Admitted] = {}
        app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[self._errors_in_the_client_s_dialect])
        app.add_routes([web.post(route, self._complete) for route in _DIALECTS])
        app.add_routes([web.get("/v1/models", self._models), web.get("/v1/models/{name:.+}", self._model)])
        # With handler_cancellation, a client that leaves also frees its slot at the endpoint.
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)

    async def __aenter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        await self._runner.setup()
        await web.SockSite(self._runner, listener, backlog=4096).start()
        self.base_url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    @contextmanager
    def admit(self, holder: KeyHolder) -> Iterator[str]:
        """A new API key for `holder`. It dies on leaving, and with it the requests that are still open under it."""
        key = f"sk-match-{secrets.token_urlsafe(24)}"
        self._keys[key] = _Admitted(holder)
        try:
            yield key
        finally:
            for request in self._keys.pop(key).open_requests:
                request.cancel()

    def _admitted(self, request: web.Request) -> _Admitted:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        keys = bearer if scheme.lower() == "bearer" else "", request.headers.get("x-api-key", "")
        if not (admitted := self._keys.get(keys[0]) or self._keys.get(keys[1])):
            raise ApiError(401, "This key is wrong, or its match is over. Use OPENAI_API_KEY.", code="invalid_api_key")
        return admitted

    async def _models(self, request: web.Request) -> web.Response:
        models = [*map(_model_named, self._admitted(request).holder.models())]
        return web.json_response({"object": "list", "data": models, "has_more": False})

    async def _model(self, request: web.Request) -> web.Response:
        """Describe a model of any name, since a harness may call a seat that the config does not list."""
        self._admitted(request)
        return web.json_response(_model_named(request.match_info["name"]))

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        admitted, task = self._admitted(request), asyncio.current_task()
        assert task
        admitted.open_requests.add(task)
        try:
            try:
                dialect = _DIALECTS[request.path](await _body(request), admitted.history)
            except ApiError as error:
                admitted.holder.refused(error)
                raise
            completion, on_sent = await admitted.holder.complete(dialect.asked)
            # A stream is sent once the reply is whole: half of one could be neither retried nor trained on.
            if dialect.streams:
                response = web.Response(body=b"".join(dialect.events(completion)), content_type="text/event-stream")
            else:
                response = web.Response(body=to_json(dialect.reply(completion)), content_type="application/json")
            try:
                await response.prepare(request)
                await response.write_eof()
            except ConnectionError:
                return response
            on_sent()
            return response
        finally:
            admitted.open_requests.discard(task)

    @web.middleware
    async def _errors_in_the_client_s_dialect(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPException as refusal:
            lacking = f"{request.method} {request.raw_path.partition('?')[0][:80]}"
            error = ApiError(
                refusal.status, f"There is no {lacking} here, only POST {', '.join(_DIALECTS)} and GET /v1/models."
            )
            with suppress(ApiError):
                self._admitted(request).holder.refused(error)
        except ApiError as raised:
            error = raised
        dialect = _DIALECTS.get(request.path, Messages if "anthropic-version" in request.headers else Chat)
        # The proxy has done all the retrying that could help.
        headers = {"x-should-retry": "false"}
        return web.Response(
            status=error.status, body=to_json(dialect.error(error)), content_type="application/json", headers=headers
        )


def _model_named(name: str) -> Json:
    """A model's entry in /v1/models, with the fields of both OpenAI's API and Anthropic's."""
    openai_s = {"id": name, "object": "model", "created": 0, "owned_by": "turnhall"}
    return openai_s | {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}


async def _body(request: web.Request) -> bytes:
    if (request.content_length or 0) <= MAX_BODY_BYTES:
        with suppress(web.HTTPRequestEntityTooLarge):
            return await request.read()
    raise ApiError(413, f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send less.", code="request_too_large")
