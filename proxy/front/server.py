"""An OpenAI-compatible server on loopback. A key stands for one match, and a request's `model` for a seat."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol, Self

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic_core import to_json

from proxy.front.chat import ApiError, ChatRequest, Completion, as_body, as_events, read_request

MAX_BODY_BYTES = 4 * 1024 * 1024


class KeyHolder(Protocol):
    """What answers the requests that are made with one API key: in practice, one match."""

    def models(self) -> list[str]: ...

    def refused(self, error: ApiError) -> None:
        """Hears of a request that was turned away before it reached `complete`."""

    async def complete(self, request: ChatRequest) -> tuple[Completion, Callable[[], None]]:
        """A reply, and what to call once it has been sent in full. Raises ApiError."""


class Front:
    """The HTTP server that an outside harness calls. It hands each request to the holder of its API key."""

    def __init__(self) -> None:
        self.base_url = ""
        self._holders: dict[str, tuple[KeyHolder, set[asyncio.Task[object]]]] = {}
        app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[_errors_in_openai_s_shape])
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_get("/v1/models", self._models)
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
        self._holders[key] = (holder, set())
        try:
            yield key
        finally:
            for request in self._holders.pop(key)[1]:
                request.cancel()

    def _admitted(self, request: web.Request) -> tuple[KeyHolder, set[asyncio.Task[object]]]:
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or key not in self._holders:
            raise ApiError(401, "This key is wrong, or its match is over. Use OPENAI_API_KEY.", code="invalid_api_key")
        return self._holders[key]

    async def _models(self, request: web.Request) -> web.Response:
        names = self._admitted(request)[0].models()
        data = [{"id": name, "object": "model", "created": 0, "owned_by": "turnhall"} for name in names]
        return web.json_response({"object": "list", "data": data})

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        holder, open_requests = self._admitted(request)
        task = asyncio.current_task()
        assert task
        open_requests.add(task)
        try:
            try:
                asked = read_request(await _body(request))
            except ApiError as error:
                holder.refused(error)
                raise
            completion, on_sent = await holder.complete(asked)
            # A stream is sent once the reply is whole: half of one could be neither retried nor trained on.
            body, kind = (as_events, "text/event-stream") if asked.stream else (as_body, "application/json")
            response = web.Response(body=body(asked, completion), content_type=kind)
            try:
                await response.prepare(request)
                await response.write_eof()
            except ConnectionError:
                return response
            on_sent()
            return response
        finally:
            open_requests.discard(task)


async def _body(request: web.Request) -> bytes:
    if (request.content_length or 0) <= MAX_BODY_BYTES:
        with suppress(web.HTTPRequestEntityTooLarge):
            return await request.read()
    raise ApiError(413, f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send less.", code="request_too_large")


@web.middleware
async def _errors_in_openai_s_shape(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPException as refusal:
        error = ApiError(refusal.status, "This server has only POST /v1/chat/completions and GET /v1/models.")
    except ApiError as raised:
        error = raised
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    body = {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}
    # The proxy has done all the retrying that could help.
    headers = {"x-should-retry": "false"}
    return web.Response(status=error.status, body=to_json(body), content_type="application/json", headers=headers)
