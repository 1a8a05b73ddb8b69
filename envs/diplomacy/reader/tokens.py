"""A line of text as tokens. Each kind of token is one character, so that a grammar can be a regex.

p  province         u  army, fleet      n  a power          k  coast            i  in, at, from
t  to, moves, ->    h  hold             s  support          c  convoy           v  via, by, with
r  retreat          d  disband          b  build            w  waive            e  "I will"
o  or               &  and              f  opens a reason   y  but, however     z  withdraws an order
!  negates or supposes                  a  is, will         x  any other word   X  the same, capitalised
: , . ( ) / ? #  punctuation of that kind
"""

import re
from dataclasses import dataclass

from envs.diplomacy.reader.places import PLACES, STARTS, misspelt_place
from envs.diplomacy.rules.board import COASTS

_WORDS = {
    "i": "in, at, from, on, of, currently in",
    "t": "to, into, toward, towards, m, move, moves, moving, moveto, go, goes, attack, attacks, attacking, "
    "attack on, advance, advances, march, marches, sail, sails, take, takes, mto, rightarrow, "
    "longrightarrow",
    "h": "h, hold, holds, holding, hld, stand, stands, stay, stays, remain, remains, xxx",
    "s": "s, sup, supp, supt, support, supports, supporting",
    "c": "c, convoy, convoys, convoying, convoyed, conv, cvy, transports",
    "v": "via, by, through, with, using",
    "r": "r, retreat, retreats, retreating, ret, rto, withdraw, withdraws",
    "d": "d, disband, disbands, disbanded, remove, removes, removed, removal, removals, destroy, dsb, "
    "otb, off the board",
    "b": "b, build, builds, building, built, bld",
    "w": "waive, waives, waived",
    "e": "i will, we will, i'll, we'll, i am going to, i order, let's",
    "a": "is, are, will, shall, should",
    "o": "or",
    "&": "and, while",
    "?": "if, unless, maybe, perhaps",
    "f": "because, since, as, so, for, which, against, supported, in order to",
    "y": "but, however, though, although, too",
    "z": "rejected, cancel, cancelled, canceled, illegal, invalid, alternative, alternatively, scratch that, no wait",
    "!": "not, no, never, cannot, avoid, without, instead, rather, otherwise, "
    "may, might, could, would, consider, considered, considering, option, possible, possibly, "
    "likely, expect, suppose, example, next, later, last, previous, previously, was, were, failed, bad, "
    "wrong, threat, risk",
    "": "the, an, my, our, its, his, their, own, unit, units, a unit, new, order, orders, answer, "
    "final, i, we, then, also, now, finally, actually, either, one, position, in place, put, "
    "dislodged, spring, fall, autumn, winter, text, boxed, this turn, this phase, this season",
}
_NATIONS = {
    "AUSTRIA": "austria, austrian, austria hungary, aus",
    "ENGLAND": "england, english, britain, british",
    "FRANCE": "france, french, fra",
    "GERMANY": "germany, german, ger",
    "ITALY": "italy, italian, ita",
    "RUSSIA": "russia, russian, rus",
    "TURKEY": "turkey, turkish, tur",
}
_KINDS = {"A": "a, army, armies", "F": "f, fleet, fleets"}
_COASTS = {
    f"{letter.upper()}C": f"{letter}c, {letter} c, /{letter}, {letter} coast, {way}, {way} coast, {way}ern coast"
    for letter, way in zip("nsew", ("north", "south", "east", "west"), strict=True)
}


@dataclass(slots=True)
class Token:
    """A word, phrase or symbol of a line: its kind (see the table above), its span, and what it names."""

    kind: str
    start: int
    end: int
    values: tuple[str, ...] = ()  # several where a province's name is ambiguous


_MEANINGS: dict[str, tuple[str, tuple[str, ...]]] = {
    **{word: (kind, ()) for kind, words in _WORDS.items() for word in words.split(", ")},
    **{
        word: (kind, (value,))
        for kind, table in (("n", _NATIONS), ("u", _KINDS), ("k", _COASTS))
        for value, words in table.items()
        for word in words.split(", ")
    },
    **{name: ("p", provinces) for name, provinces in PLACES.items()},
    **{coast.replace("/", "").lower(): ("p", (coast,)) for coasts in COASTS.values() for coast in coasts},
}
_JOINT = re.compile(r"[\s._'’\-‐-―]+")
_BY_LETTERS = {_JOINT.sub("", phrase): meaning for phrase, meaning in _MEANINGS.items() if " " in phrase}
_BY_LETTERS |= {phrase.replace("'", "’"): meaning for phrase, meaning in _MEANINGS.items()} | _MEANINGS
_PHRASES = "|".join(
    r"[\s._\-‐-―]{1,3}".join(_JOINT.split(phrase))
    for phrase in sorted(_MEANINGS, key=len, reverse=True)
    if " " in phrase
)
# Whatever matches nothing here (digits, quotes, markdown, emoji) is ignored.
_SYMBOLS = {
    "!": r"[a-z]{1,9}(?:n['’]t|['’]d)\b|e\.g\.",
    "": r"['’](?<=\w.)s\b|[a-z](?<=\d.)[a-z]*|[sfw]\d|##+|#\d",
    ".": r"</?[a-z_]{1,20}/?>|[.;!]|\\n",
    "t": r"(?:[-‐-―−>←-⇿➔-➿⟵-⟿⮕]|=+>|&gt;)+",
    "z": r"~~[^~]*~~|[❌✗✘]",
    ":": r"[:|]|=+",
    ",": r",",
    "&": r"[&+]",
    "(": r"[(\[]",
    ")": r"[)\]]",
    "#": r"#|//",
    "/": r"/(?![nse]\b)",
    "?": r"\?",
}
_SYMBOL_KINDS = list(_SYMBOLS)
_TOKEN = re.compile(
    r"(?=\S)(?:"
    + "|".join(f"({pattern})" for pattern in _SYMBOLS.values())
    + rf"|(?:{_PHRASES})(?![a-z])|[afs]\.|/[nse]\b|[^\W\d_]+(?:['’]ll)?)",
    re.IGNORECASE,
)
_COAST_AFTER = re.compile(r"p[(/t,:]?[iv]?\Z")
_COAST_BEFORE = re.compile(r"ki?\Z")
_GLOSS = re.compile(r"p[(,]?i?\Z")
_OF = re.compile(r"\s+of\b", re.IGNORECASE)


def tokenise(line: str) -> list[Token]:
    """The tokens of a line, with each coast and each repeated name folded into its province."""
    tokens: list[Token] = []
    folded_brackets = 0
    for match in _TOKEN.finditer(line):
        kind, values = (_SYMBOL_KINDS[match.lastindex - 1], ()) if match.lastindex else _meaning(match[0])
        if kind == ")" and folded_brackets:
            folded_brackets -= 1
            tokens[-1].end = match.end()
        elif kind:
            token = Token(kind, match.start(), match.end(), values)
            if kind == "p" or (kind == "k" and not _OF.match(line, token.end)):
                folded_brackets += _push_place(tokens, token).count("(")
            else:
                tokens.append(token)
    return tokens


def kinds_of(text: str) -> str:
    """The kinds of a text's tokens, a character each."""
    return "".join([token.kind for token in tokenise(text)])


def _meaning(text: str) -> tuple[str, tuple[str, ...]]:
    word = text.lower()
    if meaning := _BY_LETTERS.get(word) or _BY_LETTERS.get(_JOINT.sub("", word)):
        return meaning
    if provinces := STARTS.get(word) or misspelt_place(word):
        return "p", provinces
    if word.endswith("ing"):
        return "f", ()
    return "X" if text[0].isupper() else "x", ()


def _push_place(tokens: list[Token], token: Token) -> str:
    """Adds a province or coast, absorbing tokens before it that name the same place. Returns their kinds."""
    recent = "".join([earlier.kind for earlier in tokens[-3:]])
    for pattern in (_COAST_AFTER,) if token.kind == "k" else (_COAST_BEFORE, _GLOSS):
        if before := pattern.search(recent):
            first = tokens[-len(before[0])]
            if values := _joined(first, token):
                tokens[-len(before[0]) :] = [Token("p", first.start, token.end, values)]
                return before[0]
    tokens.append(token)
    return ""


def _joined(first: Token, second: Token) -> tuple[str, ...]:
    """The one place that two tokens name together, if they do."""
    if first.kind == second.kind:
        one, other = sorted((first.values, second.values), key=len)
        if len(one) == 1 and any(place[:3] == one[0][:3] for place in other):
            return (max(one[0], *(place for place in other if place[:3] == one[0][:3])),)
        return ()
    place, coast = (first, second) if first.kind == "p" else (second, first)
    location = place.values[0]
    if location in COASTS:
        return (f"{location}/{coast.values[0]}",)
    # "SC" after any other province is a supply centre; a second, different coast is left to be refused.
    return place.values if location[4:] in ("", coast.values[0]) else ()
