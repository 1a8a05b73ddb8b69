"""Finds a reply's notes, and the part that is its answer, since the reasoning around that names orders too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from envs.diplomacy.reader import loose_json
from envs.diplomacy.reader.json_orders import names_orders, order_texts
from envs.diplomacy.reader.loose_json import Group, Text
from envs.diplomacy.reader.phrases import reports

_OPENS = re.compile(
    r"<(?P<tag>(?:final_)?(?:orders|answer))(?: [^<>\n]{0,40})?>"
    r"|<(?P<aside>reasoning|analysis|scratchpad|thoughts?|plan|strategy|explanation|message)>"
    r"|(?P<fence>```+)(?:[a-z]+[ \t\r]*\n)?"
    r"|(?P<json>[\[{](?=[\[{\s]{0,80}(?:[\"'“‘]|//|orders\s{0,9}:)))",
    re.IGNORECASE,
)
_DEEPEST = 3  # JSON in a fence in tags
_OR_ON_ITS_OWN_LINE = re.compile(r"\n[ \t(*-]*or\b[ \t:*]*\n?", re.IGNORECASE)
_CLAUSE_BREAK = re.compile(r"[.,;!?]\s")
_ANSWER_HEADING = re.compile(r"\b(?:orders|answer|pars\w+ output|final (?:moves|decision))\b")
_NOT_CHOSEN = re.compile(
    r"\b(?:options|option \w\b|alternat|consider|reject|avoid|not\b|never|if\b|possib|candidate|draft|legal"
    r"|example|next (?:turn|year|season)|previous|last\b|likely|expect|predict|could|might|may\b)|n['’]t"
)
_COMMENTARY = re.compile(r"\b(?:why|reason|rationale|expla[ni]|analysis|notes?\b|justif)")
# An unclosed block of notes ends where the answer begins, or with the reply.
_NOTES = re.compile(r"<notes>(?:((?:(?!<notes>).)*?)</notes>|(.*?)(?=<orders>|<notes>|\Z))", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class Answer:
    """Lines that may be a reply's answer."""

    lines: list[Text]
    in_block: bool = True
    declared: bool = False  # marked as orders, so it is the answer even if it holds none
    unfinished: bool = False  # it is in a block that was opened for orders and never closed


def split_notes(answer: str) -> tuple[str, str | None]:
    """The answer without its blocks of notes, and the last such block if there is one."""
    blocks = _NOTES.findall(answer)
    return _NOTES.sub("\n", answer), "".join(blocks[-1]) if blocks else None


def answers(text: str, power: str, *, depth: int = 0, cut: bool = False) -> Iterator[Answer]:
    """The candidates for a reply's answer, best first: blocks from last to first, then the text outside them.

    `cut`: the text may have been meant to go on.
    """
    blocks: list[Iterator[Answer]] = []
    outside: list[str] = []
    at, declared = 0, False
    while depth < _DEEPEST and (opening := _OPENS.search(text, at)):
        before = text[at : opening.start()]
        outside.append(before)
        if opening["json"]:
            value, at = loose_json.parse(text, opening.start())
            lines = [line for found in order_texts(value, power) for line in _lines(found)]
            declared = names_orders(value)
            unfinished = declared and any(isinstance(item, Group) and item.unclosed for _, item in value.items)
            block = iter([Answer(lines, declared=declared, unfinished=unfinished)])
        else:
            name = opening["tag"] or opening["aside"]
            # A tag that opens again was only being talked about, or is being started afresh.
            closer = re.compile(rf"</{name}>|(?=<{name}>|<orders>)" if name else "```+", re.IGNORECASE)
            closing = closer.search(text, opening.end())
            inside = text[opening.end() : closing.start() if closing else None]
            at = closing.end() if closing else len(text)
            declared = bool(opening["tag"] and closing and closing[0])
            inner = answers(inside, power, depth=depth + 1, cut=not closing and (cut or not depth))
            block = iter(()) if opening["aside"] else _declaring(inner, declared)
            if opening["tag"] and not closing:
                block = (replace(answer, unfinished=True) for answer in block)
        if declared or not _is_not_chosen(_heading(before.rstrip().rpartition("\n")[2]), power):
            blocks.append(block)
    if blocks and not declared:  # a fence may be a draft of the "Final orders:" after it
        after = _sections(_lines(Text(text[at:], cut)), power, in_block=depth > 0)[1:]
        blocks += [iter([Answer(section, in_block=depth > 0)]) for section in after]
    for block in reversed(blocks):
        yield from block
    plain = _lines(Text("\n".join([*outside, text[at:]]), cut))
    for section in reversed(_sections(plain, power, in_block=depth > 0)):
        yield Answer(section, in_block=depth > 0)


def _declaring(inner: Iterator[Answer], declared: bool) -> Iterator[Answer]:
    """A block's candidates, and then an empty answer if the block was marked as orders."""
    yield from inner
    if declared:
        yield Answer([], declared=True)


def _lines(text: Text) -> list[Text]:
    *whole, last = _OR_ON_ITS_OWN_LINE.sub(" or ", text.words.replace("\r", "")).split("\n")
    return [*map(Text, whole), replace(text, words=last)]


def _heading(line: str) -> str:
    """The last clause of a line that introduces what follows it, in lower case; otherwise nothing."""
    line = line.strip()
    if not (line.rstrip("*_ ").endswith(":") or line.startswith("#") or line[:2] == line[-2:] == "**"):
        return ""
    return _CLAUSE_BREAK.split(line)[-1].lower()


def _is_not_chosen(title: str, power: str) -> bool:
    return bool(_NOT_CHOSEN.search(title)) or reports(title, power)


def _sections(lines: list[Text], power: str, *, in_block: bool) -> list[list[Text]]:
    """Plain lines, split at each heading such as "Orders:", less the lists under such as "Options:".

    In a block, such a list stays, marked as passed over.
    """
    sections: list[list[Text]] = [[]]
    skipped: int | None = None  # how many lines of a list have been left out, while in one
    for line in lines:
        heading = _heading(line.words)
        label, colon, _ = line.words.partition(":")
        title = heading or (label.lower() if colon and len(label) < 30 else "")
        if not title:
            if skipped is not None:
                skipped = skipped + 1 if line.words.strip() else None if skipped else 0
        elif _is_not_chosen(title, power) or (len(sections) > 1 and _COMMENTARY.search(title)):
            skipped = 0 if heading else skipped
        elif _ANSWER_HEADING.search(title):
            sections.append([])
            skipped = None
        elif heading and skipped:
            skipped = None
        if skipped is None or (heading and not heading.rstrip("*_ ").endswith(":")):
            sections[-1].append(line)
        elif in_block:
            sections[-1].append(replace(line, passed_over=True))
    return sections
