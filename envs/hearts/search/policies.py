"""The quick ways of choosing a card in a playout. None looks at another seat's hand.

`best` is the card that is winning the trick and `led` is its suit. Both are 0 for the seat that leads.
"""

from envs.core.compiled import compiled
from envs.hearts.search.bits import HEARTS, POINT_CARDS, QUEEN, highest, highest_ranked, lowest, lowest_ranked


@compiled
def ducking_card(legal: int, led: int, best: int, to_come: int) -> int:
    """The card that `duck` plays, with this many seats to come after it."""
    harmless = legal & ~QUEEN or legal
    if not led:
        return lowest_ranked(harmless)
    if not legal & led:
        return legal & QUEEN or highest_ranked(legal & HEARTS or legal)
    if legal & best - 1:
        return highest(legal & best - 1)
    return lowest(harmless) if to_come else highest(harmless)


@compiled
def shooting_card(legal: int, led: int, best: int, trick: int, to_come: int) -> int:
    """A card for a seat that is out to take all 26 points."""
    if not led:
        return highest_ranked(legal)
    if not legal & led:
        return lowest_ranked(legal & ~POINT_CARDS or legal)
    winners = legal & -best
    if not winners or not (to_come or trick & POINT_CARDS):
        return lowest(legal & ~QUEEN or legal)
    return highest(winners) if to_come else lowest(winners)
