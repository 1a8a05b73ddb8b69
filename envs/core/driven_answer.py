"""A reply as an outside asker gets it: its thinking, its text and its tool calls, each apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from envs.core.record import Call
from envs.core.seeds import derive_seed
from proxy.calls import Message, Tool, ToolCall
from proxy.tokens.chat import Model
from proxy.tokens.conversations import Draft
from proxy.tokens.thinking import THINK
from proxy.tokens.tool_calls import SYNTAXES, Called, Syntax, answer_with_calls, called, called_by_server


@dataclass(frozen=True)
class Answer:
    """A model's reply to an outside asker. It is recorded only once the driver says that it was `delivered`."""

    call: Call
    # The reply less any thinking and tool calls.
    text: str
    thinking: str | None
    draft: Draft | None = None

    @property
    def message(self) -> Message:
        message = Message(role="assistant", content=self.text)
        return {**message, "tool_calls": self.call.tool_calls} if self.call.tool_calls else message


def answer_of(call: Call, model: Model, draft: Draft | None = None) -> Answer:
    """A call as an answer. It is read from the record's line alone, since a cohort's matches share an opponent's."""
    text, thinking = _less_thinking(call, model, has_tools=bool(call.tools)), call.reasoning
    if text != call.reply:
        thinking = "".join(call.reply.rsplit(text, 1)).strip() if text else call.reply
        text = text.lstrip()
    if call.tool_calls or call.malformed_tool_call:
        tools = [Tool(**tool) for tool in call.tools or ()]
        text = called(_syntaxes_of(model), call.reply, text, tools, is_whole=not call.malformed_tool_call).text
    return Answer(call, text, thinking, draft)


def _less_thinking(call: Call, model: Model, *, has_tools: bool) -> str:
    """The reply less its thinking. Where the model does not think in `<think>`, such tags are the asker's, and stay."""
    less = partial(model.answer_in, opened=call.thinking_opened, think_tags=call.thinking_opened or thinks(model))
    return answer_with_calls(_syntaxes_of(model), call.reply, less) if has_tools else less(call.reply)


def thinks(model: Model) -> bool:
    family = model.family
    return (family.markers == THINK and family.lacks_switch) or bool(family.variables.get("enable_thinking"))


def _syntaxes_of(model: Model) -> Sequence[Syntax]:
    """The syntax in which the model calls tools, or every syntax if its template is out of sight."""
    habits = model.template and model.by_ids and model.template.tool_habits
    return [habits.syntax] if habits else SYNTAXES


def with_tool_calls(call: Call, draft: Draft, model: Model, extra: Mapping[str, Any]) -> Call:
    """The call with the tools that it was offered, and those that it called: as its server read them, or as we do."""
    if not (tools := draft.tools):
        return call
    found, is_whole = Called(""), call.finish == "stop"
    if by_server := draft.exchange.served.reply.tool_calls:
        found = called_by_server(by_server, call.reply, tools, is_whole=is_whole)
        call = call.model_copy(update={"reply": found.text})
    elif extra.get("tool_choice") != "none":
        found = called(
            _syntaxes_of(model), call.reply, _less_thinking(call, model, has_tools=True), tools, is_whole=is_whole
        )
    # Nine letters and digits, which is all that Mistral takes. They follow from the seed, since a prompt may show them.
    calls = [
        ToolCall(id=f"{derive_seed(call.seed, index) % 16**9:09x}", name=name, arguments=arguments)
        for index, (name, arguments) in enumerate(found.calls)
    ]
    offered = [tool._asdict() for tool in tools]
    return call.model_copy(
        update={"tools": offered, "tool_calls": calls or None, "malformed_tool_call": found.is_malformed}
    )
