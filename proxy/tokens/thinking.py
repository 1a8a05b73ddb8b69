"""Telling a reply's answer from its thinking."""

import re
from typing import NamedTuple

_THINK_OPENS = re.compile(r"<think(?:ing)?>", re.IGNORECASE)
_THINK_CLOSES = re.compile(r"</think(?:ing)?>", re.IGNORECASE)
# gpt-oss may name a format inside a channel's header.
_FORMAT_IN_HEADER = re.compile(r" ?<\|constrain\|>\w*")


class Markers(NamedTuple):
    """The text with which a family of models opens and closes its thinking."""

    opens: str
    closes: str
    # Where every answer has a header. A reply without it then has no answer.
    answer_opens: str = ""

    def answer(self, reply: str, *, opened: bool = False) -> str:
        """What follows the thinking; nothing if that never ends. `opened`: the reply begins inside it."""
        if not self.answer_opens:
            _, closed, answer = reply.rpartition(self.closes)
            return "" if opened and not closed else answer.partition(self.opens)[0]
        if not (opened or self.opens in reply or self.answer_opens in reply):
            return reply
        _, header, answer = reply.rpartition(self.answer_opens)
        return answer.partition(self.closes)[0].partition(self.opens)[0] if header else ""


THINK = Markers("<think>", "</think>")
# No answer has a use for these, so they are heeded in every reply, whether or not its model's tokenizer is in sight.
OTHER_MARKERS = (
    Markers("<|channel|>", "<|end|>", "<|channel|>final<|message|>"),  # gpt-oss
    Markers("<|channel>thought", "<channel|>"),  # Gemma 4
    Markers("[THINK]", "[/THINK]"),  # Mistral
    Markers("<seed:think>", "</seed:think>"),
    Markers("<mm:think>", "</mm:think>"),
)


def after_thinking(reply: str, *, opened: bool = False, own: Markers | None = None, think_tags: bool = True) -> str:
    """A reply's answer: what follows its thinking, and nothing if that never closed.

    `own` are the model's markers, where they are known. `opened`: the reply begins inside its thinking. Without
    `think_tags`, `<think>` is taken for the asker's own format, and stays.
    """
    reply = _FORMAT_IN_HEADER.sub("", reply)
    if own and own != THINK:
        reply, opened = own.answer(reply, opened=opened), False
    for markers in OTHER_MARKERS:
        opened = opened and (own == THINK or (markers.answer_opens or markers.closes) not in reply)
        reply = markers.answer(reply)
    if not think_tags:
        return reply
    *thinking, answer = _THINK_CLOSES.split(reply)
    return "" if opened and not thinking else _THINK_OPENS.split(answer, maxsplit=1)[0]
