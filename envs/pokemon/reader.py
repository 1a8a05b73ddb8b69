"""From a reply to a choice. The first legal one of a ranked list counts."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile

from envs.core.game import Reading
from envs.core.replies import Rejection, last_block, one_line
from envs.pokemon.dex import to_id
from envs.pokemon.events import STATUSES
from envs.pokemon.view import Choice, View

# An answer past either limit is refused whole, since its end could take back its start.
MAX_ANSWER, MAX_ENTRIES = 2000, 12
_MAX_WORDS, _MAX_QUOTE = 12, 60

_TERA = r"tera(?:stall?i[sz](?:e|ed|ation))?"
_LEADING_TERA = re.compile(rf"^\s*({_TERA})\s*[,\n]", re.IGNORECASE)
# What the menu says after a Pokémon's name, which a reply may copy.
_STATE = re.compile(rf" (?:\d+% (?:Tera )?[A-Z][a-z]+(?:/[A-Z][a-z]+)?(?: (?:{'|'.join(STATUSES.values())}))?|fainted)")
# A list's item or a lone number: after prose, these are reasoning.
_MID_THOUGHT = re.compile(r"\s*(?:[-*+•]|#+)\s|\W*\d+(?:[.)]|\W*$)")
_ASIDE = re.compile(r"\(([^()]*)\)")
# Marks that say "not".
_CROSSED_OUT = re.compile(r"~~|!=|(?<![\w!])!(?=\w)|[¬≠✗✘❌🚫⛔👎]")
_SEPARATOR = re.compile(r"[\n,;>]|\bor\b", re.IGNORECASE)
_RANK = re.compile(r"^\W*\d+[.)]\s+(?=\S)")
_KINDS = {"move": "move", "attack": "move", "switch": "switch", "revive": "switch"}
_FILLERS = {"use", "to", "in", "into", "go", "send", "out", "choose", "choice", "action", "and", "with", "then", "i"}
# "t" is the end of "don't" and its like.
_NEGATIONS = {"no", "not", "t", "dont", "wont", "cant", "cannot", "never", "neither", "nor", "nope", "avoid", "skip"}
_DOUBTS = _NEGATIONS | {"except", "but", "besides", "without", "instead", "rather", "than", "if", "unless"}
_CORRECTIONS = {"wait", "actually", "sorry", "oops", "scratch", "cancel", "nevermind"}
# With a negation, these can only be about the choice at hand, as in "not that one".
_POINTERS = {"that", "this", "it", "one", "do", "don", "won", "can", "will", "please", "now", "yet", "mind", "way"}


class _Unread(Exception):
    """The text of an answer that cannot be read as a list, and the reason."""


def read_choice(reply: str, view: View, cut_off: bool = False) -> Reading[Choice]:
    """The choice in a reply, in time linear in its length. What is refused or not understood is in `rejected`."""
    try:
        entries = _answer(reply, view, cut_off)
    except _Unread as unread:
        return Reading(view.choices[0], faults=1, rejected=(_rejection(*unread.args),))
    rejected: list[Rejection] = []
    without_tera = None
    for index, entry in enumerate(entries):
        choice, later = _match(entry, view), entries[index + 1 :]
        if choice is None:
            rejected.append(_rejection(entry, "not one of the legal choices"))
            # In "not Surf or Thunder", the doubt reaches what follows.
            if _is_entry(entry, view) or not (_DOUBTS.intersection(_words(entry)) or _mentions(entry, view)):
                continue
            rejected += [_rejection(text, "follows a negation, a condition or a comment") for text in later]
            break
        # Later choices are fallbacks. Anything else that follows is not acted on, unless it takes this one back.
        remarks = [text for text in later if not _is_entry(text, view)]
        if any(_takes_back(text, choice, view) for text in remarks):
            rejected += [_rejection(text, "a choice was taken back") for text in (entry, *later)]
            break
        if (view.tera_type and choice.kind == "move") or not choice.tera:
            return Reading(choice, rejected=(*rejected, *(_rejection(text, "not a choice") for text in remarks)))
        without_tera = without_tera or replace(choice, tera=False)
        rejected.append(_rejection(entry, "cannot Terastallize with this"))
    return Reading(without_tera or view.choices[0], faults=1, rejected=tuple(rejected))


def write_choice(choice: Choice, view: View) -> str:
    is_ambiguous = choice.kind == "move" and sum(known.name == choice.name for known in view.moves) > 1
    tera = " terastallize" if choice.tera else ""
    return f"<choice>{choice.kind} {choice.slot if is_ambiguous else choice.name}{tera}</choice>"


def _rejection(text: str, reason: str) -> Rejection:
    return Rejection(one_line(text, _MAX_QUOTE), reason)


def _answer(reply: str, view: View, cut_off: bool) -> list[str]:
    """The entries of a reply's ranked list: from its last <choice> block, or from its plain text if it has none."""
    block = last_block(reply, "choice")
    # What was lost could be the rest of a name, "terastallize", or "is a bad idea".
    if cut_off and not block.closed:
        raise _Unread(block.text[-_MAX_QUOTE:], "cut off before </choice>")
    text = block.text.strip() if block.opened else _untagged(block.text.strip(), view)
    if len(text) > MAX_ANSWER:
        raise _Unread(text, f"longer than {MAX_ANSWER} characters")
    if len(entries := _entries(text, view)) > MAX_ENTRIES:
        raise _Unread(text, f"more than {MAX_ENTRIES} entries")
    return entries


def _untagged(text: str, view: View) -> str:
    """The answer in a reply with no block: the whole reply or else its last line, if that is nothing but choices."""

    def is_list(part: str) -> bool:
        entries = _entries(part, view) if len(part) <= MAX_ANSWER else []
        return bool(entries) and all(_is_entry(entry, view) for entry in entries)

    lines = [line for line in text.splitlines() if any(map(str.isalnum, line))]
    if not lines or is_list(text):
        return text
    before, last = ["", *lines][-2:]
    # As in "Moves to avoid:", where a negation's sentence runs on into the last line.
    negated = _DOUBTS.intersection(_words(re.split(r"[.!?]", before)[-1]))
    is_heading = last.rstrip("*_` \t").endswith(":")
    if not is_list(last) or (before and (negated or is_heading or _MID_THOUGHT.match(last) or is_list(before))):
        raise _Unread(last, "prose, with no <choice> block")
    return last


def _entries(answer: str, view: View) -> list[str]:
    """An answer split into the entries of its ranked list, without ranks or comments in brackets."""
    to_type = rf"(?: (?:to |into )?{view.tera_type})?" if view.tera_type else ""
    trailing_tera = rf"[,;(\n] *(?:(?:and|with|then) )?({_TERA}){to_type}\s*(?:\)|(?=[,;\n]|[.!]?$))"
    answer = re.sub(trailing_tera, r" \1", answer.strip(), flags=re.IGNORECASE)
    answer = _STATE.sub("", _ASIDE.sub(_bearing_part, _LEADING_TERA.sub(r"\1 ", answer)))
    return [entry for part in _SEPARATOR.split(answer) if _words(entry := _RANK.sub("", part))]


def _bearing_part(aside: re.Match[str]) -> str:
    """What stays of a comment in brackets: nothing, unless it denies or changes its entry."""
    words = _words(aside[1])
    asks_for_tera = _mentions_tera(words) and not _DOUBTS.intersection(words) and "blast" not in words
    return f" {aside[1]} " if _is_retraction(words) or (asks_for_tera and {*words} & _FILLERS) else " "


def _mentions_tera(words: list[str]) -> bool:
    return any(re.fullmatch(_TERA, word) for word in words)


def _is_retraction(words: list[str]) -> bool:
    """Whether the words withdraw what they stand beside, as "no", "not that one" and "wait, Surf" do."""
    if _CORRECTIONS.intersection(words[:2]) or words[-1:] == ["instead"]:
        return True
    return bool(_NEGATIONS.intersection(words)) and {*words} <= _NEGATIONS | _POINTERS | _FILLERS | {*_KINDS}


def _takes_back(remark: str, choice: Choice, view: View) -> bool:
    words = _words(remark)
    if not _NEGATIONS.intersection(words):
        return _is_retraction(words)
    named = replace(choice, tera=False) in _mentions(remark, view)
    return named or _is_retraction(words) or (choice.tera and _mentions_tera(words))


def _mentions(text: str, view: View) -> set[Choice]:
    """The legal choices that prose names, or numbers as in "move 2"."""
    said = "".join(_words(text))
    return {
        choice
        for choice in view.choices
        if any(to_id(name) in said for name in (*_names(choice, view), f"{choice.kind}{choice.slot}"))
    }


def _words(text: str) -> list[str]:
    """A text's words, in any script, with the marks that turn a choice into a figure, a question or its denial."""
    decomposed = unicodedata.normalize("NFKD", _CROSSED_OUT.sub(" not ", text))
    plain = "".join(char for char in decomposed if not unicodedata.combining(char))
    return re.findall(r"[^\W\d_]+|\d+|[%?]", plain.lower())


def _is_entry(entry: str, view: View) -> bool:
    """Whether it is a choice, legal or not, rather than prose."""
    if _match(entry, view):
        return True
    words = dropwhile(lambda word: word in _KINDS or word in _FILLERS or word.isdigit(), _words(entry))
    name = "".join(word for word in words if not re.fullmatch(_TERA, word))
    return not name or name in view.dex.moves or name in view.dex.species_ids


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
