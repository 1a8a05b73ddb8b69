"""How we play our own later cards in a playout: by what a card may cost now, less what it is worth to be rid of it.

It sees our hand and which cards are out, but not who holds them. The weights are in arbitrary units.
"""

from math import comb

import numpy as np

from envs.core.compiled import compiled, count_bits
from envs.hearts.search.bits import (
    ABOVE_QUEEN,
    CLUBS,
    HEARTS,
    QUEEN,
    SPADES,
    SUIT_BITS,
    highest,
    lowest,
    points,
    suit_of,
)

# What it costs to take a trick.
_HAVING_THE_LEAD = 10
_EACH_POINT = 20
_EACH_HEART_TO_COME = 20
_DISCARD_TO_COME = 30
_QUEEN_DISCARD_TO_COME = 100
_QUEEN_PLAYED_UNDER = 100
# What it is worth to be rid of a card.
_LIKELY_WINNER = 20
_LIKELY_WINNER_WITH_QUEEN_OUT = 20
_LIKELY_HEART_WINNER = 20
_EACH_CARD_BELOW = 3
_SHORT_SUIT = 10
_SHORT_SUIT_WITH_HIGH_SPADE = 20
_THE_QUEEN = 150
_SPADE_ABOVE_QUEEN = 80
_FLUSHING_THE_QUEEN = 10
# What it is worth to keep one.
_GUARD_OF_HIGH_SPADE = 30
_WAY_TO_LOSE_THE_LEAD = 5

_CERTAIN = 256


def _chance_to_hold(to_come: int, below: int, above: int) -> int:
    """The chance that no seat to come is forced over a card, if each card that is out is as likely in any hand."""
    ways = 0
    # Inclusion and exclusion, over seats with no card below and then over those of them with none above either.
    for forced in range(to_come + 1):
        each_above = sum((-1) ** void * comb(forced, void) * (3 - void) ** above for void in range(forced + 1))
        ways += (-1) ** forced * comb(to_come, forced) * (3 - forced) ** below * each_above
    return int(_CERTAIN * ways // 3 ** (below + above))


_HOLDS = np.array(
    [[[_chance_to_hold(to_come, below, above) for above in range(13)] for below in range(13)] for to_come in range(4)],
    np.int16,
)
# The number of seats to come that have none of a suit, by how many of it are out.
_VOIDS = np.array([[_CERTAIN * to_come * 2**out // 3**out for out in range(13)] for to_come in range(4)], np.int16)


@compiled
def careful_card(legal: int, hand: int, unseen: int, led: int, best: int, trick: int, to_come: int) -> int:
    chosen, least = 0, 1 << 62
    choices = _shortlist(legal, led, best)
    if not choices & choices - 1:
        return choices
    while choices:
        card = lowest(choices)
        choices ^= card
        cost = -_relief(card, hand, unseen, not led)
        if not led or (card & led and card > best):
            cost += _risk(card, unseen, trick, to_come)
        if cost < least:
            chosen, least = card, cost
    return chosen


@compiled
def _shortlist(legal: int, led: int, best: int) -> int:
    """The cards that are worth weighing."""
    choices, plain = legal & QUEEN, legal & ~QUEEN
    if legal & led:
        return choices | highest(plain) | (highest(plain & best - 1) or lowest(plain))
    for index in range(4):
        own = plain & CLUBS << SUIT_BITS * index
        choices |= highest(own) | (0 if led else lowest(own))
    return choices


@compiled
def _risk(card: int, unseen: int, trick: int, to_come: int) -> int:
    """The expected cost of a card that is winning the trick so far."""
    rivals = unseen & suit_of(card)
    out, below = count_bits(rivals), count_bits(rivals & card - 1)
    stake = _HAVING_THE_LEAD + _EACH_POINT * points(trick | card)
    discard = _DISCARD_TO_COME + (_QUEEN_DISCARD_TO_COME if unseen & QUEEN & ~rivals else 0)
    stake += discard * _VOIDS[to_come, out] // _CERTAIN
    if card & HEARTS:
        stake += _EACH_HEART_TO_COME * min(to_come, out)
    if card & ABOVE_QUEEN and unseen & QUEEN:
        stake += _QUEEN_PLAYED_UNDER * to_come
    return int(stake * _HOLDS[to_come, below, out - below])


@compiled
def _relief(card: int, hand: int, unseen: int, is_lead: bool) -> int:
    """How much better the hand is without this card."""
    suit = suit_of(card)
    out, below = count_bits(unseen & suit), count_bits(unseen & suit & card - 1)
    length, guards = count_bits(hand & suit), count_bits(hand & suit & card - 1)
    high_spades = hand & (QUEEN | ABOVE_QUEEN) if (hand | unseen) & QUEEN else 0
    worth = _EACH_CARD_BELOW * below + _SHORT_SUIT // length
    if card == QUEEN:
        worth += _THE_QUEEN
    elif card & high_spades and unseen & QUEEN:
        worth += _SPADE_ABOVE_QUEEN // (1 + guards)
    elif high_spades:
        worth += (-_GUARD_OF_HIGH_SPADE if suit == SPADES else _SHORT_SUIT_WITH_HIGH_SPADE) // length
    elif is_lead and suit == SPADES and unseen & QUEEN:
        worth += _FLUSHING_THE_QUEEN
    if out and below <= 1:
        worth -= _WAY_TO_LOSE_THE_LEAD
    as_winner = _LIKELY_WINNER + (_LIKELY_WINNER_WITH_QUEEN_OUT if unseen & QUEEN else 0)
    if suit == HEARTS:
        as_winner += _LIKELY_HEART_WINNER
    # Each lower card of ours puts the day off by a round, which draws some of the cards below this one.
    chance_to_win = _HOLDS[3, max(below - 2 * guards, 0), out - below] if out > 2 * guards else 0
    return int(worth * _CERTAIN + as_winner * chance_to_win)
