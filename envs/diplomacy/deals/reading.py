"""From a message's brackets to terms. A pair that is in doubt is refused whole: part of a deal is another deal."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from envs.diplomacy.deals.ledger import Ledger
from envs.diplomacy.deals.terms import MOST_PHASES, Proposal, Term, clashes
from envs.diplomacy.reader import read_orders
from envs.diplomacy.reader.tokens import tokenise
from envs.diplomacy.rules.board import POWERS, SEASONS, province_of
from envs.diplomacy.rules.position import Position

_LONGEST = 400
_MOST_TERMS = 10
_MOST_BINDING = 24

_ACT = r"(PROMISE|OFFER|PROPOSE|ACCEPT)(?:S|ED|D)?\b"
# Terms begin with a bracket; or with a sentence whose first word is an act, in capitals.
_BRACKET_OPENS = re.compile(
    rf"[*`]{{0,2}}\[[\s*]{{0,4}}(?:I )?(?:COUNTER[- ]?)?(?={_ACT}|PEACE \d|AVOID )", re.IGNORECASE
)
_PLAIN_ACT = r"ACCEPT(?:[.)]{0,2}$|[;,] [A-Z]{4})|(?:PROMISE|OFFER):? (?i:PEACE|I|YOU|WE)\b"
_SENTENCE_OPENS = re.compile(rf"(?:^ ?|(?<=[.!?] ))(?:(?i:terms): )?\(?(?={_PLAIN_ACT})")
_AFTER_A_BRACKET = re.compile(r"[\s*`.!,;+\"”]*(?:and )?")
# After such a word, terms are being spoken of, and not put.
_MENTIONS = re.compile(
    r"\b(your|their|the|an?|my|with|write|say|reply|to|please|not|cannot|never|\w+n['’]t)\s*$", re.IGNORECASE
)
_NEXT_ACT = re.compile(rf"(?:^|[;,.|] (?:AND )?){_ACT}", re.IGNORECASE)
_WHO = rf"(?:I|YOU|WE BOTH|WE|BOTH|{'|'.join(POWERS)})"
_AVOID = r"(?:AVOIDS?|(?:KEEPS?|STAYS?) OUT OF|DMZ)"
_BETWEEN_CLAUSES = re.compile(rf";|(?:,? AND|[,.&|]) (?=(?:{_WHO}|PEACE|{_AVOID}|ORDER)\b)")
_SUBJECT = rf"({_WHO})(?:['’]LL| WILL| SHALL)?:? "
_CLAUSE = re.compile(rf"(?:AND )?(?:{_SUBJECT})?(?:(?:KEEPS? )?(PEACE)|({_AVOID})|ORDERS?)?\b:? ?(.*)")
_NUMBERS = {"ONE": "1", "TWO": "2", "THREE": "3", "FOUR": "4"}
_NUMBER = rf"(?<![A-Z\d])(\d{{1,9}}|{'|'.join(_NUMBERS)})\b"
_DURATION = re.compile(rf"(?:\bFOR )?[(\s]*{_NUMBER}(?: MOVEMENT)?(?: (?:PHASE|TURN|MOVE|SEASON)S?)?\)?")
_ANOTHER_TIME = re.compile(r"\b(SPRING|AUTUMN|FALL|WINTER|NEXT|YEARS?)\b")
_FORMS = "write PEACE 2, I AVOID BUR 2, YOU AVOID BUR or I ORDER A PAR H, with ; between them"


class BadTerms(ValueError):
    """Terms that cannot be read, or cannot be kept. The message is a short reason, written for their sender."""


def split_terms(message: str) -> tuple[str, dict[str, str]]:
    """A message's free text, and what the terms that end it say under each act."""
    if first := _BRACKET_OPENS.search(message):
        runs = list(_bracketed(message, first.start()))
    elif first := _SENTENCE_OPENS.search(message):
        runs = [message[first.end() :].rstrip(".) ")]
    else:
        return message, {}
    text = message[: first.start()]
    if _MENTIONS.search(text[-20:]):
        raise BadTerms("they seem to be only mentioned; end the sentence before the bracket")
    bodies: dict[str, list[str]] = {}
    for run in runs:
        before, *pieces = _NEXT_ACT.split(run)
        if before:
            raise BadTerms("begin with PROMISE, OFFER or ACCEPT")
        for act, body in zip(pieces[::2], pieces[1::2], strict=True):
            bodies.setdefault(act.upper().replace("PROPOSE", "OFFER"), []).append(body.strip(" :*"))
    return text, {act: "; ".join(filter(None, own)) for act, own in bodies.items()}


def begins_with_terms(line: str) -> bool:
    return bool(_BRACKET_OPENS.match(line.lstrip()))


def _bracketed(message: str, at: int) -> Iterator[str]:
    """What stands in each pair of brackets from there on. Any other words could take them back, and so are refused."""
    while at < len(message):
        opens = _BRACKET_OPENS.match(message, at)
        if not opens or (closes := message.find("]", at)) < 0:
            raise BadTerms("put them last in the message, in brackets that close on the same line")
        yield message[opens.end() : closes]
        gap = _AFTER_A_BRACKET.match(message, closes + 1)
        at = gap.end() if gap else closes + 1


@dataclass(frozen=True)
class TermsReader:
    """The reader of what one power proposes to another. `ledger` holds only what the sender may see."""

    position: Position
    ledger: Ledger
    sender: str
    recipient: str

    def read(self, act: str, body: str) -> Proposal:
        body = " ".join(body.upper().replace("*", " ").split()).strip(" :.-")
        if len(body) > _LONGEST:
            raise BadTerms(f"terms may have {_LONGEST} characters")
        if act == "ACCEPT":
            return Proposal("ACCEPT", self._accepted(body))
        terms = self._terms(body, is_promise=act == "PROMISE")
        if (
            len(terms) > _MOST_TERMS
            or len(terms) + len(self.ledger.between(self.sender, self.recipient)) > _MOST_BINDING
        ):
            raise BadTerms("too many terms")
        if clash := next(clashes(terms, self.position), None):
            raise BadTerms(f"{clash.subject} would break another of these terms")
        return Proposal("PROMISE" if act == "PROMISE" else "OFFER", terms)

    def _accepted(self, body: str) -> tuple[Term, ...]:
        if not (offer := self.ledger.offer(self.recipient, self.sender)):
            raise BadTerms(f"{self.recipient} has no offer open to you; make one with OFFER")
        if not re.fullmatch(rf"(YOUR |THE |{self.recipient}(['’]S)? ?)?(OFFER|TERMS)?", body):
            # An acceptance may repeat some of the offer's terms, but may add none.
            said = self._terms(body, is_promise=False)
            is_bare = not _DURATION.search(body)
            if not {*said} <= {term._replace(phases=1) if is_bare else term for term in offer.terms}:
                raise BadTerms("those are not the terms that were offered; write [ACCEPT] alone, or make an OFFER")
        return offer.terms

    def _terms(self, body: str, *, is_promise: bool) -> tuple[Term, ...]:
        clauses = filter(None, (clause.strip(" .") for clause in _BETWEEN_CLAUSES.split(body)))
        terms = tuple(dict.fromkeys(term for clause in clauses for term in self._clause(clause, is_promise)))
        if not terms:
            raise BadTerms(_FORMS)
        if is_promise and any(term.power != self.sender for term in terms):
            raise BadTerms("a PROMISE binds only you; ask for something with OFFER")
        return terms

    def _clause(self, clause: str, is_promise: bool) -> Iterator[Term]:
        if not (parts := _CLAUSE.fullmatch(clause)):
            raise BadTerms(_FORMS)
        who, is_peace, avoids, rest = parts.groups()
        now = SEASONS[self.position.season].upper()
        if any(word.replace("FALL", "AUTUMN") != now for word in _ANOTHER_TIME.findall(rest)):
            raise BadTerms("terms begin now, and are counted in movement phases")
        bound = self._bound(who or ("I" if is_promise else "WE"))
        if is_peace:
            phases = _phases(re.sub(rf"\bWITH (YOU|{self.recipient})\b", "", rest).strip())
            yield from (Term(power, self._other(power), "PEACE", "", phases) for power in bound)
        elif avoids:
            if not (who or is_promise or avoids == "DMZ"):
                raise BadTerms("say who is to avoid it: I, YOU or WE")
            for province, phases in _provinces(rest):
                yield from (Term(power, self._other(power), "AVOID", province, phases) for power in bound)
        else:
            yield from self._orders(rest, bound)

    def _bound(self, who: str) -> tuple[str, ...]:
        if who in POWERS and who not in (self.sender, self.recipient):
            raise BadTerms(f"terms bind only you and {self.recipient}")
        one = {"I": self.sender, "YOU": self.recipient}.get(who, who)
        return (one,) if one in POWERS else (self.sender, self.recipient)

    def _other(self, power: str) -> str:
        return self.recipient if power == self.sender else self.sender

    def _orders(self, text: str, bound: tuple[str, ...]) -> list[Term]:
        """The ORDER terms in a clause. They bind the first power in `bound` that could give all the orders."""
        if re.search(rf"\b(PEACE|{_AVOID}|{_ACT})", text):
            raise BadTerms(_FORMS)
        if any(number not in ("1", "ONE") for number in _DURATION.findall(text)):
            raise BadTerms("an ORDER is for this phase alone")
        readings = {power: read_orders(f"<orders>{text}</orders>", self.position, power) for power in bound}
        for power, read in readings.items():
            if read.orders and not read.rejected:
                return [Term(power, self._other(power), "ORDER", str(order)) for order in read.orders]
        raise BadTerms(next((each.reason for read in readings.values() for each in read.rejected), _FORMS))


def _phases(text: str) -> int:
    if not text or text.removeprefix("FOR ") in ("THIS TURN", "THIS PHASE"):
        return 1
    if not (duration := _DURATION.fullmatch(text)):
        raise BadTerms(_FORMS)
    if not 1 <= (phases := int(_NUMBERS.get(duration[1], duration[1]))) <= MOST_PHASES:
        raise BadTerms(f"a term lasts from 1 to {MOST_PHASES} movement phases")
    return phases


def _provinces(text: str) -> Iterator[tuple[str, int]]:
    """Each province in a list such as "BUR, PIC 2", with the phases that the next number gives it."""
    pieces = _DURATION.split(text)
    lists = [(names, number) for names, number in zip(pieces[::2], [*pieces[1::2], ""], strict=True) if names or number]
    if not lists:
        raise BadTerms("name a province to avoid")
    for names, number in lists:
        tokens = [token for token in tokenise(names) if token.kind not in ",&/"]
        if not tokens or any(token.kind != "p" or len(token.values) > 1 for token in tokens):
            raise BadTerms("name each province to avoid by its three letters")
        yield from ((province_of(token.values[0]), _phases(number)) for token in tokens)
