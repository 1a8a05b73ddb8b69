"""A seat's view in bits. Seats are counted on from our own, which is 0."""

from typing import NamedTuple

from envs.hearts.cards import SEATS
from envs.hearts.search.bits import ALL_CARDS, HEARTS, POINT_CARDS, QUEEN, bits_of
from envs.hearts.view import View


class Position(NamedTuple):
    """What we know of a deal at our turn. `trick` and `piles` have an entry for each seat."""

    hand: int
    unseen: int
    # 0 for a seat that has yet to play to it.
    trick: tuple[int, ...]
    piles: tuple[int, ...]
    leader: int
    # The cards that let hearts be led once one of them has been played.
    breakers: int
    # The cards that this trick takes only from a seat that holds nothing else.
    barred_discards: int


def position_of(view: View) -> Position:
    own = SEATS.index(view.seat)
    seats = SEATS[own:] + SEATS[:own]
    hand, on_table = bits_of(view.hand), {seat: bits_of([card]) for seat, card in view.trick}
    return Position(
        hand=hand,
        unseen=ALL_CARDS & ~hand & ~bits_of(view.played),
        trick=tuple(on_table.get(seat, 0) for seat in seats),
        piles=tuple(bits_of(view.piles[seat]) for seat in seats),
        leader=-len(view.trick) % len(SEATS),
        breakers=HEARTS | (QUEEN if view.qs_breaks_hearts else 0),
        barred_discards=POINT_CARDS if view.no_pts_on_first_trick and view.trick_number == 1 else 0,
    )
