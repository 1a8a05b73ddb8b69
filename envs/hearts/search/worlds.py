"""Sampling worlds: ways in which the unseen cards could lie, given what a seat has been shown."""

from typing import NamedTuple

from envs.core.compiled import Dice, compiled, count_bits, draw_below
from envs.hearts.search.bits import HEARTS, Integers, lowest, suit_of
from envs.hearts.search.position import Position


class Share(NamedTuple):
    """What is known of another seat's hand: how many cards it has, and which they could be."""

    seat: int
    size: int
    possible: int


def shares_of(position: Position) -> tuple[Share, ...] | None:
    """The other seats' shares in the order in which to deal them, or None if no deal leads to this position.

    Any two sets of possible cards are nested or disjoint. So dealing the narrowest first never meets a dead end, and
    makes every world equally likely.
    """
    if any(bool(position.trick[seat]) != (0 < position.leader <= seat) for seat in range(4)):
        return None
    tricks_left = position.hand.bit_count()
    shares = [Share(seat, tricks_left - bool(position.trick[seat]), _possible(position, seat)) for seat in (1, 2, 3)]
    if sum(share.size for share in shares) != position.unseen.bit_count():
        return None
    for share in shares:
        if sum(other.size for other in shares if not other.possible & ~share.possible) > share.possible.bit_count():
            return None
    return tuple(sorted(shares, key=lambda share: share.possible.bit_count()))


def _possible(position: Position, seat: int) -> int:
    """The cards that a seat could hold. Only the voids that this trick shows are heeded."""
    card, possible = position.trick[seat], position.unseen
    if not card:
        return possible
    if seat == position.leader:
        is_forced_heart = card & HEARTS and not sum(position.piles) & position.breakers
        return possible & HEARTS if is_forced_heart else possible
    led = suit_of(position.trick[position.leader])
    if card & led:
        return possible
    return possible & (position.barred_discards if card & position.barred_discards else ~led)


@compiled
def deal_world(shares: tuple[Share, ...], hands: Integers, spare: Integers, dice: Dice) -> None:
    """Fill the other seats' `hands` at random. `spare` has room for all the unseen cards."""
    dealt = 0
    for share in shares:
        hand = free = share.possible & ~dealt
        left = count_bits(free)
        if left > share.size:
            for at in range(left):
                spare[at] = lowest(free)
                free &= free - 1
            hand = 0
            for _ in range(share.size):
                at = draw_below(left, dice)
                left -= 1
                hand |= spare[at]
                spare[at] = spare[left]
        hands[share.seat] = hand
        dealt |= hand
