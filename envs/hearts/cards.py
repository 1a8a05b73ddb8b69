"""Seats, cards and what a trick is worth: all that can be said of Hearts with no engine."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# In the order of play, which is also the order of OpenSpiel's and hearts-gym's seat numbers.
SEATS = ("NORTH", "EAST", "SOUTH", "WEST")
SUITS = "CDHS"
DIAMONDS, HEARTS = SUITS.index("D"), SUITS.index("H")
SUIT_NAMES = ("clubs", "diamonds", "hearts", "spades")
SUIT_SIGNS = "♣♦♥♠"
RANKS = ("2", "3", "4", "5", "6", "7", "8", "9", "10", "J", "Q", "K", "A")
TRICKS = 13


class Card(NamedTuple):
    """A card, as indices into SUITS and RANKS. Cards sort by suit and then rank, as a hearts-gym hand does."""

    suit: int
    rank: int

    def __str__(self) -> str:
        return RANKS[self.rank] + SUITS[self.suit]

    @property
    def points(self) -> int:
        return 13 if self == QUEEN_OF_SPADES else int(self.suit == HEARTS)


class Play(NamedTuple):
    """A card in a trick, and the seat that played it."""

    seat: str
    card: Card


class Trick(NamedTuple):
    """A trick that has been taken: its plays in order, and the seat that took it."""

    plays: tuple[Play, ...]
    winner: str
    # At a server, its cards of which we cannot tell who played which. They are not among the plays.
    unplaced: tuple[Card, ...] = ()


DECK = tuple(Card(suit, rank) for suit in range(len(SUITS)) for rank in range(len(RANKS)))
CARDS_BY_NAME = {str(card): card for card in DECK}
QUEEN_OF_SPADES = CARDS_BY_NAME["QS"]


def names(cards: Iterable[Card]) -> list[str]:
    return [str(card) for card in cards]


def points(cards: Iterable[Card]) -> int:
    return sum(card.points for card in cards)


def winning_play(trick: Sequence[Play]) -> Play:
    return max((play for play in trick if play.card.suit == trick[0].card.suit), key=lambda play: play.card)
