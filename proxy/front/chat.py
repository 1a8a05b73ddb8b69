"""Chat requests and replies in OpenAI's shapes, as the front reads and writes them."""

import secrets
import time
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field, JsonValue, ValidationError
from pydantic_core import to_json

from proxy.calls import Finish, Message


class ApiError(Exception):
    """An error for the client, with the HTTP status and the fields that OpenAI's API would give it."""

    def __init__(self, status: int, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code


class _Part(BaseModel):
    """One part of a message whose content is a list."""

    type: str
    text: str = ""


class _ChatMessage(BaseModel):
    """One message of a request. Its tool fields are read only so that they can be refused."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | None = None
    tool_calls: JsonValue = None
    function_call: JsonValue = None


class _StreamOptions(BaseModel):
    """What a client asks of a streamed reply."""

    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """The body of a request to /v1/chat/completions. Its `model` names a seat."""

    model: str = Field(min_length=1, max_length=200)
    messages: list[_ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    stop: str | list[str] | None = None
    response_format: dict[str, JsonValue] | None = None
    logit_bias: dict[str, float] | None = None
    n: int | None = None
    tools: JsonValue = None
    functions: JsonValue = None
    audio: JsonValue = None
    logprobs: JsonValue = None

    def chat(self) -> list[Message]:
        """Its messages as plain text, with the role `developer` as `system`."""
        return [
            Message(
                role="system" if message.role == "developer" else message.role,
                content="".join(p.text for p in content)
                if isinstance(content := message.content, list)
                else content or "",
            )
            for message in self.messages
        ]


@dataclass(frozen=True)
class Completion:
    """A reply for the client, before it is spelt as JSON or as a stream."""

    text: str
    reasoning: str | None
    finish: Finish
    prompt_tokens: int
    reply_tokens: int


def read_request(body: bytes) -> ChatRequest:
    try:
        request = ChatRequest.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or None
        raise ApiError(400, f"{place or 'The body'}: {first['msg']}.", param=place) from None
    if unsupported := _unsupported(request):
        param, feature = unsupported
        message = f"{feature} cannot be trained on exactly, and so is not supported. Take it out of the request."
        raise ApiError(400, message, param=param, code="unsupported_parameter")
    return request


def _unsupported(request: ChatRequest) -> tuple[str, str] | None:
    """The first parameter that asks for something we refuse, and that thing in words."""
    if request.n not in (None, 1):
        return "n", "n other than 1"
    for name in ("tools", "functions", "audio", "logprobs"):
        if getattr(request, name):
            return name, f"A request with {name}"
    for message in request.messages:
        if message.role in ("tool", "function") or message.tool_calls or message.function_call:
            return "messages", "A message to or from tools"
        for part in message.content if isinstance(message.content, list) else ():
            if part.type != "text":
                return "messages", f"Content of type {part.type[:40]} (images, audio or files)"
    return None


def as_body(request: ChatRequest, completion: Completion) -> bytes:
    """A completion as one JSON body."""
    choice = {"index": 0, "message": _message(completion), "finish_reason": completion.finish, "logprobs": None}
    return to_json(_head(request, "chat.completion") | {"choices": [choice], "usage": _usage(completion)})


def as_events(request: ChatRequest, completion: Completion) -> bytes:
    """A completion as server-sent events, for a client that asked for a stream."""
    head = _head(request, "chat.completion.chunk")
    chunks = [
        head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        for delta, finish in ((_message(completion), None), ({}, completion.finish))
    ]
    if request.stream_options and request.stream_options.include_usage:
        chunks.append(head | {"choices": [], "usage": _usage(completion)})
    return b"".join(b"data: %s\n\n" % event for event in (*map(to_json, chunks), b"[DONE]"))


def _head(request: ChatRequest, kind: str) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": kind,
        "created": int(time.time()),
        "model": request.model,
    }


def _message(completion: Completion) -> dict[str, str]:
    reasoning = {"reasoning_content": completion.reasoning} if completion.reasoning else {}
    return {"role": "assistant", "content": completion.text, **reasoning}


def _usage(completion: Completion) -> dict[str, int]:
    read, written = completion.prompt_tokens, completion.reply_tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
