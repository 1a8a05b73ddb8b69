"""Sets of cards as the bits of one integer. A card is a set of one.

Each suit has 16 bits, with the two in its lowest, so the higher of two cards of a suit is the greater number.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from envs.core.compiled import Dice, compiled, count_bits, draw_below
from envs.hearts.cards import Card

Integers = NDArray[np.int64]

SUIT_BITS = 16
CLUBS, DIAMONDS, HEARTS, SPADES = (0x1FFF << SUIT_BITS * suit for suit in range(4))
ALL_CARDS = CLUBS | DIAMONDS | HEARTS | SPADES
QUEEN = 1 << 3 * SUIT_BITS + 10
ABOVE_QUEEN = QUEEN << 1 | QUEEN << 2
POINT_CARDS = HEARTS | QUEEN
_TWOS = 0x0001_0001_0001_0001


def bits_of(cards: Iterable[Card]) -> int:
    return sum(1 << SUIT_BITS * suit + rank for suit, rank in cards)


def card_of(bit: int) -> Card:
    return Card(*divmod(bit.bit_length() - 1, SUIT_BITS))


@compiled
def points(cards: int) -> int:
    return count_bits(cards & HEARTS) + (13 if cards & QUEEN else 0)


@compiled
def suit_of(card: int) -> int:
    """All the cards of this card's suit."""
    return CLUBS << SUIT_BITS * ((card > CLUBS) + (card > DIAMONDS) + (card > HEARTS))


@compiled
def lowest(cards: int) -> int:
    return cards & -cards


@compiled
def highest(cards: int) -> int:
    """The highest of some cards of one suit."""
    top = cards | cards >> 1
    top |= top >> 2
    top |= top >> 4
    top |= top >> 8
    return cards & ~(top >> 1)


@compiled
def _ranks(cards: int) -> int:
    return (cards | cards >> SUIT_BITS | cards >> 2 * SUIT_BITS | cards >> 3 * SUIT_BITS) & CLUBS


@compiled
def lowest_ranked(cards: int) -> int:
    """The card of lowest rank. Between equals, it is that of the first suit."""
    return lowest(cards & lowest(_ranks(cards)) * _TWOS)


@compiled
def highest_ranked(cards: int) -> int:
    return lowest(cards & highest(_ranks(cards)) * _TWOS)


@compiled
def draw_card(cards: int, dice: Dice) -> int:
    for _ in range(draw_below(count_bits(cards), dice)):
        cards &= cards - 1
    return lowest(cards)
