"""From the points taken to penalties, places and scores."""

from collections.abc import Mapping

from envs.core.game import Standing
from envs.hearts.cards import SEATS, TRICKS, points
from envs.hearts.view import Piles

ALL_POINTS = 26


def penalties_so_far(piles: Piles) -> dict[str, int]:
    """Each seat's penalty for the cards taken so far.

    The moon counts as soon as it is shot, so that a fork is credited with it and not the one after.
    """
    taken = {seat: points(pile) for seat, pile in piles.items()}
    return {seat: ALL_POINTS - own for seat, own in taken.items()} if ALL_POINTS in taken.values() else taken


def tricks_taken(piles: Piles) -> int:
    return sum(map(len, piles.values())) // len(SEATS)


def standings(penalties: Mapping[str, int], piles: Piles, first_trick: int = 0) -> dict[str, Standing]:
    """Each seat's score and statistics. Tied seats share the better place.

    `first_trick` is how many tricks were taken before the match began.
    """
    tricks, result = tricks_taken(piles), {}
    for seat, penalty in penalties.items():
        place = 1 + sum(other < penalty for other in penalties.values())
        stats = {
            "turns": float(tricks - first_trick),
            "penalty": float(penalty),
            "place": float(place),
            "moon": points(piles[seat]) == ALL_POINTS,
        }
        result[seat] = Standing({"penalty": 0.0 - penalty}, won=tricks == TRICKS and place == 1, stats=stats)
    return result
