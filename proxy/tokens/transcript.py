"""A seat's conversation as token ids. It only ever grows: what was sampled is never encoded again."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from proxy.calls import Message, Messages, Reply, ToolCall
from proxy.errors import TemplateRefused
from proxy.tokens.template import ChatTemplate


class Prompt(NamedTuple):
    """A prompt that is ready to be sampled from."""

    row: int
    messages: list[Message]
    text: str
    ids: list[int]
    # How many of `ids` the row already holds.
    known: int
    # How many of those its calls have reported. It is fewer where the last replies came as text.
    reported: int


class Transcript:
    """A seat's current row, as messages, text and ids. It makes each next prompt, in that row or in a new one."""

    def __init__(self, template: ChatTemplate, *, grow: bool, room: int, append: bool = False) -> None:
        """`room` is the most ids that a prompt may have, with the reply still to come.

        With `append`, a row that grows keeps its earlier turns as they were sampled, even where the template would
        rewrite them.
        """
        self._template = template
        self._grow = grow
        self._room = room
        self._append = append
        # The token that ended the last reply, if it was sampled to its end.
        self._ending = ""
        self._row = -1
        self._preamble: Messages = ()
        self._messages: list[Message] = []
        self._text = ""
        self._ids: list[int] = []
        self._reported = 0

    def prompt_for(self, messages: Messages) -> Prompt | None:
        """`messages` in the current row if they can follow it, else in a new one; None if too long."""
        follows = self._template.as_data(messages[:-1]) == self._preamble
        return (follows and self.extended(messages[-1:])) or self.new_row(messages)

    def new_row(self, messages: Messages) -> Prompt | None:
        """`messages` as the first prompt of a new row; None if too long."""
        safe = self._template.as_data(messages)
        text = self._template.render(safe)
        ids = self._template.encode(text)
        return Prompt(self._row + 1, safe, text, ids, 0, 0) if len(ids) <= self._room else None

    def extended(self, messages: Messages, calls: Sequence[ToolCall] = ()) -> Prompt | None:
        """The current row with `messages` after it; None if it would not fit, or the template will not extend it.

        `calls` are those of the last reply. It stays as it was sampled, whatever the template would make of them.
        """
        if not self._messages:
            return None
        history = [*self._messages, *self._template.as_data(messages)]
        try:
            if calls and (habits := self._template.tool_habits):
                if not (self._template.hands_over_with(self._ending) and _results_come_first(messages)):
                    return None
                rest = self._template.render_after_calls(calls, history[len(self._messages) :])
                text = self._text + ("" if self._ending else habits.ends_with) + rest
            elif self._append and self._ending:
                text = self._text + self._template.render_after_reply(self._ending, history[len(self._messages) :])
            else:
                text = self._template.render(history)
        except TemplateRefused:  # It may refuse our own earlier reply, and yet render a new row.
            return None
        if not text.startswith(self._text):
            return None
        ids = self._ids + self._template.encode(text[len(self._text) :], continues=True)
        return Prompt(self._row, history, text, ids, len(self._ids), self._reported) if len(ids) <= self._room else None

    def branch(self) -> "Transcript":
        """A copy that can grow by itself. Its lists are shared, since none is ever changed in place."""
        return copy.copy(self)

    def take(self, prompt: Prompt, reply: Reply) -> None:
        """Add what was sampled from `prompt`."""
        if not reply.ids:
            self.append_text(prompt, reply.text)
            return
        text, ending = self._template.split_reply(reply.ids, stopped=reply.finish == "stop") if self._grow else ("", "")
        self._extend(prompt, text, ending, reply.ids)
        self._reported = len(self._ids)

    def append_text(self, prompt: Prompt, text: str) -> None:
        """Add a reply that came with no ids. Those made here are never trained on."""
        text = self._template.as_data([Message(role="assistant", content=text)])[0]["content"]
        self._reported = prompt.reported
        self._extend(prompt, text, "", self._template.encode(text, continues=True) if self._grow else ())

    def _extend(self, prompt: Prompt, text: str, ending: str, ids: Sequence[int]) -> None:
        if prompt.row != self._row:
            self._row, self._preamble = prompt.row, prompt.messages[:-1]
        if self._grow:
            self._messages = [*prompt.messages, Message(role="assistant", content=text)]
            self._text, self._ending = prompt.text + text + ending, ending
            self._ids = [*prompt.ids, *ids]


def _results_come_first(messages: Messages) -> bool:
    are_results = [message["role"] == "tool" for message in messages]
    return are_results[0] and are_results == sorted(are_results, reverse=True)
