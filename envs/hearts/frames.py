"""A deal's frames, the same from our engine and from a server. A hand that was never seen is left out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from envs.core.game import Frame
from envs.hearts.cards import Card, Play, names
from envs.hearts.view import Piles

# At a server, `late` and `failed` are the duck bot's cards, in place of a reply that did not come.
Cause = Literal["chosen", "forced", "late", "failed"]


class Played(NamedTuple):
    """A card that was played, as a frame lists it: in which trick, by which seat, and why."""

    trick_number: int
    seat: str
    card: Card
    cause: Cause


def frame_of(
    hands: Mapping[str, Iterable[Card]],
    trick: Sequence[Play],
    piles: Piles,
    penalties: Mapping[str, int],
    played: Sequence[Played],
) -> Frame:
    """A deal's frame.

    `played` is what has been seen since the last frame: a seat's card, and the forced ones after it.
    """
    return {
        "hands": {seat: names(hand) for seat, hand in hands.items()},
        "trick": [{"seat": seat, "card": str(card)} for seat, card in trick],
        "piles": {seat: names(pile) for seat, pile in piles.items()},
        "penalties": dict(penalties),
        "played": [each._asdict() | {"card": str(each.card)} for each in played],
    }
