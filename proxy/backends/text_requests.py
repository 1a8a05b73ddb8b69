"""A request's messages, tools and constraints, as the chat and Responses APIs take them."""

import re
from collections.abc import Iterator
from typing import Any

from proxy.calls import Message, Messages, Request, calls_on_the_wire, tools_on_the_wire
from proxy.tokens.template import escape, escaped, with_texts

Json = dict[str, Any]

# Hosts refuse these in a request that has no tools.
_OF_TOOLS = ("tool_choice", "parallel_tool_calls")
# The common spellings of tools' control tokens. In a request with no tools they may be the harness's own format.
_TOOL_CONTROL = re.compile(r"<(?=/?tool_(?:call|response)>)|\[(?=/?(?:TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS|ARGS)\])")


def escaped_for(request: Request, messages: Messages) -> Messages:
    """The messages as either API is sent them: with control tokens broken, and those of tools too if it has any."""
    return with_texts(list(messages), _escape) if request.tools else escaped(messages)


def chat_fields(messages: Messages, request: Request) -> Json:
    def spelt(message: Message) -> Json:
        if "tool_calls" in message:
            return {
                **message,
                "content": message["content"] or None,
                "tool_calls": calls_on_the_wire(message["tool_calls"]),
            }
        return {key: value for key, value in message.items() if (message["role"], key) != ("tool", "name")}

    fields = {name: value for name, value in request.extra.items() if request.tools or name not in _OF_TOOLS}
    tools = {"tools": with_texts(tools_on_the_wire(request.tools), _escape)} if request.tools else {}
    return {"messages": [*map(spelt, messages)], **tools, **fields}


def responses_fields(messages: Messages, request: Request) -> Json:
    """The Responses API has the chat API's objects with one level of wrapping less."""
    chat = chat_fields((), request)
    fields: Json = {"input": [item for message in messages for item in _items(message)]}
    if request.tools:
        fields["tools"] = [_unwrapped(tool) | {"strict": False} for tool in chat["tools"]]
        fields |= {name: _unwrapped(chat[name]) for name in _OF_TOOLS if name in chat}
        if isinstance(choice := fields.get("tool_choice"), dict) and isinstance(choice.get("tools"), list):
            fields["tool_choice"] = choice | {"tools": [*map(_unwrapped, choice["tools"])]}
    if "response_format" in chat:
        fields["text"] = {"format": _unwrapped(chat["response_format"])}
    return fields


def _escape(text: str) -> str:
    return _TOOL_CONTROL.sub("\\g<0>\u200b", escape(text))


def _unwrapped(value: Any) -> Any:
    """{"type": "function", "function": {...}} as {"type": "function", ...}."""
    inner = value.get(str(value.get("type"))) if isinstance(value, dict) else None
    return {"type": value["type"], **inner} if isinstance(inner, dict) else value


def _items(message: Message) -> Iterator[Json]:
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": message["content"]}
    elif message["content"] or "tool_calls" not in message:
        yield {"role": message["role"], "content": message["content"]}
    for call in calls_on_the_wire(message.get("tool_calls", ())):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}
