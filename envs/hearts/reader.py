"""Finding the card that a reply means. Naming a card is not enough: the reply must choose it."""

import re
from itertools import pairwise, takewhile

from envs.core.replies import Rejection, last_block, one_line
from envs.hearts.cards import DECK, RANKS, SUIT_NAMES, SUIT_SIGNS, SUITS, Card

# Of the block, or of a reply that has none. What stands around a block may be of any length.
MAX_ANSWER = 2000
_MAX_QUOTE = 60

_RANK_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "jack", "queen", "king", "ace")
_OUTLINED_SIGNS = "♧♢♡♤"
# Punctuation is kept, so that no card is put together across it.
_WORD = re.compile(rf"[^\W_]+|[{SUIT_SIGNS}{_OUTLINED_SIGNS}]|[,:;.!?\n]|~~")
_ARTICLE = re.compile(rf"\ba (?=[{SUIT_SIGNS}{_OUTLINED_SIGNS}])")
# Cards in lower case that are also English.
_PLAIN_WORDS = ("as", "As", "ah", "Ah", "ad", "Ad", "th", "ha", "Ha")
# A reply that writes Kd means a card by Ad too.
_SMALL_SUIT = re.compile(r"\b(?:[2-9TJQK]|10)[cdhs]\b")

_OPENING = re.compile("(?=<card>)", re.IGNORECASE)
_CLOSING = re.compile(r"</card>|</[card]{0,4}\Z", re.IGNORECASE)
_SENTENCE_ENDS = {".", "!", "?", "\n"}
_CLAUSE_ENDS = {*_SENTENCE_ENDS, ",", ":", ";"}


def _set(words: str) -> set[str]:
    return set(words.split())


_VERBS = _set("""play plays playing lead leading discard discarding dump drop throw choose pick select go use follow
    duck""")
# All that may stand between the start of a clause and the card that it chooses. "ll" is the end of "I'll".
_CHOOSING = _VERBS | _set("""i we you ll d m am s will would shall should must can have need want going let to be is it
    the a an my our your this that with now then and just simply think final answer card choice move action option best
    good safe safest only legal lowest highest low high as any here suit trick for by north east south west
    json text boxed""")
# "t" is the end of "don't" and its like.
_DOUBTS = _set("""no not t dont cannot never neither nor avoid avoiding except instead rather without if unless keep
    hold save bad worst mistake wrong illegal risky dangerous ~~""")
_SECOND_THOUGHTS = _set("no not never nope wait actually but however")
_SUIT_WORDS = {*SUIT_NAMES, *SUIT_SIGNS, *_OUTLINED_SIGNS}
_DISOWNED = re.compile(
    r"(?:\b(?:not|cannot|never|avoid|except|instead of|rather than|anything but)|n['\u2019]t)"
    rf"(?: (?:{'|'.join(sorted(_VERBS))}|ever|want|going|to|with|the|my))*[ :*`]*\Z",
    re.IGNORECASE,
)


def _spellings(card: Card) -> list[tuple[str, ...]]:
    """The ways in which a reply may write a card, each as its words in lower case."""
    short = [RANKS[card.rank].lower(), *(["t"] if RANKS[card.rank] == "10" else [])]
    letter, name = SUITS[card.suit].lower(), SUIT_NAMES[card.suit]
    signs = (SUIT_SIGNS[card.suit], _OUTLINED_SIGNS[card.suit])
    return [
        *((code,) for rank in short for code in (rank + letter, letter + rank)),
        *((rank, sign) for rank in short for sign in signs),
        *((sign, rank) for rank in short for sign in signs),
        *((rank, "of", suit) for rank in (*short, _RANK_WORDS[card.rank]) for suit in (name, name[:-1])),
    ]


_CARDS = {spelling: card for card in DECK for spelling in _spellings(card)}


def read_card(reply: str, *, cut_off: bool = False) -> tuple[Card | Rejection, tuple[Rejection, ...]]:
    """The card that a reply chooses, or why it has none; and rejections for the blocks that were passed over."""
    pieces = _OPENING.split(reply)
    passed_over = []
    if cut_off:
        closed = [at for at, piece in enumerate(pieces) if at and _CLOSING.search(piece)]
        if not closed:
            block = last_block(reply, "card")
            return _rejection(block.text if block.opened else reply, "it was cut off before </card>"), ()
        if unfinished := pieces[closed[-1] + 1 :]:
            passed_over.append(_rejection(unfinished[-1], "it was cut off before </card>"))
        pieces = pieces[: closed[-1] + 1]
    tagged = len(pieces) > 1
    answer = _inside(pieces[-1]) if tagged else reply
    earlier = (_inside(piece) for piece in pieces[1:-1] if _CLOSING.search(piece))
    if other := next((text for text in earlier if text.strip() not in ("", answer.strip())), None):
        passed_over.append(_rejection(other, "only the last block is read"))
    if tagged and _DISOWNED.search(pieces[-2][-_MAX_QUOTE:]):
        return _rejection(answer, "the words before the block speak against it"), tuple(passed_over)
    return _chosen_in(answer, tagged=tagged), tuple(passed_over)


def _rejection(text: str, reason: str) -> Rejection:
    return Rejection(one_line(text, _MAX_QUOTE), reason)


def _inside(block: str) -> str:
    return _CLOSING.split(block, maxsplit=1)[0][len("<card>") :]


def _chosen_in(answer: str, *, tagged: bool) -> Card | Rejection:
    if len(answer) > MAX_ANSWER:
        return _rejection(answer, f"it is over {MAX_ANSWER:,} characters long: put one card inside <card></card>")
    words = _words(answer)
    cards = list({word for word in words if isinstance(word, Card)})
    if len(cards) != 1:
        return _rejection(answer, "it names more than one card" if cards else "it names no card")
    # The last mention is the reply's last word on it, unless that only explains an earlier one.
    places = [at for at, word in enumerate(words) if word == cards[0]]
    plain = [word if isinstance(word, str) else "card" for word in words]
    for at in dict.fromkeys((places[-1], places[0])):
        if _chooses(plain[:at], plain[at + 1 :], tagged=tagged):
            return cards[0]
        if _DOUBTS.intersection(_clause(plain[:at][::-1]) + _clause(plain[at + 1 :])):
            break
    return _rejection(answer, f"it names {cards[0]}, but does not plainly choose it")


def _chooses(before: list[str], after: list[str], *, tagged: bool) -> bool:
    """Whether the words around a card choose it. An unknown word before it may deny it, so then they do not."""
    before, after = _without_voids(before), _without_voids(after)
    while before and before[-1] == "\n":  # A heading belongs to the line below it.
        before = before[:-1] if ":" in before[-3:] else [*before[:-1], "."]
    sentence = list(takewhile(lambda word: word not in {*_SENTENCE_ENDS, "so", "therefore"}, reversed(before)))
    if _DOUBTS.intersection(sentence) or not _CHOOSING.issuperset(lead := _clause(sentence)):
        return False
    if any(word in _SECOND_THOUGHTS and last in _CLAUSE_ENDS for last, word in pairwise(after)):
        return False
    declared = tagged or not _VERBS.isdisjoint(lead)
    reasons = {"because", "since", *(("to", "and", "so", "as") if declared else ())}
    rest = list(takewhile(lambda word: word not in {".", "!", "\n", *reasons}, after))
    if declared:
        return "?" not in rest and _DOUBTS.isdisjoint(_clause(rest))
    return (_CHOOSING | {",", ":", ";"}).issuperset(rest)


def _clause(words: list[str]) -> list[str]:
    return list(takewhile(lambda word: word not in _CLAUSE_ENDS, words))


def _without_voids(words: list[str]) -> list[str]:
    """The words without the "no" of "no spades", which denies no card."""
    return [word for word, then in pairwise([*words, ""]) if word != "no" or then not in _SUIT_WORDS]


def _words(text: str) -> list[str | Card]:
    """A text's words and punctuation in lower case, with a card in place of those that spell one."""
    words = _WORD.findall(_ARTICLE.sub("", text))
    no_english = sum(map(str.isalnum, words)) == 1 or _SMALL_SUIT.search(text)
    spelled = [word.lower() if no_english or word not in _PLAIN_WORDS else "" for word in words]
    found: list[str | Card] = []
    at = 0
    while at < len(words):
        spelling = next((s for size in (3, 2, 1) if (s := tuple(spelled[at : at + size])) in _CARDS), None)
        found.append(_CARDS[spelling] if spelling else words[at].lower())
        at += len(spelling) if spelling else 1
    return found
