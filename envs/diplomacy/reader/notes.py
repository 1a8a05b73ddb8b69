"""Finding the notes that a power keeps for its next decision."""

import re

# An unclosed block ends where the answer begins, or with the reply.
_NOTES = re.compile(r"<notes>(?:((?:(?!<notes>).)*?)</notes>|(.*?)(?=<orders>|<notes>|\Z))", re.IGNORECASE | re.DOTALL)


def split_notes(answer: str) -> tuple[str, str | None]:
    """The answer without its blocks of notes, and the last such block if there is one."""
    blocks = _NOTES.findall(answer)
    return _NOTES.sub("\n", answer), "".join(blocks[-1]) if blocks else None
