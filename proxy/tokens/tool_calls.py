"""The ways in which models write tool calls, and which of them a chat template uses."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from proxy.calls import Message, Tool, ToolCall, arguments_of, tools_on_the_wire

# A call's name and arguments.
Written = tuple[str, Any]
# From a reply less its thinking, and the tools: the text beside the calls, and the calls. Raises ValueError.
Reader = Callable[[str, Sequence[Tool]], tuple[str, list[Written]]]

# How many calls that a model drafts in its thinking are looked past.
_MOST_DRAFTS = 16
_KINDS: dict[str, list[type]] = {
    "string": [str],
    "integer": [int],
    "number": [int, float],
    "boolean": [bool],
    "array": [list],
    "object": [dict],
    "null": [type(None)],
}


@dataclass(frozen=True)
class Syntax:
    """One way of writing calls."""

    # A reply in which this is found is trying to call a tool.
    begins: re.Pattern[str]
    read: Reader
    # A call is a channel of its own, which would be taken for thinking, so the whole reply is read.
    is_a_channel: bool = False


class Called(NamedTuple):
    """What a reply says and calls. Where any call is malformed, none is made, and all of the reply is text."""

    text: str
    calls: tuple[Written, ...] = ()
    is_malformed: bool = False


def _each(pattern: str, call_in: Callable[[re.Match[str], Sequence[Tool]], list[Written]], begins: str) -> Syntax:
    """The syntax in which each call begins with `begins`, and matches `pattern` up to where the next does."""
    opening, whole = re.compile(begins), re.compile(pattern, re.DOTALL)

    def read(answer: str, tools: Sequence[Tool]) -> tuple[str, list[Written]]:
        texts, calls, at = [], [], 0
        while found := opening.search(answer, at):
            if not (match := whole.match(answer, found.start())):
                raise ValueError("a call is not whole")
            texts.append(answer[at : match.start()])
            calls += call_in(match, tools)
            at = match.end()
        return "".join([*texts, answer[at:]]), calls

    return Syntax(opening, read)


def _objects(match: re.Match[str], _tools: Sequence[Tool]) -> list[Written]:
    """A JSON object with a name and arguments, or a list of them."""
    said = json.loads(match[1])
    calls = said if isinstance(said, list) else [said]
    if not all(isinstance(call, dict) for call in calls):
        raise ValueError("a call is no object")
    return [(call.get("name"), call.get("arguments", call.get("parameters", {}))) for call in calls]


def _name_and_json(match: re.Match[str], _tools: Sequence[Tool]) -> list[Written]:
    return [(match[1], json.loads(match[2]))]


def _tagged(argument: str, match: re.Match[str], tools: Sequence[Tool]) -> list[Written]:
    """Arguments in tags, where only a tool's schema tells the text 3 from the number."""
    name, body, arguments, at = match[1], match[2].strip(), {}, 0
    schema = next((tool.parameters for tool in tools if tool.name == name), {})
    tag, properties = re.compile(rf"{argument}\s*", re.DOTALL), schema.get("properties")
    while at < len(body):
        if not (found := tag.match(body, at)) or "<parameter=" in found[2] or "<arg_key>" in found[2]:
            raise ValueError("an argument is not whole")
        kinds = {*_kinds(properties.get(found[1]) if isinstance(properties, dict) else None, schema)}
        arguments[found[1]], at = _typed(found[2], kinds), found.end()
    return [(name, arguments)]


def _kinds(schema: Any, root: Mapping[str, Any], room: int = 3) -> Iterator[type]:
    """The types that a schema allows, so far as it plainly says."""
    if not (room and isinstance(schema, dict)):
        return

    def listed(key: str) -> list[Any]:
        return schema[key] if isinstance(schema.get(key), list) else [schema[key]] if key in schema else []

    yield from (kind for name, kinds in _KINDS.items() if name in listed("type") for kind in kinds)
    yield from map(type, listed("enum") + listed("const"))
    definitions = root.get("$defs")
    named = definitions.get(str(schema.get("$ref")).removeprefix("#/$defs/")) if isinstance(definitions, dict) else None
    for choice in (named, *listed("anyOf"), *listed("oneOf"), *listed("allOf")):
        yield from _kinds(choice, root, room - 1)


def _typed(text: str, kinds: set[type]) -> Any:
    with suppress(ValueError):  # The templates write these three as Python does.
        value = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        if str not in kinds or type(value) in kinds - {str}:
            return value
    return text


def _harmony(reply: str, _tools: Sequence[Tool]) -> tuple[str, list[Written]]:
    """gpt-oss ends its turn with the call, whose header names the tool before or after the channel."""
    header, _, body = reply.rpartition("<|message|>")
    if not (named := re.search(r"to=functions\.([\w.-]+)", header.rpartition("<|end|>")[2])):
        raise ValueError("the last message is no call")
    return "", [(named[1], json.loads(body))]


SYNTAXES = (
    # Qwen 2.5 and 3, and others after Hermes.
    _each(r"<tool_call>\s*(\{.*?\})\s*</tool_call>", _objects, "<tool_call>"),
    # Qwen3-Coder, Qwen 3.5 and later, and Nemotron.
    _each(
        r"<tool_call>\s*<function=([^>\n]+)>(.*?)</function>\s*</tool_call>",
        partial(_tagged, r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>"),
        "<tool_call>",
    ),
    # GLM.
    _each(
        r"<tool_call>([\w.-]++)(.*?)</tool_call>",
        partial(_tagged, r"<arg_key>([^<]*)</arg_key>\s*<arg_value>(.*?)</arg_value>"),
        "<tool_call>",
    ),
    # Mistral's newer and older forms.
    _each(
        r"\[TOOL_CALLS\]([\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\](.*?)(?=\[TOOL_CALLS\]|\Z)",
        _name_and_json,
        r"\[TOOL_CALLS\]",
    ),
    _each(r"\[TOOL_CALLS\](.*)", _objects, r"\[TOOL_CALLS\]"),
    # Llama 3.
    _each(r"\s*(?:<\|python_tag\|>)?(.*)", _objects, r'\A\s*(?:<\|python_tag\|>|\{\s*"(?:type": "function", ")?name")'),
    Syntax(re.compile(r"to=functions\."), _harmony, is_a_channel=True),
)


def called(
    syntaxes: Sequence[Syntax], reply: str, answer: str, tools: Sequence[Tool], *, is_whole: bool = True
) -> Called:
    """What a reply calls, by the first syntax that can read it. `answer` is the reply less its thinking."""
    names, tried = {tool.name for tool in tools}, False
    for syntax in syntaxes:
        text = reply if syntax.is_a_channel and not answer else answer
        if syntax.begins.search(text):
            tried = True
            answer = answer or reply.rpartition("<|message|>")[2]  # A channel's text, should it be no call.
            with suppress(ValueError, RecursionError):
                said, calls = syntax.read(text, tools)
                if is_whole and calls and all(isinstance(name, str) and name in names for name, _ in calls):
                    return Called(said.strip(), tuple((name, arguments_of(arguments)) for name, arguments in calls))
    return Called(answer, is_malformed=tried)


def answer_with_calls(syntaxes: Sequence[Syntax], reply: str, less_thinking: Callable[[str], str]) -> str:
    """A reply less its thinking. From its first call on, all is answer: an argument may spell a marker."""
    found = (match.start() for syntax in syntaxes for match in islice(syntax.begins.finditer(reply), _MOST_DRAFTS))
    for at in sorted({*found}):
        if (before := less_thinking(f"{reply[:at]}\0")).endswith("\0"):
            return before[:-1] + reply[at:]
    return less_thinking(reply)


def called_by_server(calls: Sequence[tuple[str, str]], text: str, tools: Sequence[Tool], *, is_whole: bool) -> Called:
    """What a reply calls, where a server has parsed it. The server may pass on broken JSON, or made-up tools."""
    with suppress(ValueError):
        if is_whole and {name for name, _ in calls} <= {tool.name for tool in tools}:
            return Called(text, tuple((name, arguments_of(arguments or "{}")) for name, arguments in calls))
    return Called(
        "\n".join(filter(None, [text, *(f"{name}({arguments})" for name, arguments in calls)])), is_malformed=True
    )


class ToolHabits(NamedTuple):
    """How a model calls tools: its syntax, and the token with which it then hands over."""

    syntax: Syntax
    ends_with: str


_TOOL = Tool("ZqTool", "ZqPurpose", {"type": "object", "properties": {"ZqKey": {"type": "string"}}})
_CALL = ToolCall(id="ZqCallsId", name=_TOOL.name, arguments={"ZqKey": "ZqValue"})
_CHAT = [
    Message(role="user", content="ZqQuestion"),
    Message(role="assistant", content="", tool_calls=[_CALL]),
    Message(role="tool", content="ZqResult", tool_call_id=_CALL["id"], name=_TOOL.name),
]


def learn_tool_habits(
    tokenizer: Any, render: Callable[[Sequence[Message], Sequence[Tool]], str], controls: Sequence[str]
) -> ToolHabits | None:
    """Have the template write a call, and find the syntax that reads it back. None if there is no such thing."""
    asked, answered = (render(chat, [_TOOL]) for chat in (_CHAT[:1], _CHAT))
    if _TOOL.description not in asked or "ZqResult" not in answered:
        return None
    header, reply = (text.partition("ZqQuestion")[2] for text in (asked, answered))
    # Some templates open a new reply otherwise than an old one. What stands before the call then reads as text.
    reply = reply.removeprefix(header).partition("ZqResult")[0]
    tokens = re.compile("|".join(map(re.escape, sorted(controls, key=len, reverse=True))))
    for end in tokens.finditer(reply, reply.find("ZqValue")):
        for syntax in (*SYNTAXES, *_declared(tokenizer)):
            written = reply[: end.start()]
            if called([syntax], written, written, [_TOOL]).calls == ((_TOOL.name, _CALL["arguments"]),):
                return ToolHabits(syntax, end[0])
    return None


def _declared(tokenizer: Any) -> Iterator[Syntax]:
    """The syntax in the `response_template` that transformers loads with some tokenizers, which it then parses."""
    calls: Mapping[str, Any] = (
        (getattr(tokenizer, "response_template", None) or {}).get("fields", {}).get("tool_calls", {})
    )
    opens, closes = (
        calls.get(f"{side}_pattern") or (re.escape(calls[side]) if isinstance(calls.get(side), str) else "")
        for side in ("open", "close")
    )

    def read(answer: str, tools: Sequence[Tool]) -> tuple[str, list[Written]]:
        try:
            message = tokenizer.parse_response(answer, prefix="", tools=tools_on_the_wire(tools))
            found = [(call["function"]["name"], call["function"]["arguments"]) for call in message["tool_calls"]]
        except (KeyError, TypeError) as error:
            raise ValueError(error) from None
        # It takes a call that was never closed for a whole one.
        if closes and len(re.findall(closes, answer)) < len(re.findall(opens, answer)):
            raise ValueError("a call is not whole")
        return message.get("content") or "", found

    if opens:
        yield Syntax(re.compile(opens), read)
