"""How a match ended, in words. It reads only the record's last line, so it serves any game."""

from collections.abc import Sequence
from typing import NamedTuple

from envs.core.drawing import listed
from envs.core.game import Seat
from envs.core.record import End, Record, Setup
from envs.viewer.summaries import Summary


class Ending(NamedTuple):
    """Who won or did best, and anything else that the scores cannot be understood without."""

    headline: str
    notes: list[str]


def ending_of(record: Record, match: Summary) -> Ending:
    if not (record.finished and record.end):
        return Ending(f"{match.status.capitalize()}, and not scored", [match.reason])
    winners = [seat for seat, outcome in record.outcomes.items() if outcome.won]
    if winners:
        headline = f"{_named(winners, match)} won"
    elif not match.best:
        headline = "No seat was scored"
    elif match.all_tie:
        headline = "All scored alike"
    else:
        headline = f"{_named(match.best, match)} scored most"
    return Ending(headline, [note for note in _notes(record.setup, record.end, is_won=bool(winners)) if note])


def _notes(setup: Setup, end: End, *, is_won: bool) -> list[str]:
    if setup.draws:
        return ["This fork is one decision, and its scores are the value of that decision."]
    if end.snapshot is None:
        cause = end.reason or ("" if is_won else "Nobody won outright.")
    elif setup.horizon:
        cause = (
            f"Its horizon of {setup.horizon} turn{'s' * (setup.horizon > 1)} ended this fork. The game was not over."
        )
    else:
        cause = "Play stopped here. The game was not over."
    return [cause, "Each score is what the seat gained since the fork began." if setup.start or setup.horizon else ""]


def _named(seats: Sequence[Seat], match: Summary) -> str:
    return listed([f"{seat} ({player})" if (player := match.players.get(seat)) else seat for seat in seats])
