"""From a reply to a choice. The first legal one of a ranked list counts."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from envs.core.game import Reading
from envs.core.replies import Rejection, last_block, one_line
from envs.pokemon.dex import to_id
from envs.pokemon.events import STATUSES
from envs.pokemon.view import Choice, View

MAX_ENTRIES = 12
_MAX_ANSWER, _MAX_WORDS, _MAX_QUOTE = 2000, 12, 60

_TERA = r"tera(?:stall?i[sz](?:e|ed|ation))?"
_LEADING_TERA = re.compile(rf"^\s*({_TERA})\s*[,\n]", re.IGNORECASE)
# What the menu says after a Pokémon's name, which a reply may copy.
_STATE = re.compile(rf" (?:\d+% (?:Tera )?[A-Z][a-z]+(?:/[A-Z][a-z]+)?(?: (?:{'|'.join(STATUSES.values())}))?|fainted)")
# A list's item, a heading or a lone number: after prose, these are what reasoning looks like when it is cut off.
_MID_THOUGHT = re.compile(r"\s*(?:[-*+•]|#+)\s|\W*\d+(?:[.)]|\W*$)|.*:\W*$")
_ASIDE = re.compile(r"\([^()]*\)")
_SEPARATOR = re.compile(r"[\n,;>]|\bor\b", re.IGNORECASE)
_RANK = re.compile(r"^\W*\d+[.)]\s+(?=\S)")
_KINDS = {"move": "move", "attack": "move", "switch": "switch", "revive": "switch"}
_FILLERS = {"use", "to", "in", "into", "go", "send", "out", "choose", "choice", "action", "and", "with", "then", "i"}
# "t" is the end of "don't" and its like.
_DOUBTS = {"no", "not", "t", "dont", "cannot", "never", "neither", "avoid", "except", "instead", "rather", "if"}


def read_choice(reply: str, view: View) -> Reading[Choice]:
    rejected: list[Rejection] = []
    without_tera = None
    for entry in _answer(reply, view):
        choice = _match(entry, view)
        if choice and ((view.tera_type and choice.kind == "move") or not choice.tera):
            return Reading(choice, rejected=tuple(rejected))
        if choice:
            without_tera = without_tera or replace(choice, tera=False)
        reason = "cannot Terastallize with this" if choice else "not one of the legal choices"
        rejected.append(Rejection(one_line(entry, _MAX_QUOTE), reason))
        # In "not Surf or Thunder", the doubt reaches what follows.
        if _DOUBTS.intersection(_words(entry)) and not _is_entry(entry, view):
            break
    return Reading(without_tera or view.choices[0], faults=1, rejected=tuple(rejected))


def write_choice(choice: Choice, view: View) -> str:
    is_ambiguous = choice.kind == "move" and sum(known.name == choice.name for known in view.moves) > 1
    tera = " terastallize" if choice.tera else ""
    return f"<choice>{choice.kind} {choice.slot if is_ambiguous else choice.name}{tera}</choice>"


def _answer(reply: str, view: View) -> list[str]:
    """The entries of a reply's ranked list: from its last <choice> block, or from its plain text if it has none."""
    block = last_block(reply, "choice")
    if not block.opened:
        return _untagged(block.text[-_MAX_ANSWER:], view)
    entries = _entries(block.text[:_MAX_ANSWER], view)
    return entries[:-1] if entries and not block.closed and _may_go_on(entries[-1], view) else entries


def _untagged(text: str, view: View) -> list[str]:
    """The entries of a reply with no block: the whole reply or else its last line, if that is nothing but choices.

    Prose is left whole, to be refused.
    """
    lines = [line for line in text.splitlines() if _words(line)]

    def as_list(part: str) -> list[str]:
        entries = _entries(part, view)
        return entries if all(_is_entry(entry, view) for entry in entries) else []

    if (whole := as_list(text)) or not lines:
        return whole
    if len(lines) > 1 and (_MID_THOUGHT.match(lines[-1]) or as_list(lines[-2])):
        return []
    return as_list(lines[-1]) or ([] if _match(lines[-1], view) else lines[-1:])


def _entries(answer: str, view: View) -> list[str]:
    """An answer split into the entries of its ranked list, without ranks or asides."""
    to_type = rf"(?: (?:to |into )?{view.tera_type})?" if view.tera_type else ""
    trailing_tera = rf"[,;(\n] *({_TERA}){to_type}\s*(?:\)|(?=[,;\n]|$))"
    answer = re.sub(trailing_tera, r" \1", answer.strip(), flags=re.IGNORECASE)
    answer = _STATE.sub("", _ASIDE.sub(" ", _LEADING_TERA.sub(r"\1 ", answer)))
    return [entry for part in _SEPARATOR.split(answer) if _words(entry := _RANK.sub("", part))][:MAX_ENTRIES]


def _words(text: str) -> list[str]:
    """A text's words, in any script, with the marks that turn a choice into a figure or a question."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return re.findall(r"[^\W\d_]+|\d+|[%?]", plain.lower())


def _is_entry(entry: str, view: View) -> bool:
    """Whether it is a choice, legal or not, rather than prose."""
    if _match(entry, view):
        return True
    words = _words(entry)
    while words and (words[0] in _KINDS or words[0] in _FILLERS or words[0].isdigit()):
        words = words[1:]
    name = "".join(word for word in words if not re.fullmatch(_TERA, word))
    return not name or name in view.dex.moves or any(name == to_id(known) for known in view.dex.species)


def _may_go_on(entry: str, view: View) -> bool:
    """Whether the end of an unclosed block could be a longer legal name cut short, as Thunder is of Thunder Wave."""
    if (choice := _match(entry, view)) is None:
        return False
    said = "".join(_words(entry))
    stems = [stem for name in _names(choice, view) if said.endswith(stem := to_id(name))]
    return any(
        to_id(other.name).startswith(stem) for stem in stems for other in view.choices if other.name != choice.name
    )


def _match(entry: str, view: View) -> Choice | None:
    """The choice that an entry names, if any.

    Every word must be accounted for, so that Thunder Punch is never taken for Thunder.
    """
    words = _words(entry)
    if len(words) > _MAX_WORDS:
        return None
    for choice, rest in _candidates(words, view):
        tera = [word for word in rest if re.fullmatch(_TERA, word)]
        allowed = {*_FILLERS, *tera, *([view.tera_type.lower()] if tera else [])}
        if all(word in allowed or word.isdigit() or _KINDS.get(word) == choice.kind for word in rest):
            return replace(choice, tera=bool(tera))
    return None


def _candidates(words: list[str], view: View) -> Iterator[tuple[Choice, list[str]]]:
    """Each choice that some of the words could mean, with the other words. A name outranks a number."""
    names = [(to_id(name), choice) for choice in view.choices for name in _names(choice, view)]
    for length in range(len(words), 0, -1):
        for start in range(len(words) - length + 1):
            spelled, rest = "".join(words[start : start + length]), words[:start] + words[start + length :]
            yield from ((choice, rest) for name, choice in names if name == spelled)
    if len(numbers := [word for word in words if word.isdigit()]) == 1:
        kind = next((_KINDS[word] for word in words if word in _KINDS), view.choices[0].kind)
        yield from ((choice, words) for choice in view.choices if (choice.kind, str(choice.slot)) == (kind, numbers[0]))


def _names(choice: Choice, view: View) -> tuple[str, ...]:
    if choice.kind == "switch":
        return choice.name, view.member(choice.slot).species.name
    return (choice.name, "Hidden Power") if choice.name.startswith("Hidden Power") else (choice.name,)
