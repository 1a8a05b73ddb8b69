"""OpenAI's Chat Completions API."""

import secrets
import time
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field, JsonValue
from pydantic_core import to_json

from proxy.calls import Message, Tool, calls_on_the_wire
from proxy.front.dialect import (
    ApiError,
    Asked,
    Completion,
    History,
    Json,
    Part,
    given,
    hosted_tool,
    incomplete_tool,
    openai_error,
    read_body,
    text_of,
    tool_call,
    unsupported,
    with_results_named,
)

_SAMPLING = {"temperature", "top_p", "presence_penalty", "frequency_penalty"}
_CONSTRAINTS = {"stop", "response_format", "logit_bias", "tool_choice", "parallel_tool_calls"}


class _Function(BaseModel):
    """A tool that is offered, or a call to one."""

    name: str = Field(min_length=1)
    description: str | None = None
    parameters: Json | None = None
    arguments: str | Json = ""


class _Tool(BaseModel):
    """An entry of `tools` or of `tool_calls`: a type, and the function that it wraps."""

    type: str = "function"
    id: str = ""
    function: _Function | None = None

    def unwrapped(self) -> _Function:
        if self.type != "function":
            raise hosted_tool(self.type)
        if not self.function:
            raise incomplete_tool("function")
        return self.function


class _Message(BaseModel):
    """One message of a request."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] | None = None
    name: str | None = None
    tool_calls: list[_Tool] | None = None
    tool_call_id: str | None = None
    function_call: JsonValue = None

    def ours(self) -> Message:
        if self.role == "function" or self.function_call:
            raise unsupported("messages", "The older function_call form (use tools)")
        message = Message(role="system" if self.role == "developer" else self.role, content=text_of(self.content))
        if self.name:
            message["name"] = self.name
        if self.role == "tool":
            message["tool_call_id"] = self.tool_call_id or ""
        if self.tool_calls:
            functions = [(call.id, call.unwrapped()) for call in self.tool_calls]
            message["tool_calls"] = [tool_call(id_, each.name, each.arguments) for id_, each in functions]
        return message


class _StreamOptions(BaseModel):
    """What a client asks of a streamed reply."""

    include_usage: bool | None = None


class _Request(BaseModel):
    """The body of a request."""

    model: str = Field(min_length=1, max_length=200)
    messages: list[_Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    stop: str | list[str] | None = None
    response_format: Json | None = None
    logit_bias: dict[str, float] | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    n: int | None = None
    functions: JsonValue = None
    audio: JsonValue = None
    logprobs: JsonValue = None


class Chat:
    """The `Dialect` of /v1/chat/completions."""

    @staticmethod
    def error(error: ApiError) -> Json:
        return openai_error(error)

    def __init__(self, body: bytes, _history: History) -> None:
        self._request = request = read_body(_Request, body)
        if request.n not in (None, 1):
            raise unsupported("n", "n other than 1")
        for name in ("functions", "audio", "logprobs"):
            if getattr(request, name):
                raise unsupported(name, f"A request with {name}")
        functions = [tool.unwrapped() for tool in request.tools or ()]
        self.streams = bool(request.stream)
        self.asked = Asked(
            request.model,
            with_results_named([message.ours() for message in request.messages]),
            [Tool(each.name, each.description or "", each.parameters or {}) for each in functions],
            request.max_completion_tokens or request.max_tokens,
            request.model_dump(include=_SAMPLING, exclude_none=True),
            given(**{name: getattr(request, name) for name in sorted(_CONSTRAINTS)}),
        )

    def reply(self, completion: Completion) -> Json:
        choice = {"index": 0, "message": _message(completion), "finish_reason": _finish(completion), "logprobs": None}
        return self._head("chat.completion") | {"choices": [choice], "usage": _usage(completion)}

    def events(self, completion: Completion) -> Iterator[bytes]:
        head, message = self._head("chat.completion.chunk"), _message(completion)
        for index, call in enumerate(message.get("tool_calls", ())):
            call["index"] = index
        chunks = [
            head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
            for delta, finish in ((message, None), ({}, _finish(completion)))
        ]
        if self._request.stream_options and self._request.stream_options.include_usage:
            chunks.append(head | {"choices": [], "usage": _usage(completion)})
        return (b"data: %s\n\n" % event for event in (*map(to_json, chunks), b"[DONE]"))

    def _head(self, kind: str) -> Json:
        id_ = f"chatcmpl-{secrets.token_hex(12)}"
        return {"id": id_, "object": kind, "created": int(time.time()), "model": self.asked.model}


def _message(completion: Completion) -> Json:
    calls = calls_on_the_wire(completion.tool_calls) or None
    content = (completion.text or None) if calls else completion.text
    return {"role": "assistant", "content": content} | given(
        reasoning_content=completion.reasoning or None, tool_calls=calls
    )


def _finish(completion: Completion) -> str:
    return "tool_calls" if completion.tool_calls else completion.finish


def _usage(completion: Completion) -> dict[str, int]:
    read, written = completion.prompt_tokens, completion.reply_tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
