"""What every API that the front speaks has in common: a request, a reply and an error, in our own words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from proxy.calls import MAX_NESTING, Finish, Message, Tool, ToolCall, arguments_of, nests_too_deep

Body = TypeVar("Body", bound=BaseModel)
Json = dict[str, Any]
# For the Responses API's `previous_response_id`: the chat up to each of one key's responses, by id, oldest first.
History = dict[str, list[Message]]

OVERFLOW = "context_length_exceeded"


class ApiError(Exception):
    """An error for the client, with the HTTP status and the fields that OpenAI's API would give it."""

    def __init__(self, status: int, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code


@dataclass(frozen=True)
class Asked:
    """A client's request, in the form that all dialects share. Its `model` names a seat."""

    model: str
    messages: list[Message]
    tools: Sequence[Tool] = ()
    max_tokens: int | None = None
    sampling: Mapping[str, float] = field(default_factory=dict)
    # stop, response_format, logit_bias, tool_choice and parallel_tool_calls, as a chat request has them.
    constraints: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if deep := [tool.name for tool in self.tools if nests_too_deep(tool.parameters)]:
            raise ApiError(
                400, f"The schema of {deep[0][:80]!r} nests deeper than {MAX_NESTING} levels.", param="tools"
            )


@dataclass(frozen=True)
class Completion:
    """A reply for the client, before it is spelt as JSON or as a stream."""

    text: str
    reasoning: str | None
    finish: Finish
    prompt_tokens: int
    reply_tokens: int
    tool_calls: Sequence[ToolCall] = ()


class Dialect(Protocol):
    """One request in one API. Making it reads the body, and raises ApiError."""

    asked: Asked
    streams: bool

    def __init__(self, body: bytes, history: History) -> None: ...

    def reply(self, completion: Completion) -> Json: ...

    def events(self, completion: Completion) -> Iterable[bytes]:
        """The reply as a stream of server-sent events."""

    @staticmethod
    def error(error: ApiError) -> Json: ...


def read_body(shape: type[Body], body: bytes) -> Body:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        # Of a field that may be text or a list, the deepest complaint is about what was meant.
        first = max(error.errors(), key=lambda each: len(each["loc"]))
        place = ".".join(str(step) for step in first["loc"] if "[" not in str(step)) or None
        raise ApiError(400, f"{place or 'The body'}: {first['msg']}.", param=place) from None


def unsupported(param: str, feature: str) -> ApiError:
    message = f"{feature} cannot be trained on exactly, and so is not supported. Take it out of the request."
    return ApiError(400, message, param=param, code="unsupported_parameter")


def hosted_tool(kind: str) -> ApiError:
    message = f"A tool of type {kind[:40]} is hosted or free-form, and only function tools work here. Take it out."
    return ApiError(400, message, param="tools", code="unsupported_parameter")


def incomplete_tool(lacking: str) -> ApiError:
    return ApiError(400, f"A tool has no `{lacking}` field. Add it.", param="tools", code="unsupported_parameter")


class Part(BaseModel):
    """One part of a message whose content is a list."""

    type: str
    text: str = ""


def text_of(content: str | Sequence[Part] | None, param: str = "messages") -> str:
    if content is None or isinstance(content, str):
        return content or ""
    for part in content:
        if part.type not in ("text", "input_text", "output_text"):
            raise unsupported(param, f"Content of type {part.type[:40]} (images, audio or files)")
    return "".join(part.text for part in content)


def tool_call(id_: str, name: str, arguments: object) -> ToolCall:
    """An earlier call that a client sends back. Its arguments are an object, or the JSON of one."""
    try:
        return ToolCall(id=id_, name=name, arguments=arguments_of(arguments or {}))
    except ValueError as error:
        raise ApiError(400, f"The call {id_[:80]!r} cannot be read: {error}.") from None


def with_results_named(messages: list[Message], param: str = "messages") -> list[Message]:
    """The messages, with each tool result under its tool's name. One that follows no call of its id is refused."""
    due: dict[str, str] = {}
    for message in messages:
        if message["role"] == "assistant":
            due = {call["id"]: call["name"] for call in message.get("tool_calls", ())}
        elif message["role"] == "tool":
            if (id_ := message.get("tool_call_id", "")) not in due:
                raise ApiError(400, f"The tool result for {id_[:80]!r} follows no call with that id.", param=param)
            message["name"] = due[id_]
    return messages


def given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def schema_format(schema: Json | None, name: str = "reply", strict: bool | None = None) -> Json:
    return {"type": "json_schema", "json_schema": given(name=name, schema=schema, strict=strict)}


def named_event(event: Json) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), to_json(event))


def openai_error(error: ApiError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}
