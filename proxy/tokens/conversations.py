"""A seat whose chat is run by someone else, who may extend, rewrite or interleave conversations at will."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic_core import to_json

from proxy.calls import Caller, Message, Messages, Request, Tool
from proxy.errors import PromptTooLong
from proxy.tokens.chat import Exchange, Model, sample
from proxy.tokens.transcript import Prompt, Transcript

# A conversation older than this many others begins a new row if it is taken up again.
_OPEN_ROWS = 64
# No tokenizer averages more than this, and encoding megabytes would stall every other match.
_MOST_BYTES_A_TOKEN = 32


@dataclass(eq=False)
class _OpenRow:
    """A row that a later request may extend."""

    # The gist of what the client will send back, our last reply included.
    chat: list[Message]
    tools: Sequence[Tool]
    transcript: Transcript
    number: int


class Draft(NamedTuple):
    """A reply that belongs to no row until it is kept."""

    exchange: Exchange
    # How many of the request's messages are new to its row.
    added: int
    prompt: Prompt | None
    transcript: Transcript | None
    extends: _OpenRow | None
    tools: Sequence[Tool]


class Conversations:
    """One seat's calls from an outside client, sorted into rows by the earlier chat that each continues."""

    def __init__(self, model: Model, caller: Caller, *, grow: bool) -> None:
        self.model = model
        self.caller = caller
        self._grow = grow
        self._open: deque[_OpenRow] = deque(maxlen=_OPEN_ROWS)
        self._rows = 0

    async def draft(self, messages: Messages, request: Request, extra: Mapping[str, Any]) -> Draft:
        """Sample a reply that is in no row yet. Raises PromptTooLong if `messages` and a reply cannot fit."""
        model, tools = self.model, request.tools
        if tools and model.template:
            # A server that is sent text shows the tools by its own template.
            model = replace(model, template=model.template.with_tools(tools) if model.by_ids else None)
        extends, transcript, prompt = self._place(model, list(messages), tools)
        request = request._replace(extra=extra, row=extends.number if extends else self._rows)
        exchange = await sample(model, self.caller, request, messages, prompt)
        added = len(messages) - (len(extends.chat) if extends else 0)
        return Draft(exchange, added, prompt, transcript, extends, tools)

    def keep(self, draft: Draft, shown: Message) -> Draft:
        """Put a reply, which the client was sent as `shown`, in its row."""
        exchange, prompt, transcript, row = draft.exchange, draft.prompt, draft.transcript, draft.extends
        if row in self._open:
            assert row
            self._open.remove(row)
            number = row.number
        else:
            number, self._rows = self._rows, self._rows + 1
            if row and prompt:
                # Another reply has extended that row meanwhile. This one takes all its ids to a row of its own.
                exchange = exchange._replace(prompt_ids=exchange.prompt_ids and prompt.ids)
                draft = draft._replace(added=len(exchange.messages))
        if prompt and transcript and self._grow:
            transcript = transcript.branch()
            transcript.take(prompt, exchange.served.reply)
            self._open.append(_OpenRow([*map(_gist, [*exchange.messages, shown])], draft.tools, transcript, number))
        return draft._replace(exchange=exchange._replace(row=number))

    def _place(
        self, model: Model, messages: list[Message], tools: Sequence[Tool]
    ) -> tuple[_OpenRow | None, Transcript | None, Prompt | None]:
        """The open row that `messages` extend, if any, with their transcript and prompt if there is a template."""
        if model.template is None:
            return None, None, None
        if len(to_json([messages, tools])) <= model.room * _MOST_BYTES_A_TOKEN:
            gists = [*map(_gist, messages)]
            for row in sorted(self._open, key=lambda row: -len(row.chat)):
                known = len(row.chat)
                if len(messages) > known and gists[:known] == row.chat and tools == row.tools:
                    if prompt := row.transcript.extended(messages[known:], messages[known - 1].get("tool_calls", ())):
                        return row, row.transcript, prompt
                    break
            transcript = model.new_transcript(grow=self._grow)
            if prompt := transcript.new_row(messages):
                return None, transcript, prompt
        raise PromptTooLong(
            f"This model's maximum context length is {model.token_limit} tokens, of which "
            f"{model.max_reply_tokens} are kept for the reply. Shorten the messages."
        )


def _gist(message: Message) -> Message:
    """A message less what a client may change as it sends it back: calls' ids, and a name for our own replies."""
    if len(message) == 2 or message["role"] not in ("assistant", "tool"):
        return message
    gist = Message(role=message["role"], content=message["content"])
    if calls := message.get("tool_calls"):
        gist["tool_calls"] = [{**call, "id": ""} for call in calls]
    return gist
