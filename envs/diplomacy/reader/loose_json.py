"""JSON as models write it: any quotes, doubled braces, comments, stray commas, and often no end."""

import json
import re
from dataclasses import dataclass, field

_DEEPEST = 16
# A quote closes its string only before punctuation, so apostrophes and unescaped quotes stay inside it.
_CLOSES = r"(?=[ \t]*(?:[,:\]}\r\n#/]|\Z))"
_STRINGS = "|".join(
    rf"[{quotes}](?:\\.?|[^\\{quotes}]|[{quotes}](?!{_CLOSES}))*([{quotes}])?" for quotes in ('"“”', "'‘’")
)
_PIECE = re.compile(
    rf"(?P<other_block>```|</?orders>)|(?P<comment>(?://|#)[^\n]*|/\*.*?(?:\*/|\Z))|(?P<string>{_STRINGS})"
    r"|(?P<opens>[\[{])|(?P<closes>[\]}])|(?P<colon>:)|(?P<bare>\w(?:[^\n,:\[\]{}\"“”#/`<]|/(?![/*]))*)",
    re.DOTALL | re.IGNORECASE,
)
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/nrt]')


@dataclass(frozen=True, slots=True)
class Text:
    """Words from a reply. `cut`: the reply ended here, before whatever held them was closed."""

    words: str
    cut: bool = False
    broken: bool = False  # it was a string, and lacks its closing quote
    passed_over: bool = False  # it is listed as an option or a quotation


@dataclass(slots=True)
class Group:
    """A JSON object or list. The items of a list have an empty key."""

    items: list[tuple[str, "Group | Text"]] = field(default_factory=list)
    unclosed: bool = False


def parse(text: str, start: int) -> tuple[Group, int]:
    """The object or list that opens at `start`, and where it ends."""
    root = Group()
    open_groups = [root]
    depth, key = 0, ""
    for piece in _PIECE.finditer(text, start):
        items = open_groups[-1].items
        match piece.lastgroup:
            case "other_block":
                return root, piece.start()
            case "opens":
                depth += 1
                if depth <= _DEEPEST:
                    open_groups.append(Group())
                    items.append((key, open_groups[-1]))
                key = ""
            case "closes":
                depth, key = depth - 1, ""
                del open_groups[depth + 1 :]
                if not depth:
                    return root, piece.end()
            case "colon" if items and not items[-1][0] and isinstance(name := items[-1][1], Text):
                key = name.words.rpartition('"')[2].strip().lower()  # a stray quote runs strings together
                items.pop()
            case "string" | "bare" if depth <= _DEEPEST:
                items.append((key, _text(piece)))
                key = ""
    for group in open_groups:
        group.unclosed = True
    return root, len(text)


def _text(piece: re.Match[str]) -> Text:
    if piece["bare"]:
        return Text(piece[0], cut=piece.end() == len(piece.string))
    closed = any(piece.group(4, 5))
    words = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), piece[0][1 : -1 if closed else None])
    # A last single quote may be the apostrophe of "Paris's attack".
    return Text(words, cut=bool(piece[5]) and piece.end() == len(piece.string), broken=not closed)
