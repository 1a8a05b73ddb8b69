"""A hosted API through the official `openai` SDK, with every way of failing turned into a CallError."""

import asyncio
from typing import Any

import openai

from proxy.backends.connection import CONNECT_SECONDS, Connection, cannot_connect
from proxy.backends.statuses import error_for
from proxy.endpoint import Endpoint
from proxy.errors import CallError, Failed, PromptTooLong

# The SDK adds headers from OPENAI_* variables, which are for another program and maybe another host. Only these stay.
_PLAIN_HEADERS = ("host", "accept", "accept-encoding", "connection", "content-length", "user-agent")
# The SDK sets this header on a request, and reads it back to decide whether to give the reply as bytes.
_RAW_REPLY_HEADER = "x-stainless-raw-response"
# Matched by name, since the SDK's versions use different HTTP libraries.
_CONNECT_ERRORS = ("ConnectError", "ConnectTimeout", "ProxyError")
# As long as the SDK would use an idle connection again.
_IDLE_SECONDS = 5


class Sdk:
    """The SDK's client for one endpoint. Making one takes a second of imports, so do that in a thread."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._connection = Connection(endpoint)
        self._api_version = endpoint.api_version
        self._in_flight = 0
        self._idle: asyncio.TimerHandle | None = None
        self._closing: asyncio.Task[None] | None = None
        self._open()

    def _open(self) -> None:
        connection = self._connection
        http = openai.DefaultAsyncHttpxClient(
            proxy=connection.proxy,
            verify=connection.tls,
            trust_env=False,
            follow_redirects=False,
            event_hooks={"request": [self._set_headers], "response": [self._raise_for_status]},
        )
        options: dict[str, Any] = {
            "base_url": connection.url,
            "api_key": "set with the headers",
            "http_client": http,
            "max_retries": 0,
            "timeout": openai.Timeout(None, connect=CONNECT_SECONDS),
        }
        self._client: openai.AsyncOpenAI
        if version := self._api_version:
            options["default_query"] = {"api-version": version}
        if version and not connection.url.endswith("/v1"):
            self._client = openai.AsyncAzureOpenAI(api_version=version, **options)
        else:
            self._client = openai.AsyncOpenAI(**options)
        # As streams of bytes, since the SDK would read a body of any size.
        self._routes: dict[str, Any] = {
            "messages": self._client.chat.completions.with_streaming_response.create,
            "input": self._client.responses.with_streaming_response.create,
        }

    async def close(self) -> None:
        if self._idle:
            self._idle.cancel()
        await asyncio.gather(self._client.close(), *filter(None, [self._closing]))

    def _renew(self) -> None:
        """Close the idle connections. The SDK's own pool would keep them until its next request."""
        self._closing = asyncio.create_task(self._client.close())
        self._open()

    async def send(self, body: dict[str, Any]) -> str:
        """Post a chat request, or one to the Responses API if it has `input` in place of `messages`."""
        prompt = "messages" if "messages" in body else "input"
        named = {name: body[name] for name in ("model", prompt)}
        self._in_flight += 1
        if self._idle:
            self._idle.cancel()
        try:
            async with self._routes[prompt](**named, extra_body=body) as response:
                return await self._connection.read(200, response.iter_bytes())
        except Exception as error:
            cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
            if isinstance(cause, CallError | PromptTooLong):
                raise cause from None
            if type(cause).__name__ in _CONNECT_ERRORS:
                raise cannot_connect(cause) from None
            # The error's own text can quote the request's headers.
            raise Failed(f"the connection broke ({type(cause).__name__})") from None
        finally:
            self._in_flight -= 1
            if not self._in_flight and not self._client.is_closed():
                self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._renew)

    async def _set_headers(self, request: Any) -> None:
        for name in [name for name in request.headers if name not in (*_PLAIN_HEADERS, _RAW_REPLY_HEADER)]:
            del request.headers[name]
        request.headers.update(self._connection.headers())

    async def _raise_for_status(self, response: Any) -> None:
        if (status := response.status_code) != 200:
            raise error_for(status, await self._connection.read(status, response.aiter_bytes()), response.headers)
