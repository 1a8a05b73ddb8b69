"""The parts of a reply that mean the same in every game: thinking, tagged blocks and refused text."""

import re
from dataclasses import dataclass

from proxy.tokens.thinking import after_thinking as after_thinking


@dataclass(frozen=True, slots=True)
class Rejection:
    """A part of a reply that the game refused."""

    text: str
    reason: str


@dataclass(frozen=True, slots=True)
class Block:
    """The text between a pair of tags in a reply.

    With no opening tag, `text` begins where the reply does; with no closing one, it runs to the end.
    """

    text: str
    opened: bool
    closed: bool
    # A whole block of the same tag came before it.
    follows_another: bool


def last_block(answer: str, tag: str) -> Block:
    """The last block with that tag, since a model may quote the tag or start afresh."""
    opens, closes = (re.compile(f"<{slash}{tag}>", re.IGNORECASE) for slash in ("", "/"))
    *before, rest = opens.split(answer)
    text, *after = closes.split(rest, maxsplit=1)
    return Block(text, bool(before), bool(after), any(map(closes.search, before[1:])))


def one_line(text: str, limit: int) -> str:
    """Model text as one printable line, so that it cannot pass for a line of the game's own."""
    printable = "".join(char if char.isprintable() else " " for char in " ".join(text.split())[:limit])
    return printable.strip()
