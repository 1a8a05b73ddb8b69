"""Asking a power for a round of messages. Only what is plainly addressed is sent: a guess could leak a secret."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from envs.core.game import Reading
from envs.core.replies import Rejection, last_block, one_line
from envs.diplomacy.deals.reading import BadTerms, TermsReader, begins_with_terms, split_terms
from envs.diplomacy.deals.terms import Proposal
from envs.diplomacy.decision import Question, spell_reply
from envs.diplomacy.memory import EVERYONE
from envs.diplomacy.reader.reading import LONGEST_ANSWER, TOO_LONG
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.view import View

_ADDRESSED = re.compile(r"[-*\s]{0,8}(?:to\s+)?([A-Za-z,&/ ]{1,80}?)\**\s{0,4}:\**(.*)", re.IGNORECASE)
_BETWEEN_NAMES = re.compile(r"\s*(?:[,&/]|\bAND\b)\s*")
_EVERYONE_WORDS = ("ALL", "EVERYONE", "GLOBAL", "PUBLIC")
# A recipient in capitals anywhere, or a recipient or notes in any case where a sentence begins.
_ANOTHER_HEADING = re.compile(
    rf"(?:\b|\\n)(?:{'|'.join((*POWERS, *_EVERYONE_WORDS))}):"
    rf"|(?i:(?:[.!?;|]|\\n) {{0,4}}(?:to )?(?:{'|'.join(POWERS)}|notes?):)"
)
_CLOSES = re.compile("</press>", re.IGNORECASE)
_QUOTED_LENGTH = 40
_MOST_LINES = 50


@dataclass(frozen=True, slots=True)
class Press:
    """A power's action in a round of press: the messages that it sends. `notes` of None keeps the last."""

    # Each a recipient and a text.
    messages: tuple[tuple[str, str], ...]
    notes: str | None = None
    rejected: tuple[Rejection, ...] = ()
    # The terms that go with a message, each with its recipient; and the messages whose terms were refused.
    proposals: tuple[tuple[str, Proposal], ...] = ()
    terms_refused: int = 0

    def proposals_to(self, recipient: str) -> list[Proposal]:
        return [proposal for to, proposal in self.proposals if to == recipient]


class _Why(NamedTuple):
    """Why some press was refused. Saying too much is no fault, or talk would score below silence."""

    reason: str
    is_fault: bool = True


class PressDecision(Question):
    """The decision in which a power writes its messages for one round of press (negotiation)."""

    def read(self, reply: str, cut_off: bool = False) -> Reading[Press]:
        answer, notes = self.read_notes(reply)
        lines, refusals = _whole_lines(answer, cut_off)
        if len(lines) > _MOST_LINES:
            refusals.append((lines[_MOST_LINES], _Why(f"only {_MOST_LINES} lines are read", is_fault=False)))
        draft = _Draft(self.view, self.config.max_message_length, refusals)
        for line in _with_their_terms(lines[:_MOST_LINES]):
            if why := draft.take(line):
                refusals.append((line, why))
        rejected = tuple(Rejection(one_line(text, _QUOTED_LENGTH), why.reason) for text, why in refusals)
        faults = int(any(why.is_fault for _, why in refusals))
        press = Press(tuple(draft.messages.items()), notes, rejected, tuple(draft.proposals), draft.terms_refused)
        return Reading(press, 1, faults, rejected, talk=True)

    def write(self, action: Press) -> str:
        def line(recipient: str, text: str) -> str:
            terms = [proposal.written_by(self.view.power) for proposal in action.proposals_to(recipient)]
            return " ".join(filter(None, [f"{recipient}:", text, *terms]))

        return spell_reply("press", [line(*message) for message in action.messages], action.notes)


@dataclass
class _Draft:
    """A round's messages and terms, as its lines are read."""

    view: View
    limit: int
    refusals: list[tuple[str, _Why]]
    messages: dict[str, str] = field(default_factory=dict)
    proposals: list[tuple[str, Proposal]] = field(default_factory=list)
    terms_refused: int = 0

    def take(self, line: str) -> _Why | None:
        """Add a line's message, and say what was wrong with it, if anything."""
        if not (parts := _ADDRESSED.fullmatch(line.strip())):
            return _Why("begin a message with its recipient and a colon")
        names = [EVERYONE if n in _EVERYONE_WORDS else n for n in _BETWEEN_NAMES.split(parts[1].upper().strip()) if n]
        centers, limit = self.view.position.centers, self.limit
        if not names or any(name != EVERYONE and (not centers.get(name) or name == self.view.power) for name in names):
            return _Why("write to ALL, or to another power that is still in the game")
        if _ANOTHER_HEADING.search(parts[2]):
            return _Why("not sent: it seems to hold a second message or notes; give each a line of its own")
        if self.messages.keys() & names:
            return _Why("one message a recipient in each round", is_fault=False)
        try:
            said, acts = split_terms(parts[2])
            self.proposals += [(name, self._read(name, *act)) for name in dict.fromkeys(names) for act in acts.items()]
        except BadTerms as error:
            said, acts = parts[2], {}
            self.terms_refused += 1
            self.refusals.append((line, _Why(f"sent as plain text, with no terms: {error}", is_fault=False)))
        text = one_line(said, limit + 2)
        if text or acts:
            self.messages.update(dict.fromkeys(names, one_line(text, limit)))
        return _Why(f"sent, but cut to {limit} characters", is_fault=False) if len(text) > limit else None

    def _read(self, recipient: str, act: str, body: str) -> Proposal:
        if recipient == EVERYONE:
            raise BadTerms("terms go to one power")
        return TermsReader(self.view.position, self.view.ledger, self.view.power, recipient).read(act, body)


def _with_their_terms(lines: list[str]) -> list[str]:
    """The lines, with any that holds only terms joined to the message above it."""
    joined: list[str] = []
    for line in lines:
        joined.append(f"{joined.pop().rstrip()} {line.strip()}" if joined and begins_with_terms(line) else line)
    return joined


def _whole_lines(answer: str, cut_off: bool) -> tuple[list[str], list[tuple[str, _Why]]]:
    """The finished lines of the block that counts, and each other text that is refused."""
    if len(answer) > LONGEST_ANSWER:
        return [], [(answer, _Why(TOO_LONG, is_fault=False))]
    block = last_block(answer, "press")
    lines = block.text.split("\n") if block.opened else []
    unfinished = lines.pop() if block.opened and not block.closed else None
    lines = list(filter(str.strip, lines))
    refusals = []
    if cut_off:
        last_line = answer.rstrip().rpartition("\n")[2]
        refusals.append((unfinished or last_line, _Why("the reply was cut off here; write less", is_fault=False)))
    elif unfinished is not None:
        refusals.append((unfinished, _Why("the block was not closed")))
    elif not block.opened:
        refusals.append((answer, _Why("there was no <press> block", is_fault=bool(answer.strip()))))
    if block.follows_another and cut_off and not block.closed:
        # The closed block stands, unless the one that was cut off had already said something new.
        ends = [closing.end() for closing in _CLOSES.finditer(answer)]
        closed = list(filter(str.strip, last_block(answer[: ends[-1]], "press").text.split("\n")))
        if {*map(str.strip, lines)} <= {*map(str.strip, closed)}:
            return closed, refusals
    if block.follows_another:
        refusals.append(("<press>", _Why("only the last block is read", is_fault=not cut_off)))
    return lines, refusals
