"""Anthropic's Messages API."""

import json
import secrets
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from proxy.calls import Message, Tool
from proxy.front.dialect import (
    OVERFLOW,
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
    read_body,
    schema_format,
    text_of,
    tool_call,
    unsupported,
    with_results_named,
)

_ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large", 502: "api_error"}
_NOT_TEXT = ("tool_use", "tool_result", "thinking", "redacted_thinking")


class _Block(Part):
    """One block of a message: text, thinking, a call or its result."""

    id: str = ""
    name: str = ""
    input: Json | None = None
    tool_use_id: str = ""
    is_error: bool | None = None
    content: str | list[Part] | Json | None = None


class _Message(BaseModel):
    """One message of a request."""

    role: Literal["user", "assistant", "system"]
    content: str | list[_Block]

    def ours(self) -> Iterator[Message]:
        """The message in our form, where each tool result that stands inside it is a message of its own."""
        blocks = [_Block(type="text", text=self.content)] if isinstance(self.content, str) else self.content
        message = Message(role=self.role, content=text_of([block for block in blocks if block.type not in _NOT_TEXT]))
        results = [block for block in blocks if block.type == "tool_result"]
        for block in results:
            if isinstance(block.content, dict):
                raise unsupported("messages", "A tool result that is not text")
            result = "Error: " * bool(block.is_error) + text_of(block.content)
            yield Message(role="tool", content=result, tool_call_id=block.tool_use_id)
        if calls := [tool_call(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"]:
            message["tool_calls"] = calls
        if message["content"] or not results:
            yield message


class _Tool(BaseModel):
    """A tool that is offered."""

    type: str | None = None
    name: str = ""
    description: str | None = None
    input_schema: Json | None = None

    def ours(self) -> Tool:
        if self.type not in (None, "custom"):
            raise hosted_tool(str(self.type))
        if not self.name:
            raise incomplete_tool("name")
        return Tool(self.name, self.description or "", self.input_schema or {})


class _Choice(BaseModel):
    """A request's `tool_choice`: whether a tool must be called, and which."""

    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool = False

    def as_in_chat(self) -> Json:
        choices = {"any": "required", "tool": {"type": "function", "function": {"name": self.name}}}
        alone = False if self.disable_parallel_tool_use else None
        return given(tool_choice=choices.get(self.type, self.type), parallel_tool_calls=alone)


class _OutputConfig(BaseModel):
    """What a request asks of a reply's form."""

    format: Json | None = None


class _Request(BaseModel):
    """The body of a request."""

    model: str = Field(min_length=1, max_length=200)
    messages: list[_Message] = Field(min_length=1)
    system: str | list[Part] | None = None
    stream: bool | None = None
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=1)
    top_p: float | None = Field(None, ge=0, le=1)
    stop_sequences: list[str] | None = None
    thinking: Json | None = None
    tools: list[_Tool] | None = None
    tool_choice: _Choice | None = None
    output_config: _OutputConfig | None = None
    output_format: Json | None = None
    mcp_servers: JsonValue = None


class Messages:
    """The `Dialect` of /v1/messages."""

    def __init__(self, body: bytes, _history: History) -> None:
        self._request = request = read_body(_Request, body)
        if request.mcp_servers:
            raise hosted_tool("mcp")
        tools = [tool.ours() for tool in request.tools or ()]
        system = [Message(role="system", content=text_of(request.system, "system"))] if request.system else []
        form = (request.output_config and request.output_config.format) or request.output_format
        self.streams = bool(request.stream)
        self.asked = Asked(
            request.model,
            with_results_named([*system, *(ours for message in request.messages for ours in message.ours())]),
            tools,
            request.max_tokens,
            given(temperature=request.temperature, top_p=request.top_p),
            given(stop=request.stop_sequences, response_format=schema_format(form.get("schema")) if form else None)
            | (request.tool_choice.as_in_chat() if request.tool_choice else {}),
        )

    def reply(self, completion: Completion) -> Json:
        stopped = "tool_use" if completion.tool_calls else "max_tokens" if completion.finish == "length" else "end_turn"
        return {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": self.asked.model,
            "content": list(self._blocks(completion)),
            "stop_reason": stopped,
            "stop_sequence": None,
            "usage": {"input_tokens": completion.prompt_tokens, "output_tokens": completion.reply_tokens},
        }

    def events(self, completion: Completion) -> Iterator[bytes]:
        message = self.reply(completion)
        begun: Json = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 0}}
        yield named_event({"type": "message_start", "message": begun})
        for index, block in enumerate(message["content"]):
            kind = block["type"]
            empty: Json
            if kind == "tool_use":
                empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            else:
                empty, delta = {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
            yield named_event({"type": "content_block_start", "index": index, "content_block": block | empty})
            yield named_event({"type": "content_block_delta", "index": index, "delta": delta})
            yield named_event({"type": "content_block_stop", "index": index})
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield named_event({"type": "message_delta", "delta": ending, "usage": message["usage"]})
        yield named_event({"type": "message_stop"})

    @staticmethod
    def error(error: ApiError) -> Json:
        """Anthropic's clients recognise an overflow of the context by the words "prompt is too long"."""
        message = f"prompt is too long: {error}" if error.code == OVERFLOW else str(error)
        return {
            "type": "error",
            "error": {"type": _ERROR_TYPES.get(error.status, "invalid_request_error"), "message": message},
        }

    def _blocks(self, completion: Completion) -> Iterator[Json]:
        """Thinking comes only where it was asked for, since a client may take the first block for the text."""
        if completion.reasoning and (self._request.thinking or {}).get("type") not in (None, "disabled"):
            yield {"type": "thinking", "thinking": completion.reasoning, "signature": ""}
        if completion.text or not completion.tool_calls:
            yield {"type": "text", "text": completion.text}
        for call in completion.tool_calls:
            yield {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["arguments"]}
