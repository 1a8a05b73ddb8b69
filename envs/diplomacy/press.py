"""Asking a power for a round of messages. Only what is plainly addressed is sent: a guess could leak a secret."""

import re
from dataclasses import dataclass

from envs.core.game import Reading
from envs.core.replies import Rejection, last_block, one_line
from envs.diplomacy.decision import Question, spell_reply
from envs.diplomacy.memory import EVERYONE
from envs.diplomacy.rules.board import POWERS

_ADDRESSED = re.compile(r"[-*\s]{0,8}(?:to\s+)?([A-Za-z,&/ ]{1,80}?)\**\s{0,4}:\**(.*)", re.IGNORECASE)
_BETWEEN_NAMES = re.compile(r"\s*(?:[,&/]|\bAND\b)\s*")
_EVERYONE_WORDS = ("ALL", "EVERYONE", "GLOBAL", "PUBLIC")
# A recipient in capitals anywhere, or a recipient or notes in any case where a sentence begins.
_ANOTHER_HEADING = re.compile(
    rf"(?:\b|\\n)(?:{'|'.join((*POWERS, *_EVERYONE_WORDS))}):"
    rf"|(?i:(?:[.!?;|]|\\n) {{0,4}}(?:to )?(?:{'|'.join(POWERS)}|notes?):)"
)
_QUOTED_LENGTH = 40
_MOST_LINES = 50


@dataclass(frozen=True, slots=True)
class Press:
    """A power's action in a round of press: the messages that it sends. `notes` of None keeps the last."""

    # Each a recipient and a text.
    messages: tuple[tuple[str, str], ...]
    notes: str | None = None
    rejected: tuple[Rejection, ...] = ()


class PressDecision(Question):
    """The decision in which a power writes its messages for one round of press (negotiation)."""

    def read(self, reply: str) -> Reading[Press]:
        answer, notes = self.read_notes(reply)
        block = last_block(answer, "press")
        lines = block.text.split("\n") if block.opened else []
        rejected = [] if block.opened else [Rejection(one_line(answer, _QUOTED_LENGTH), "there was no <press> block")]
        if block.opened and not block.closed:
            rejected.append(Rejection(one_line(lines.pop(), _QUOTED_LENGTH), "the block was not closed"))
        lines = list(filter(str.strip, lines))
        if len(lines) > _MOST_LINES or block.follows_another:
            rejected.append(Rejection("<press>", f"only the last block is read, and only {_MOST_LINES} lines of it"))
        messages: dict[str, str] = {}
        for line in lines[:_MOST_LINES]:
            if fault := self._take(line, messages):
                rejected.append(Rejection(one_line(line, _QUOTED_LENGTH), fault))
        action = Press(tuple(messages.items()), notes, tuple(rejected))
        return Reading(action, 1, int(bool(rejected)), action.rejected, talk=True)

    def write(self, action: Press) -> str:
        return spell_reply("press", [f"{recipient}: {text}" for recipient, text in action.messages], action.notes)

    def _take(self, line: str, messages: dict[str, str]) -> str | None:
        """Add a line's message, and say what was wrong with it, if anything."""
        if not (parts := _ADDRESSED.fullmatch(line.strip())):
            return "begin a message with its recipient and a colon"
        names = [EVERYONE if n in _EVERYONE_WORDS else n for n in _BETWEEN_NAMES.split(parts[1].upper().strip()) if n]
        centers, limit = self.view.position.centers, self.config.max_message_length
        if not names or any(name != EVERYONE and (not centers.get(name) or name == self.view.power) for name in names):
            return "write to ALL, or to another power that is still in the game"
        if _ANOTHER_HEADING.search(parts[2]):
            return "not sent: it seems to hold a second message or notes; give each a line of its own"
        if messages.keys() & names:
            return "one message a recipient in each round"
        text = one_line(parts[2], limit + 2)
        if text:
            messages.update(dict.fromkeys(names, one_line(text, limit)))
        return f"sent, but cut to {limit} characters" if len(text) > limit else None
