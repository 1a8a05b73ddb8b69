"""What a seat sees. Except for past tricks, which a hearts-gym server shows only in part, it is what one sends."""

from collections.abc import Mapping
from dataclasses import dataclass

from envs.hearts.cards import HEARTS, TRICKS, Card, Play, Trick

Piles = Mapping[str, tuple[Card, ...]]


@dataclass(frozen=True, slots=True)
class View:
    """What a seat may see when it is to play: its hand, the trick, each seat's pile of taken cards, and what is legal.

    Hand, piles and legal cards are sorted, so only `past` tells who played a card that has been taken.
    """

    seat: str
    hand: tuple[Card, ...]
    trick: tuple[Play, ...]
    piles: Piles
    legal: tuple[Card, ...]
    # The table's optional rules, for a bot that looks ahead. The defaults are a hearts-gym server's.
    qs_breaks_hearts: bool = False
    no_pts_on_first_trick: bool = False
    past: tuple[Trick, ...] = ()

    @property
    def trick_number(self) -> int:
        return TRICKS + 1 - len(self.hand)

    @property
    def turn(self) -> str:
        """This moment's name, such as `T3-EAST`.

        It goes by seat and not by place in the trick, so that a bot's draws stay the same when the lead differs.
        """
        return f"T{self.trick_number}-{self.seat}"

    @property
    def played(self) -> list[Card]:
        return [*(card for pile in self.piles.values() for card in pile), *(play.card for play in self.trick)]

    @property
    def heart_played(self) -> bool:
        return any(card.suit == HEARTS for card in self.played)
