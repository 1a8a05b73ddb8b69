"""What sets a family of models apart, learnt by rendering small chats with its own template."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from jinja2 import TemplateError
from pydantic import JsonValue

from proxy.endpoint import FamilySettings
from proxy.errors import SetupError
from proxy.tokens.thinking import OTHER_MARKERS, THINK, Markers

Variables = Mapping[str, JsonValue]
# What a chat template raises for messages or variables that it will not render.
REFUSALS = (TemplateError, TypeError, ValueError)

# The names that templates have for each thing. The first is the one that we use.
_THINKING_SWITCHES = ("enable_thinking", "thinking")
_EFFORT_SWITCHES = ("reasoning_effort", "reasoning_strength")
_THINKING_FIELDS = ("reasoning_content", "thinking", "reasoning")
_SPEAKS_OF_THINKING = re.compile(
    r"reasoning_content|enable_thinking|[<\[][\w|/:]*(think|thought|reason)[\w|]*[>\]]", re.I
)
_TAG = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")

_RULES, _THOUGHT, _ANSWER, _NEXT = "ZqRules", "ZqThought", "ZqAnswer", "ZqNext"
_QUESTION = {"role": "user", "content": "ZqQuestion"}
_REPLY = {"role": "assistant", "content": _ANSWER}


@dataclass(frozen=True)
class Family:
    """How a model thinks, ends its turn and is prompted."""

    markers: Markers | None = None
    # Its replies begin inside its thinking, with no marker of their own to show that.
    starts_thinking: bool = False
    # Its template has no variable that turns thinking off.
    lacks_switch: bool = False
    # The ids that end a reply.
    turn_ends: tuple[int, ...] = ()
    has_system_role: bool = True
    # The template's variables, under the names that it knows.
    variables: Variables = field(default_factory=dict)
    # What could not be made out or has no effect, for warnings at start-up.
    doubts: tuple[str, ...] = ()


def stated_family(stated: FamilySettings, variables: Variables) -> Family:
    """The family of a model whose tokenizer is out of sight, so far as its entry states it."""
    # A template passes over a variable that it does not know.
    switches = _named(stated.thinking_switch, _THINKING_SWITCHES)
    thinking = variables.get("enable_thinking")
    renamed = dict.fromkeys(switches, thinking) if thinking or stated.thinking_switch else {}
    return Family(
        markers=_stated_markers(stated, None),
        starts_thinking=bool(stated.starts_thinking),
        has_system_role=stated.system_role is not False,
        variables={**renamed, **variables},
    )


def learn_family(tokenizer: Any, variables: Variables, stated: FamilySettings) -> Family:
    """A tokenizer's family. What the model's entry has `stated` wins, and what cannot be made out is a doubt."""
    template = _Template(tokenizer, variables)
    switch = template.switch_among(_named(stated.thinking_switch, _THINKING_SWITCHES), (True, False))
    if switch and "enable_thinking" in variables:
        template.variables = {switch: variables["enable_thinking"], **template.variables}
    effort_doubts = list(_pass_effort(template, stated.effort_switch))

    rendered, closing = _rendered_markers(template, {switch: True} if switch else {})
    markers = _stated_markers(stated, _declared_markers(tokenizer) or rendered or _known_markers(template.source))
    prompt, starts_thinking = template.render([_QUESTION]).rstrip(), stated.starts_thinking
    if starts_thinking is None and markers:
        has_header = markers.answer_opens and not prompt.endswith(markers.answer_opens)
        starts_thinking = bool(has_header) or prompt.endswith(markers.opens)
    ends = _stated_ends(tokenizer, stated) or _turn_ends(template, closing + (markers.closes if markers else ""))

    doubts = [*effort_doubts, *_unused_variables(template, variables)]
    wants_thinking = variables.get("enable_thinking")
    if not switch and wants_thinking and not starts_thinking and "reasoning_effort" not in template.variables:
        doubts.append("thinking_mode has no effect on its chat template. Name its variable as family.thinking_switch")
    if not switch and not wants_thinking and starts_thinking:
        doubts.append("it always thinks, whatever thinking_mode is. Leave room for that in max_reply_tokens")
    if not markers and _SPEAKS_OF_THINKING.search(template.source):
        doubts.append(
            "its chat template speaks of thinking, in markers that we cannot make out, so a draft may be played. "
            "Give them as family.thinking_opens and family.thinking_closes"
        )
    if not ends and prompt:
        doubts.append(
            f"we cannot make out which token ends its turn, so only {tokenizer.eos_token} does. "
            "Name it in family.turn_ends"
        )
    keeps_rules = _RULES in template.render([{"role": "system", "content": _RULES}, _QUESTION])
    return Family(
        markers=markers,
        starts_thinking=bool(starts_thinking),
        lacks_switch=not switch,
        turn_ends=tuple(dict.fromkeys([tokenizer.eos_token_id, *ends])),
        has_system_role=(keeps_rules or not prompt) if stated.system_role is None else stated.system_role,
        variables=template.variables,
        doubts=tuple(doubts),
    )


class _Template:
    """A chat template that is being tried out."""

    def __init__(self, tokenizer: Any, variables: Variables) -> None:
        self.tokenizer = tokenizer
        self.source = str(tokenizer.chat_template)
        # The effort is tried by itself, since a template may refuse it.
        self.effort = variables.get("reasoning_effort")
        self.variables: Variables = {name: value for name, value in variables.items() if name != "reasoning_effort"}

    def render(self, chat: Sequence[Mapping[str, str]], *, as_prompt: bool = True, **changes: JsonValue) -> str:
        """The chat's text, or nothing if the template refuses it."""
        variables = {**self.variables, **changes}
        try:
            text = self.tokenizer.apply_chat_template(
                list(chat), tokenize=False, add_generation_prompt=as_prompt, **variables
            )
        except REFUSALS:
            return ""
        return str(text)

    def switch_among(self, names: Sequence[str], values: Sequence[JsonValue]) -> str | None:
        """The first of these variables whose value makes a difference to a prompt."""
        for name in names:
            changes: list[dict[str, Any]] = [{name: value} for value in values]
            if len({self.render([_QUESTION], **change) for change in changes}) > 1:
                return name
        return None


def _named(stated: str | None, usual: Sequence[str]) -> Sequence[str]:
    return [stated] if stated else usual


def _pass_effort(template: _Template, stated_switch: str | None) -> Iterator[str]:
    """Give the template the reasoning effort under its own name, or yield why that has no effect."""
    if template.effort is None:
        return
    switch = template.switch_among(_named(stated_switch, _EFFORT_SWITCHES), ("none", "low", "medium", "high"))
    change: dict[str, Any] = {switch or "": template.effort}
    if switch and template.render([_QUESTION], **change):
        template.variables = {"reasoning_effort": template.effort, **change, **template.variables}
    elif switch:
        yield f"its chat template refuses reasoning_effort {template.effort}, so it has the default. Choose another"
    elif template.effort != "none":
        yield "its chat template has no levels of reasoning_effort. Name its variable as family.effort_switch"


def _unused_variables(template: _Template, variables: Variables) -> Iterator[str]:
    for name in variables:
        if name not in ("enable_thinking", "reasoning_effort") and name not in template.source:
            yield f"its chat template has no variable {name}. Take that out of chat_template_kwargs"


def _stated_markers(stated: FamilySettings, learnt: Markers | None) -> Markers | None:
    base = learnt or THINK
    given = Markers(stated.thinking_opens or "", stated.thinking_closes or "", stated.answer_opens or "")
    if not any(given):
        return learnt
    return Markers(*(ours or theirs for ours, theirs in zip(given, base, strict=True)))


def _declared_markers(tokenizer: Any) -> Markers | None:
    """The markers in the `response_template` that transformers loads with some tokenizers."""
    fields = (getattr(tokenizer, "response_template", None) or {}).get("fields", {})
    thinking: dict[str, Any] = next((fields[name] for name in _THINKING_FIELDS if name in fields), {})

    def marker(part: Mapping[str, Any], side: str) -> str:
        """A part's literal marker, or else the first tag in its pattern."""
        if isinstance(literal := part.get(side), str):
            return literal.strip()
        tags = re.findall(r"<[\w|/:]+>|\[/?[A-Z]+\]", part.get(f"{side}_pattern", "").replace("\\", ""))
        return "".join(tags[:1])

    declared = Markers(marker(thinking, "open"), marker(thinking, "close"), marker(fields.get("content", {}), "open"))
    return declared if declared.opens and declared.closes else None


def _rendered_markers(template: _Template, thinking_on: dict[str, Any]) -> tuple[Markers | None, str]:
    """The markers that the template puts around a reply's thinking, and all its text from there to the answer."""
    prompt = template.render([_QUESTION], **thinking_on)
    plain, thoughtful = (
        template.render([_QUESTION, reply], as_prompt=False, **thinking_on)
        for reply in (_REPLY, _REPLY | dict.fromkeys(_THINKING_FIELDS, _THOUGHT))
    )
    before, _, after = thoughtful.partition(_THOUGHT)
    closing = after.partition(_ANSWER)[0].strip()
    opens = before[len(prompt) :].strip() if before.startswith(prompt) else ""
    opens = opens or "".join(_TAG.findall(before)[-1:])
    if not (opens and _ANSWER in after and (closes := _TAG.search(closing))):
        return None, ""
    header = plain.partition(_ANSWER)[0][len(prompt) :].strip() if plain.startswith(prompt) else ""
    has_header = header and header != closing and closing.endswith(header)
    return Markers(opens, closes[0], header) if has_header else Markers(opens, closing), closing


def _known_markers(source: str) -> Markers | None:
    """For a template that drops all thinking, and so shows its markers only in its own text."""
    for known in (*OTHER_MARKERS, THINK):
        if known.opens in source or (known.answer_opens or known.closes) in source:
            return known
    return None


def _stated_ends(tokenizer: Any, stated: FamilySettings) -> list[int]:
    vocabulary = tokenizer.get_vocab() if stated.turn_ends else {}
    if unknown := [token for token in stated.turn_ends if token not in vocabulary]:
        raise SetupError(f"family.turn_ends: {tokenizer.name_or_path} has no token {unknown[0]!r}. Correct it.")
    return [vocabulary[token] for token in stated.turn_ends]


def _turn_ends(template: _Template, inside_a_reply: str) -> list[int]:
    """The control token that follows a chat's last reply, and the one that follows an earlier reply.

    One that also stands `inside_a_reply`, after its thinking, ends nothing.
    """
    tokenizer, ends = template.tokenizer, []
    controls = {id_: token.content for id_, token in tokenizer.added_tokens_decoder.items() if token.content.strip()}
    last = template.render([_QUESTION, _REPLY], as_prompt=False)
    earlier = template.render([_QUESTION, _REPLY, {"role": "user", "content": _NEXT}])
    for text in (last, earlier):
        following = tokenizer.encode(text.partition(_ANSWER)[2].lstrip(), add_special_tokens=False)
        ends += [id_ for id_ in takewhile(controls.__contains__, following) if controls[id_] not in inside_a_reply][:1]
    return ends
