"""Who played what in a server's deal. It sends no history, so this is pieced together from our own turns."""

from dataclasses import replace

from envs.hearts.cards import CARDS_BY_NAME, SEATS, Card, Play, Trick
from envs.hearts.view import Piles, View


class TrickMemory:
    """One deal's past tricks, as far as our seat has seen them or can deduce them."""

    def __init__(self, seat: str) -> None:
        self._past: list[Trick] = []
        self._piles: Piles = dict.fromkeys(SEATS, ())
        # Our latest trick, up to our own card. A seat that is not asked in the first one held the two of clubs.
        self._seen: tuple[Play, ...] = (Play(seat, CARDS_BY_NAME["2C"]),)

    def recall(self, view: View, last: Play | None) -> View:
        """The view with its past tricks. `last` is the card that was played just before it, if the server says."""
        for winner, pile in view.piles.items():
            if taken := {*pile} - {*self._piles[winner]}:
                self._past.append(_piece_together(self._seen, last, taken, winner))
        self._piles = view.piles
        return replace(view, past=tuple(self._past))

    def note(self, view: View, card: Card) -> None:
        """Keep the trick as it stands once we have played `card`."""
        self._seen = (*view.trick, Play(view.seat, card))


def _piece_together(seen: tuple[Play, ...], last: Play | None, taken: set[Card], winner: str) -> Trick:
    """A trick, from its first plays and its four cards. The winner played the highest of the suit led."""
    leader, led = seen[0]
    known = dict(seen)
    known.setdefault(winner, max((card for card in taken if card.suit == led.suit), default=led))
    if last and last.card in taken:
        known.setdefault(last.seat, last.card)
    order = [SEATS[(SEATS.index(leader) + after) % len(SEATS)] for after in range(len(SEATS))]
    unplaced = sorted(taken - {*known.values()})
    if len(unplaced) == 1:
        known = dict.fromkeys(order, unplaced.pop()) | known
    return Trick(tuple(Play(seat, known[seat]) for seat in order if seat in known), winner, tuple(unplaced))
