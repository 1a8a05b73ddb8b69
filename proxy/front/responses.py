"""OpenAI's Responses API."""

import itertools
import json
import secrets
import time
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from proxy.calls import Message, Tool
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
    named_event,
    openai_error,
    read_body,
    schema_format,
    text_of,
    tool_call,
    unsupported,
    with_results_named,
)

# How many of a match's responses a later request may name.
_KEPT = 1024


class _Item(BaseModel):
    """One item of a request's input: a message, a call, its result, or reasoning."""

    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: str | list[Part] | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    output: str | list[Part] | None = None


class _Tool(BaseModel):
    """A tool that is offered."""

    type: str
    name: str = ""
    description: str | None = None
    parameters: Json | None = None

    def ours(self) -> Tool:
        if self.type != "function":
            raise hosted_tool(self.type)
        if not self.name:
            raise incomplete_tool("name")
        return Tool(self.name, self.description or "", self.parameters or {})


class _Format(BaseModel):
    """The form that a reply is to have."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    name: str = "reply"
    schema_: Json | None = Field(None, alias="schema")
    strict: bool | None = None

    def as_in_chat(self) -> Json | None:
        forms = {"json_schema": schema_format(self.schema_, self.name, self.strict), "json_object": {"type": self.type}}
        return forms.get(self.type)


class _Text(BaseModel):
    """What a request asks of a reply's text."""

    format: _Format | None = None


class _Request(BaseModel):
    """The body of a request."""

    model: str = Field(min_length=1, max_length=200)
    input: str | list[_Item] = []
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    stream: bool | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    text: _Text | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    background: JsonValue = None
    conversation: JsonValue = None
    prompt: JsonValue = None
    top_logprobs: JsonValue = None


class Responses:
    """The `Dialect` of /v1/responses."""

    @staticmethod
    def error(error: ApiError) -> Json:
        return openai_error(error)

    def __init__(self, body: bytes, history: History) -> None:
        self._request = request = read_body(_Request, body)
        for name in ("background", "conversation", "prompt", "top_logprobs"):
            if getattr(request, name):
                raise unsupported(name, f"A request with {name}")
        tools = [tool.ours() for tool in request.tools or ()]
        if (previous := request.previous_response_id) and previous not in history:
            message = f"Previous response with id {previous[:80]!r} not found among this match's last {_KEPT} stored."
            raise ApiError(400, message, param="previous_response_id", code="previous_response_not_found")
        items = [_Item(content=request.input)] if isinstance(request.input, str) else request.input
        self._history, self._chat = (
            history,
            with_results_named([*history.get(previous or "", ()), *_messages(items)], "input"),
        )
        if not self._chat:
            raise ApiError(400, "input holds no message. Give one.", param="input")
        self.streams = bool(request.stream)
        self.asked = Asked(
            request.model,
            # Instructions hold for one request, and are not carried on with its response.
            [Message(role="system", content=request.instructions), *self._chat] if request.instructions else self._chat,
            tools,
            request.max_output_tokens,
            given(temperature=request.temperature, top_p=request.top_p),
            given(
                response_format=request.text and request.text.format and request.text.format.as_in_chat(),
                tool_choice=_choice_as_in_chat(request.tool_choice),
                parallel_tool_calls=request.parallel_tool_calls,
            ),
        )

    def reply(self, completion: Completion) -> Json:
        request, id_, is_cut = self._request, _new_id("resp"), completion.finish == "length"
        if request.store is not False:
            said = Message(role="assistant", content=completion.text, tool_calls=[*completion.tool_calls])
            if not completion.tool_calls:
                del said["tool_calls"]
            self._history[id_] = [*self._chat, said]
            if len(self._history) > _KEPT:
                del self._history[next(iter(self._history))]
        read, written = completion.prompt_tokens, completion.reply_tokens
        return {
            "id": id_,
            "object": "response",
            "created_at": int(time.time()),
            "model": request.model,
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "error": None,
            "output": list(_output(completion)),
            "previous_response_id": request.previous_response_id,
            "parallel_tool_calls": request.parallel_tool_calls is not False,
            "tool_choice": request.tool_choice or "auto",
            "tools": [tool.model_dump() for tool in request.tools or ()],
            "usage": {
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": read + written,
            },
        }

    def events(self, completion: Completion) -> Iterator[bytes]:
        response = self.reply(completion)
        begun: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        events = [
            ("created", {"response": begun}),
            ("in_progress", {"response": begun}),
            *itertools.chain(*itertools.starmap(_item_events, enumerate(response["output"]))),
            (response["status"], {"response": response}),
        ]
        for number, (kind, fields) in enumerate(events):
            yield named_event({"type": f"response.{kind}", "sequence_number": number, **fields})


def _messages(items: list[_Item]) -> list[Message]:
    """The items as our messages. A reply's text and its calls are separate items, and become one message."""
    messages: list[Message] = []
    for item in items:
        if item.type == "message":
            role = "system" if item.role == "developer" else item.role
            messages.append(Message(role=role, content=text_of(item.content, "input")))
        elif item.type == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append(Message(role="assistant", content=""))
            messages[-1].setdefault("tool_calls", []).append(tool_call(item.call_id, item.name, item.arguments))
        elif item.type == "function_call_output":
            messages.append(Message(role="tool", content=text_of(item.output, "input"), tool_call_id=item.call_id))
        elif item.type != "reasoning":
            raise unsupported("input", f"An item of type {item.type[:40]}")
    return messages


def _output(completion: Completion) -> Iterator[Json]:
    if completion.reasoning:
        summary = [{"type": "summary_text", "text": completion.reasoning}]
        yield {"type": "reasoning", "id": _new_id("rs"), "summary": summary}
    if completion.text or not completion.tool_calls:
        content = [{"type": "output_text", "text": completion.text, "annotations": [], "logprobs": []}]
        status = "incomplete" if completion.finish == "length" else "completed"
        yield {"type": "message", "id": _new_id("msg"), "role": "assistant", "status": status, "content": content}
    for call in completion.tool_calls:
        written = {"call_id": call["id"], "name": call["name"], "arguments": json.dumps(call["arguments"])}
        yield {"type": "function_call", "id": _new_id("fc"), "status": "completed", **written}


def _item_events(index: int, item: Json) -> Iterator[tuple[str, Json]]:
    place = {"output_index": index, "item_id": item["id"]}
    empty: Json = {"message": {"content": []}, "function_call": {"arguments": ""}}
    yield "output_item.added", {"output_index": index, "item": item | empty.get(item["type"], {})}
    if item["type"] == "function_call":
        yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
        yield "function_call_arguments.done", place | {"arguments": item["arguments"], "name": item["name"]}
    elif item["type"] == "message":
        (part,), place = item["content"], place | {"content_index": 0}
        yield "content_part.added", place | {"part": part | {"text": ""}}
        yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
        yield "output_text.done", place | {"text": part["text"], "logprobs": []}
        yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"output_index": index, "item": item}


def _new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(12)}"


def _choice_as_in_chat(choice: str | Json | None) -> object:
    """Of `allowed_tools` only the mode is kept, since few hosts know that form."""
    if not isinstance(choice, dict):
        return choice
    if name := choice.get("name"):
        return {"type": "function", "function": {"name": name}}
    if choice.get("mode") not in ("auto", "required"):
        raise ApiError(400, "tool_choice needs a function's name, or the mode auto or required.", param="tool_choice")
    return choice["mode"]
