"""Chat messages to token ids, such that a message's text never becomes a control token."""

import copy
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

from proxy.calls import Message, Messages, Tool, ToolCall, calls_on_the_wire, tools_on_the_wire
from proxy.endpoint import FamilySettings
from proxy.errors import NoTools, TemplateRefused
from proxy.tokens.encoder import encoder_for
from proxy.tokens.family import REFUSALS, Variables, learn_family
from proxy.tokens.tool_calls import ToolHabits, learn_tool_habits

Value = TypeVar("Value")

# A Unicode noncharacter. Text is encoded in pieces, split here, so no token can span one.
_SEAM = "\ufdd0"
# Qwen3's <think> is an added token that is not marked special; a run of spaces may be one too.
_MARKUP = re.compile(r"<.+>|\[.+\]")
# The common spellings of control tokens, for where the tokenizer is out of sight.
_COMMON_CONTROL = re.compile(
    r"<(?=[|｜]|\w+\|>|/?(?:s|think|bos|eos|start_of_turn|end_of_turn|(?:seed|mm):\w+)>)"
    r"|\[(?=/?(?:INST|THINK|SYSTEM_PROMPT)\])"
)
_ZERO_WIDTH_SPACE = "\u200b"
# A model's embeddings are often padded past its tokenizer's last id, and it can draw those too.
_MOST_PADDING_IDS = 4096


def with_texts(value: Value, change: Callable[[str], str]) -> Value:
    """Messages, tools or any JSON, with each text in them changed."""
    changed: Any = value
    if isinstance(value, str):
        changed = change(value)
    elif isinstance(value, dict):
        changed = {change(key): with_texts(inner, change) for key, inner in value.items()}
    elif isinstance(value, list):
        changed = [with_texts(inner, change) for inner in value]
    elif isinstance(value, Tool):
        changed = Tool._make(with_texts(part, change) for part in value)
    return cast(Value, changed)


def _each_text(messages: Messages, change: Callable[[str], str]) -> list[Message]:
    return [
        with_texts(message, change)
        if len(message) > 2
        else Message(role=message["role"], content=change(message["content"]))
        for message in messages
    ]


def as_text(messages: Messages) -> list[Message]:
    """The messages as they were before `ChatTemplate.as_data`."""
    return _each_text(messages, lambda text: text.replace(_SEAM, ""))


def escape(text: str) -> str:
    """Text for someone else's chat template: a zero-width space breaks each control token that it spells."""
    return _COMMON_CONTROL.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text).replace(_SEAM, _ZERO_WIDTH_SPACE)


def escaped(messages: Messages) -> list[Message]:
    return _each_text(messages, escape)


def without_system_role(messages: Messages) -> list[Message]:
    """The messages with the text of each system message at the top of the user's next turn."""
    folded: list[Message] = []
    joins_next = False
    for message in messages:
        role = "user" if message["role"] == "system" else message["role"]
        if folded and folded[-1]["role"] == role == "user" and (joins_next or message["role"] == "system"):
            folded[-1] = Message(role=role, content=f"{folded[-1]['content']}\n\n{message['content']}")
        else:
            folded.append({**message, "role": role})
        joins_next = message["role"] == "system"
    return folded


class ChatTemplate:
    """A model's tokenizer with its chat template, and the `family` that those two show."""

    def __init__(self, tokenizer: Any, variables: Variables, stated: FamilySettings | None = None) -> None:
        """`stated` is what the model's entry says of its family."""
        self._tokenizer = tokenizer
        self._made_from = tokenizer, variables, stated
        self.family = learn_family(tokenizer, variables, stated or FamilySettings())
        self._tools: Sequence[Tool] = ()
        self.vocabulary_size = len(tokenizer)
        self.name: str = tokenizer.name_or_path
        self._encode = encoder_for(tokenizer)
        self._decoded: tuple[list[int], str] = [], ""
        self._end_token: str = tokenizer.eos_token
        self.stop_ids = self.family.turn_ends
        added = tokenizer.added_tokens_decoder
        self._special = {id_: token.content for id_, token in added.items() if token.special}
        self._special |= {id_: tokenizer.convert_ids_to_tokens(id_) for id_ in self.stop_ids}
        self._added: dict[int, str] = {id_: token.content for id_, token in added.items()}
        tails = defaultdict(list)
        for token in added.values():
            if len(token.content) > 1 and (token.special or _MARKUP.fullmatch(token.content)):
                tails[re.escape(token.content[0])].append(re.escape(token.content[1:]))
        self._control_start = re.compile("|".join(f"{head}(?={'|'.join(rest)})" for head, rest in tails.items()))

    @property
    def quirks(self) -> set[str]:
        """The ways in which it is prompted or stopped otherwise than by its end token and the variables as given."""
        _, given, _ = self._made_from
        renamed = self.family.variables.keys() - given.keys()
        has = {"turn_ends": len(self.stop_ids) > 1, "switches": renamed or "reasoning_effort" in self.family.variables}
        return {name for name, is_so in has.items() if is_so}

    def __reduce__(self) -> tuple[object, ...]:
        return ChatTemplate, self._made_from

    @cached_property
    def tool_habits(self) -> ToolHabits | None:
        try:
            return learn_tool_habits(
                self._tokenizer, self._render, [token for token in self._added.values() if token.strip()]
            )
        except TemplateRefused:
            return None

    def with_tools(self, tools: Sequence[Tool]) -> "ChatTemplate":
        """A template that shows these tools, and whose replies also end where the model hands over to one."""
        if not (habits := self.tool_habits):
            raise NoTools(
                f"The chat template of {self.name} shows no tools, or has them called in a form that cannot be read "
                "here. Take the tools out, or use another model."
            )
        template, end = copy.copy(self), self._tokenizer.convert_tokens_to_ids(habits.ends_with)
        template._tools = with_texts(list(tools), self._as_schema_data)
        template.stop_ids = tuple(dict.fromkeys([*self.stop_ids, end]))
        template._special = self._special if end in self._special else self._special | {end: habits.ends_with}
        return template

    def as_data(self, messages: Messages) -> list[Message]:
        """The messages with a seam inside every control token that their text spells."""
        return _each_text(messages, self._as_data)

    def _as_data(self, text: str) -> str:
        return self._control_start.sub(rf"\g<0>{_SEAM}", text.replace(_SEAM, ""))

    def _as_schema_data(self, text: str) -> str:
        """Some templates write a schema's keys as tags, which could then spell a control token."""
        is_tag = any(self._control_start.match(tag) for tag in (f"<{text}>", f"</{text}>"))
        return _SEAM * is_tag + self._as_data(text)

    def hands_over_with(self, ending: str) -> bool:
        """Whether results can follow calls that ended with this token. Another end of turn may open the user's."""
        turn_ends = [self._special[id_] for id_ in self.family.turn_ends]
        return bool(self.tool_habits and (ending == self.tool_habits.ends_with or ending not in turn_ends))

    def render(self, messages: Messages) -> str:
        """The text up to where the model's reply begins."""
        return self._render(messages, self._tools)

    def _render(self, messages: Messages, tools: Sequence[Tool]) -> str:
        chat = [
            {**message, "tool_calls": calls_on_the_wire(message["tool_calls"], as_json=False)}
            if "tool_calls" in message
            else message
            for message in (messages if self.family.has_system_role else without_system_role(messages))
        ]
        variables: dict[str, Any] = {**self.family.variables, **({"tools": tools_on_the_wire(tools)} if tools else {})}
        try:
            text: str = self._tokenizer.apply_chat_template(
                chat, tokenize=False, add_generation_prompt=True, **variables
            )
        except REFUSALS as error:
            raise TemplateRefused(
                f"The model's chat template refused a prompt ({error}). Check chat_template_kwargs and tokenizer_name."
            ) from error
        return text

    def render_after_reply(self, ending: str, messages: Messages) -> str:
        """The text from the end of any reply, whose last token was `ending`, through `messages` to the next reply."""
        stand_in = [Message(role="user", content="?"), Message(role="assistant", content=_SEAM)]
        text = self._render([*stand_in, *messages], ()).partition(_SEAM)[2]  # A tool's text may hold a seam.
        markers = self.family.markers
        # gpt-oss ends its reply with one token, and its template an earlier reply with another.
        for end in (ending, markers.closes if markers and markers.answer_opens else ending):
            if ending and text.lstrip().startswith(end):
                return text.lstrip().removeprefix(end)
        return text

    def render_after_calls(self, calls: Sequence[ToolCall], messages: Messages) -> str:
        """The text from the end of a reply that made these calls, through their results to the next reply."""
        assert self.tool_habits
        mark = "ZqEndOfCalls"
        bare = [
            ToolCall(id=self._as_data(call["id"]), name=self._as_data(call["name"]), arguments={}) for call in calls
        ]
        bare[-1]["arguments"] = {"mark": mark}
        stand_in = [Message(role="user", content="?"), Message(role="assistant", content="", tool_calls=bare)]
        # Without the tools, whose descriptions could hold the mark.
        _, ended, text = (
            self._render([*stand_in, *messages], ()).partition(mark)[2].partition(self.tool_habits.ends_with)
        )
        if not ended:
            raise TemplateRefused("The model's chat template does not show every call.")
        return text

    def control_tokens(self) -> dict[int, str]:
        """By id, the added tokens that a prompt holds."""
        ids = self.encode(self.render([Message(role="user", content="?")]))
        return {id_: self._added[id_] for id_ in (*ids, *self.stop_ids) if self._added.get(id_, "").strip()}

    def encode(self, text: str, *, continues: bool = False) -> list[int]:
        """Ids for rendered text. `continues`: they follow other ids, and do not begin a sequence."""
        ids: list[int] = []
        for piece in text.split(_SEAM):
            # Some tokenizers put a space before a text's first word; a token in front prevents it.
            anchor = self._end_token if continues or ids else ""
            ids += self._encode(anchor + piece)[1 if anchor else 0 :]
        return ids

    def count(self, messages: Messages) -> int:
        """How many tokens the messages take as a prompt."""
        return len(self.encode(self.render(self.as_data(messages))))

    def decode(self, ids: Sequence[int]) -> str:
        # A reply is decoded to be read, and at once again for its row.
        if (wanted := list(ids)) != self._decoded[0]:
            text = self._tokenizer.decode(wanted, skip_special_tokens=False, clean_up_tokenization_spaces=False)
            self._decoded = wanted, text
        return self._decoded[1]

    def split_reply(self, ids: Sequence[int], *, stopped: bool) -> tuple[str, str]:
        """A reply's text, and apart from it the text of the token that ended it."""
        if stopped and ids[-1] in self._special:
            return self.decode(ids[:-1]), self._special[ids[-1]]
        return self.decode(ids), ""

    def plain_text(self, ids: Sequence[int]) -> str:
        """The text of ids less their added tokens, which servers differ in keeping."""
        return self.decode([id_ for id_ in ids if id_ not in self._added])

    def check_ids(self, ids: Sequence[int]) -> None:
        """Raise ValueError for an id that no model with this tokenizer can draw."""
        if max(ids, default=0) >= self.vocabulary_size + _MOST_PADDING_IDS:
            raise ValueError(f"it holds the id {max(ids)}, and the tokenizer has {self.vocabulary_size}")
