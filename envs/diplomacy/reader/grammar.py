"""The orders that one line states, before any question of legality.

An order must open its clause, and be followed by nothing but another order or a comment. That one rule keeps
out prose, which mentions orders without giving them. The patterns run over the kinds in tokens.py.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple
from unicodedata import normalize

from envs.diplomacy.reader import phrases
from envs.diplomacy.reader.tokens import Token, kinds_of, tokenise
from envs.diplomacy.rules.board import SEAS
from envs.diplomacy.rules.orders import WAIVE, Order, Unit, Verb

CUT_SHORT = "cut short"
AMBIGUOUS = "ambiguous: give one order"
UNKNOWN_PROVINCE = "unknown province"
UNCLEAR = "not a plain order"
WITHDRAWN = "withdrawn or in doubt"
FOREIGN = "another power's order"
UNNAMED_MOVE = "to support a move, name the unit that moves and where it goes"
_LONGEST_REMEMBERED = 60
_PIECE = 256
_LONGEST_ORDER = 40  # tokens; it bounds the patterns that search backwards from a sentence's end


class Setting(NamedTuple):
    """The context in which a line is read."""

    power: str
    building: bool  # the power has builds, so a unit listed with no verb is one
    in_block: bool  # inside an answer block, whatever mentions an order is meant as one
    cut: bool  # the reply ended in this line, before its block did


@dataclass(frozen=True, slots=True)
class Attempt:
    """Text that is meant as an order, with each order that it may mean or else the reason for none."""

    text: str
    meanings: tuple[Order, ...] = ()
    reason: str = ""


def _unit(name: str) -> str:
    """The pattern of a unit, as a regex group of this name."""
    return rf"(?P<{name}>n?u{{0,2}}n?:?i?p(?:u(?!i?p)|:u(?=:)|\([un]\))?)"


_UNIT, _OTHER = _unit("unit"), _unit("other")
_TO = r"(?::?t){1,3}:?"
_GAP = r"[:,t]?:?a?t?"
_BY_SEA = r"(?:\(?(?:vc|cv|v|c)(?:u?i?p(?:[,&t]u?i?p){0,6})?c?\)?)"
_STOPS = rf"(?P<stops>(?:{_TO}(?:i(?=pt))?|:?)p(?:{_TO}p){{0,8}})"
_AIDED_MOVE = rf"(?:i(?=t))?(?:\(?(?:v?c)?{_TO}|:?)(?P<to>p)(?:\(?v?c?\)|vc?)?"
_AIDED_HOLD = r"(?P<stays>[:(it]?h(?:\)|i?p)?)"
_SUPPORT = rf"(?:s{{1,2}}|\(s\))[:(]?(?P<link>[hts]?s?[:fi]?)\(?{_OTHER}(?:{_AIDED_HOLD}|{_AIDED_MOVE})?\)?"
_CONVOY = rf"c{{1,2}}[:(]?{_OTHER}(?:tp(?=tp)){{0,8}}{_AIDED_MOVE}\)?"
_HELPER = r"[vi]" + _UNIT
# The other units under one verb, as in "Hold Rome and Venice". None has a verb of its own.
_MORE = r"(?P<more>(?:[,&]{1,2}n?u{0,2}i?p(?=\Z|[.,&/#foyz?]|\((?![hs]\))|[t:]x)){0,17})"
# What may follow an order: punctuation, the start of a reason, an objection, or another order.
_ENDS = r"(?=\Z|[.,&/:()#tfoyz?]|v[ux]|u[in]?p|p[thsc]|[bd]u|w)"
_FORMS = [
    (verb, re.compile(pattern + _ENDS))
    for verb, pattern in (
        (Verb.SUPPORT, rf"{_UNIT}{_GAP}(?:[ht][&,t]?)?{_SUPPORT}"),
        (Verb.CONVOY, rf"{_UNIT}{_GAP}{_CONVOY}"),
        (Verb.CONVOY, _CONVOY + _HELPER),
        (Verb.MOVE, rf"(?:(?P<shipped>c)|t?){_UNIT}a?(?:t?(?P<sea>{_BY_SEA}))?{_STOPS}(?P<by>:?{_BY_SEA})?"),
        (Verb.HOLD, rf"{_UNIT}(?:{_GAP}h(?:[:i]?(?P<to>p))?|\(h\))"),
        (Verb.RETREAT, rf"{_UNIT}{_GAP}r(?:{_TO}|:?)(?P<to>p)"),
        (Verb.DISBAND, rf"{_UNIT}{_GAP}(?:rt?)?d"),
        (Verb.BUILD, rf"{_UNIT}{_GAP}b"),
        (Verb.BUILD, r"(?P<unit>p[:t]?bu{1,2})"),
        (Verb.BUILD, rf"b:?{_UNIT}b?{_MORE}"),
        (Verb.DISBAND, rf"d:?{_UNIT}d?{_MORE}"),
        (Verb.HOLD, rf"(?:(?<![,&])h|h(?=u)):?{_UNIT}{_MORE}"),
        (Verb.RETREAT, rf"r:?{_UNIT}(?:r?{_TO}|r?)(?P<to>p)"),
        (Verb.SUPPORT, _SUPPORT + _HELPER),
        (Verb.WAIVE, r"(?:b:?)?w(?:[ux]?b(?:ip)?)?"),
    )
]
_BARE_UNIT = re.compile(r"(?P<unit>u{1,2}i?p)(?=\Z|[.,&(#])")

# What may come before an order: bullets, "France:", "I will", and a label that supposes nothing.
_LEAD = re.compile(r"(?:[t:,&/()ea]|n(?=[t:,eabdw]))*")
_LABEL = re.compile(r"[^.!zo#?:escp]{0,2}\)|[sc]\)|[^.!zo#?:esc]*[:e]")
_ASIDE = re.compile(r"\([^)]*\)?")
# A comment runs to the end of its sentence, or to a comma that another order follows.
_ANOTHER = r"(?:u{1,2}[in]?[pX]|p:?[thscrdbp]|[bdhr]u|[bd]p|w)"
_COMMENT = re.compile(
    rf"#.*|(?!{_ANOTHER}|[t:]up[thscrdb][upthc]{{0,4}}(?:\Z|:))"
    rf"(?:[^.,&/!?#]|[,&/](?!&?e?t?n?{_ANOTHER}))*(?:[!?][^.]*)?"
)
# What shows that the orders before it were a subject: "A PAR - PIC and F BRE - ENG would anger England".
_SPOKEN_OF = re.compile(r"[a!]|[,&]{0,2}u?p(?:(?:[tr]|[sc]u?)p|[hbd][a!])")
_SENTENCE = re.compile(r"[^.#]*(?:#.*)?")

# What, coming straight after an order, unsays it.
_OBJECTIONS = re.compile(
    r"(?P<ambiguous>[,(]?o|[,&/t]p(?:\Z|[.,(])|[/&,(]?k)|(?P<withdrawn>[,(:t#]{0,2}z|\(?\?|[.,t]!(?:[.,]|\Z))"
)
# A second option further on: inside the comment, as in "... to push east or hold", or just after it.
_OPTION = re.compile(r"oe?a?(?:h|t?u?i?p[thsc])")
_OPTION_IN_PROSE = re.compile(r"oe?a?[hsctrdb]")
_OPTION_AFTER = re.compile(r"[.,]?oe?a?(?:[hsctrdb]|u?i?p)")
_SECOND_THOUGHTS = re.compile(r"[,(:t]?y|\.z")
# "A MAR S A PAR" is also how a support for a move begins, so nothing like a destination may follow it.
_LOST_DESTINATION = re.compile(r"\(?t{1,3}(?:(?:[xXnf]{2}|[^.,(])\)?)?(?:\Z|[.,(])|[^.,#u]{0,12}[tf]p")

# Telling a failed order from prose, outside a block and inside one, and saying why it failed.
_LOOKS_ORDERED = re.compile(
    rf"(?:u{{1,2}}i?p|uX|pt(?=[pX]?\Z)|[bd]u|p(?=[sc]u))(?:{_GAP}[thscrdb]|(?<=u)i?[pX]|(?<=t)|X\Z)"
    r"[^.!xa]{0,12}x?(?:\Z|[.(#:])"
)
# It opens as an order does, or with several units for one verb, and neither supposes nor describes.
_OPENS_ORDERED = re.compile(r"(?:u{1,2}i?p[:v]?[thscrdb]|p[sc]|hu?i?p|u?i?p(?:[,&]{1,2}u?i?p){1,17}[thscrdb])[^!a?]*\Z")
_MENTIONS_ORDER = re.compile(r"ui?p|p:?[thscrdb]|[ux][xX][thscrdb]|[bd]u|\A[hscrdb]|h\Z|\Ap\Z")
# Orders that a comment would swallow: a unit that a list left over, a hold, and any that follows a "not".
_LEFT_OVER = re.compile(r"[,&]{1,2}u{0,2}i?p[^!a]*\Z")
_SWALLOWED = re.compile(r"[,&]{1,2}(?P<hold>h)p|[^!?#]*[!?][^#]*?[,&](?P<order>u{1,2})i?p[thscrdb]")
_BEGUN = re.compile(r"[t:.)]{0,3}[hbd]?(?:u{1,2}i?[pX]?|p)[xX]?")
_UNFINISHED = re.compile(r"(?:[tscrvi]|[bdsc]u|c[^t]*p)\Z")
_UNKNOWN_PLACE = re.compile(r"[utrsci][Xxnk]{1,2}(?:\Z|[thscrdb.(#:])")


def attempts(line: str, setting: Setting) -> tuple[Attempt, ...]:
    """What a line tries to order."""
    return (_remembered if len(line) <= _LONGEST_REMEMBERED else _attempts)(line, setting)


def begins_an_order(line: str) -> bool:
    """Whether a line is a unit and no more, as an order is before its verb."""
    return bool(_BEGUN.fullmatch(kinds_of(line)))


def _attempts(line: str, setting: Setting) -> tuple[Attempt, ...]:
    # In pieces, since normalising is quadratic in a run of accents.
    line = "".join([normalize("NFKC", line[at : at + _PIECE]) for at in range(0, len(line), _PIECE)])
    tokens = tokenise(line)
    kinds = "".join([token.kind for token in tokens])
    # The verb that a unit takes if it is listed with none, as the fleet is in "Build A MOS and F SEV".
    listed = Verb.BUILD if setting.building and (setting.in_block or kinds.lstrip("t.)") == "up") else None
    found: list[Attempt] = []
    at = opening = sentence = 0  # the next token, the first of its sentence, and how many attempts came before that
    while at < len(kinds):
        clause, start = at, _past(_LEAD, kinds, at)
        verb, match = _order_at(kinds, start, listed)
        if match:
            end = match.end()
            at = _past(_ASIDE if kinds[end : end + 1] == "(" else _COMMENT, kinds, end)
            reason = _objection(verb, match, tokens, clause, setting) or _doubt(verb, match, tokens, line, at, setting)
            if reason:
                at = _past(_SENTENCE, kinds, end)
            text = line[tokens[start].start : tokens[(at if reason else end) - 1].end]
            if setting.in_block or reason != FOREIGN:
                found.append(Attempt(text, () if reason else _meanings(verb, match, tokens), reason))
            if not reason:
                found += [Attempt(text, meanings) for meanings in _listed(verb, match, tokens)]
                if (lost := _swallowed(match, tokens, line, at)) is not None:
                    found.append(Attempt(line[tokens[lost].start : tokens[at - 1].end], reason=UNCLEAR))
            if kinds[start] in "bd" and verb is not Verb.WAIVE:
                listed = verb
        elif label := _LABEL.match(kinds, start):
            at = _past_quotation(label, tokens, line, setting)
            if _MENTIONS_ORDER.search(kinds[label.end() : at]):
                found.append(Attempt(line[tokens[start].start : tokens[at - 1].end], reason=UNCLEAR))
        else:
            at = _past(_SENTENCE, kinds, start)
            rest = kinds[start:at].partition("#")[0]
            if _LOOKS_ORDERED.match(rest) or (setting.in_block and _MENTIONS_ORDER.search(rest)):
                text = line[tokens[start].start : tokens[at - 1].end]
                found.append(Attempt(text, reason=_diagnosis(rest, setting.cut and at == len(kinds))))
            elif not setting.in_block and _SPOKEN_OF.match(kinds, clause):
                del found[sentence:]
                if _OPENS_ORDERED.match(rest):
                    found.append(Attempt(line[tokens[opening].start : tokens[at - 1].end], reason=UNCLEAR))
            elif _OPENS_ORDERED.match(rest):
                found.append(Attempt(line[tokens[start].start : tokens[at - 1].end], reason=UNCLEAR))
            at, opening, sentence = at + 1, at + 1, len(found)
    return tuple(found)


_remembered = lru_cache(maxsize=8192)(_attempts)  # a policy writes the same few thousand lines all day


def _past(pattern: re.Pattern[str], kinds: str, at: int) -> int:
    """The index after the pattern's match at `at`, or `at` itself if it does not match there."""
    match = pattern.match(kinds, at)
    return match.end() if match else at


def _order_at(kinds: str, at: int, listed: Verb | None) -> tuple[Verb, re.Match[str] | None]:
    """The verb and match of the order that begins at `at`, if any. A unit with no verb takes the `listed` one."""
    for verb, form in _FORMS:
        if match := form.match(kinds, at):
            return verb, match
    return (listed, _BARE_UNIT.match(kinds, at)) if listed else (Verb.HOLD, None)


def _values(match: re.Match[str], tokens: list[Token], group: str, kind: str) -> list[tuple[str, ...]]:
    """The values of one kind of token in a group, which the form that matched need not have."""
    if group not in match.re.groupindex:
        return []
    start, end = match.span(group)
    return [token.values for token in tokens[start:end] if token.kind == kind]


def _nations(match: re.Match[str], tokens: list[Token], clause: int) -> list[Token]:
    """The powers named as giving the order: before it, or in its unit."""
    unit = match.span("unit") if "unit" in match.re.groupindex else (0, 0)
    return [token for token in tokens[clause : match.start()] + tokens[slice(*unit)] if token.kind == "n"]


def _objection(verb: Verb, match: re.Match[str], tokens: list[Token], clause: int, setting: Setting) -> str:
    """Why a well-formed order cannot be taken at its word, if it cannot."""
    kinds, end = match.string, match.end()
    if any(nation.values[0] != setting.power for nation in _nations(match, tokens, clause)):
        return FOREIGN
    if objection := _OBJECTIONS.match(kinds, end):
        return AMBIGUOUS if objection["ambiguous"] else WITHDRAWN
    if not setting.in_block and _SECOND_THOUGHTS.match(kinds, end):
        return WITHDRAWN
    if setting.cut and kinds[end - 2 : end + 1] in ("th", "td", "tb"):  # "A KIE - H" was to be HOL
        return CUT_SHORT
    if verb is Verb.SUPPORT and not (match["to"] or match["stays"]):
        if setting.cut and kinds[end : end + 2] in ("", "/", "("):
            return CUT_SHORT
        if lost := _LOST_DESTINATION.match(kinds, end):
            return _diagnosis(lost[0], setting.cut)
    if verb is Verb.HOLD and _values(match, tokens, "to", "p") not in ([], _values(match, tokens, "unit", "p")):
        return UNCLEAR
    if verb is Verb.MOVE:
        route = _route(match, tokens)[:-1] + _values(match, tokens, "by", "p")
        if any(SEAS.isdisjoint(stop) for stop in route):
            return "only a convoy passes through other provinces"
    return ""


def _doubt(verb: Verb, match: re.Match[str], tokens: list[Token], line: str, stop: int, setting: Setting) -> str:
    """Why the words in or after an order leave its meaning open, if they do. Its comment ends at `stop`."""
    kinds, end = match.string, match.end()
    after = tokens[end - 1].end
    if end < stop and kinds[end] not in "(#":
        runs_on = not setting.in_block and line[after : tokens[end].start + 1].strip().isalpha()
        if _OPTION.search(kinds, end, stop) or (runs_on and _OPTION_IN_PROSE.search(kinds, end, stop)):
            return AMBIGUOUS
    if _OPTION_AFTER.match(kinds, stop):
        return AMBIGUOUS
    if verb is Verb.SUPPORT and not (match["to"] or match["stays"]):
        link = [line[token.start : token.end] for token in tokens[slice(*match.span("link"))] if token.kind in "tfi"]
        # A dash there is only punctuation.
        if any(word[0].isalpha() and not phrases.BEFORE_ONE_THAT_STAYS.fullmatch(word) for word in link):
            return UNNAMED_MOVE
        if "h" not in match["link"] and phrases.GOES_ON.match(line, after):
            return UNNAMED_MOVE
    return ""


def _listed(verb: Verb, match: re.Match[str], tokens: list[Token]) -> Iterator[tuple[Order, ...]]:
    """The meanings for each further unit under the verb of a match."""
    kind = ""
    for token in tokens[slice(*match.span("more"))] if "more" in match.re.groupindex else ():
        if token.kind == "p":
            yield tuple(Order(verb, Unit(kind, place)) for place in token.values)
        if token.kind in "up":
            kind = token.values[0] if token.kind == "u" else ""


def _swallowed(match: re.Match[str], tokens: list[Token], line: str, stop: int) -> int | None:
    """The token at which an order's comment, which ends at `stop`, begins to look like another order."""
    kinds, end = match.string, match.end()
    if "more" in match.re.groupindex and _LEFT_OVER.match(kinds, end, stop):
        return end + 1
    if kinds[end : end + 1] == "(" or not (lost := _SWALLOWED.match(kinds, end, stop)):
        return None
    first = lost.start("hold" if lost["hold"] else "order")
    return None if line[tokens[first].start : tokens[first].end].lower() == "holding" else first


def _past_quotation(label: re.Match[str], tokens: list[Token], line: str, setting: Setting) -> int:
    """The token after a label, and after whatever it only quotes or reports."""
    at, after = label.end(), tokens[label.end() - 1].end
    words, quoted = line[tokens[max(0, label.start() - 1)].start : after], phrases.QUOTED.match(line, after)
    if not phrases.reports(words, setting.power):
        is_prose = not setting.in_block and "x" in label[0] and not phrases.CLAIMS.search(words)
        if not (quoted and is_prose):
            return at
    while at < len(tokens) and (tokens[at].start < quoted.end() if quoted else line[tokens[at].start] not in ".!"):
        at += 1
    return at


def _route(match: re.Match[str], tokens: list[Token]) -> list[tuple[str, ...]]:
    """The provinces that a move passes through and ends in. Some models name its start again first."""
    stops = _values(match, tokens, "stops", "p")
    return stops[1:] if len(stops) > 1 and stops[:1] == _values(match, tokens, "unit", "p") else stops


def _units(match: re.Match[str], tokens: list[Token], group: str) -> list[Unit]:
    kinds = _values(match, tokens, group, "u")
    kind = kinds[-1][0] if kinds else ""  # the last, for "a fleet"
    return [Unit(kind, place) for places in _values(match, tokens, group, "p") for place in places]


def _meanings(verb: Verb, match: re.Match[str], tokens: list[Token]) -> tuple[Order, ...]:
    """Every order that a match may mean: several where a province's name is ambiguous."""
    if verb is Verb.WAIVE:
        return (WAIVE,)
    stops = _route(match, tokens) if verb is Verb.MOVE else _values(match, tokens, "to", "p")
    via = verb is Verb.MOVE and bool(len(stops) > 1 or match["shipped"] or match["sea"] or match["by"])
    targets: Sequence[Unit | None] = _units(match, tokens, "other") or [None]
    destinations = stops[-1] if stops and verb is not Verb.HOLD else [None]
    return tuple(
        Order(verb, unit, target, destination, via)
        for unit, target, destination in product(_units(match, tokens, "unit"), targets, destinations)
    )


def _diagnosis(kinds: str, cut: bool) -> str:
    """The likeliest reason that an attempt is no order."""
    if cut or _UNFINISHED.search(kinds[-_LONGEST_ORDER:]):
        return CUT_SHORT
    if "o" in kinds:
        return AMBIGUOUS
    return UNKNOWN_PROVINCE if _UNKNOWN_PLACE.search(kinds) else UNCLEAR
