"""Chat messages to token ids, such that a message's text never becomes a control token."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from pydantic import JsonValue

from proxy.calls import Message, Messages
from proxy.errors import TemplateRefused
from proxy.tokens.encoder import encoder_for

# A Unicode noncharacter. Text is encoded in pieces, split here, so no token can span one.
_SEAM = "\ufdd0"
# Qwen3's <think> is an added token that is not marked special; a run of spaces may be one too.
_MARKUP = re.compile(r"<.+>|\[.+\]")
# The common spellings of control tokens, for where the tokenizer is out of sight.
_COMMON_CONTROL = re.compile(r"<(?=[|｜]|/?(?:s|think|bos|eos|start_of_turn|end_of_turn)>)|\[(?=/?INST\])")
_ZERO_WIDTH_SPACE = "\u200b"


def as_text(messages: Messages) -> list[Message]:
    """The messages as they were before `ChatTemplate.as_data`."""
    return [Message(role=message["role"], content=message["content"].replace(_SEAM, "")) for message in messages]


def escaped(messages: Messages) -> list[Message]:
    """The messages for someone else's chat template: a zero-width space breaks each control token that they spell."""

    def escape(text: str) -> str:
        return _COMMON_CONTROL.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text).replace(_SEAM, _ZERO_WIDTH_SPACE)

    return [Message(role=message["role"], content=escape(message["content"])) for message in messages]


class ChatTemplate:
    """A model's tokenizer with its chat template, and the variables that the template is given."""

    def __init__(self, tokenizer: Any, kwargs: Mapping[str, JsonValue]) -> None:
        self._tokenizer = tokenizer
        self._kwargs = kwargs
        self.vocabulary_size = len(tokenizer)
        self.name: str = tokenizer.name_or_path
        self._encode = encoder_for(tokenizer)
        self._decoded: tuple[list[int], str] = [], ""
        self._end_token: str = tokenizer.eos_token
        self.stop_ids: tuple[int, ...] = (tokenizer.eos_token_id,)
        added = tokenizer.added_tokens_decoder
        self._special = {id_: token.content for id_, token in added.items() if token.special}
        tails = defaultdict(list)
        for token in added.values():
            if len(token.content) > 1 and (token.special or _MARKUP.fullmatch(token.content)):
                tails[re.escape(token.content[0])].append(re.escape(token.content[1:]))
        self._control_start = re.compile("|".join(f"{head}(?={'|'.join(rest)})" for head, rest in tails.items()))

    def __reduce__(self) -> tuple[object, ...]:
        return ChatTemplate, (self._tokenizer, self._kwargs)

    def as_data(self, messages: Messages) -> list[Message]:
        """The messages with a seam inside every control token that their text spells."""
        return [
            Message(
                role=message["role"],
                content=self._control_start.sub(rf"\g<0>{_SEAM}", message["content"].replace(_SEAM, "")),
            )
            for message in messages
        ]

    def render(self, messages: Messages) -> str:
        """The text up to where the model's reply begins."""
        try:
            text: str = self._tokenizer.apply_chat_template(
                list(messages), tokenize=False, add_generation_prompt=True, **self._kwargs
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise TemplateRefused(
                f"The model's chat template refused a prompt ({error}). Check chat_template_kwargs; "
                "for a model with no system role, put an empty system.jinja in prompts_dir."
            ) from error
        return text

    def encode(self, text: str, *, continues: bool = False) -> list[int]:
        """Ids for rendered text. `continues`: they follow other ids, and do not begin a sequence."""
        ids: list[int] = []
        for piece in text.split(_SEAM):
            # Some tokenizers put a space before a text's first word; a token in front prevents it.
            anchor = self._end_token if continues or ids else ""
            ids += self._encode(anchor + piece)[1 if anchor else 0 :]
        return ids

    @cached_property
    def turn_ends(self) -> tuple[int, ...]:
        """`stop_ids`, and the control token that the template puts after a reply. A server knows that one itself."""
        chat = [Message(role=role, content=text) for role, text in (("user", "?"), ("assistant", _SEAM), ("user", "?"))]
        try:
            after = self.render(chat).partition(_SEAM)[2].lstrip()
        except TemplateRefused:
            after = ""
        ends = [token for token in self.encode(after, continues=True)[:1] if token in self._special]
        return tuple(dict.fromkeys([*self.stop_ids, *ends]))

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
