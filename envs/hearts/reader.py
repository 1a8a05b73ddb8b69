"""Finding the card that a reply means."""

import re

from envs.core.replies import last_block
from envs.hearts.cards import DECK, RANKS, SUIT_NAMES, SUIT_SIGNS, SUITS, Card

_RANK_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "jack", "queen", "king", "ace")
_OUTLINED_SIGNS = "♧♢♡♤"
# Punctuation is kept, so that no card is put together across it.
_WORD = re.compile(f"[A-Za-z0-9]+|[{SUIT_SIGNS}{_OUTLINED_SIGNS}]|[,:;.!?]")
_ARTICLE = re.compile(rf"\ba (?=[{SUIT_SIGNS}{_OUTLINED_SIGNS}])")
# Cards in lower case that are also English.
_PLAIN_WORDS = ("as", "As", "ah", "Ah", "ad", "Ad", "th", "ha", "Ha")
# A reply that writes Kd means a card by Ad too.
_SMALL_SUIT = re.compile(r"\b(?:[2-9TJQK]|10)[cdhs]\b")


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


def answer_in(reply: str) -> str:
    """The last <card> block, closed or not; with none, the whole reply."""
    block = last_block(reply, "card")
    return block.text if block.opened else reply


def cards_in(text: str) -> list[Card]:
    """Each card that `text` names, once."""
    words = _WORD.findall(_ARTICLE.sub("", text))
    no_english = sum(map(str.isalnum, words)) == 1 or _SMALL_SUIT.search(text)
    words = [word.lower() for word in words if no_english or word not in _PLAIN_WORDS]
    found, at = {}, 0
    while at < len(words):
        spelling = next((s for size in (3, 2, 1) if (s := tuple(words[at : at + size])) in _CARDS), None)
        if spelling:
            found[_CARDS[spelling]] = True
        at += len(spelling) if spelling else 1
    return list(found)
