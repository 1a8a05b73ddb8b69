"""Who sits where."""

import itertools
from collections.abc import Sequence

from envs.core.config.parts import POLICY, SeatSettings
from envs.core.game import Seat


def trained_seats(env: SeatSettings, seats: Sequence[Seat], cohort: int) -> tuple[Seat, ...]:
    """The policy's seats in the cohort of that number."""
    return (seats[cohort % len(seats)],) if env.training_seats == ("rotate",) else env.training_seats


def seat_players(seats: Sequence[Seat], policy_seats: Sequence[Seat], lineup: Sequence[str]) -> dict[Seat, str]:
    """Each seat's player by name. The line-up fills the seats that are not the policy's, in turn."""
    opponents = itertools.cycle(lineup)
    return {
        seat: POLICY if seat in policy_seats else next(opponents) for seat in seats if lineup or seat in policy_seats
    }
