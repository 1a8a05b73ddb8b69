"""A tournament's page: ratings, cross-play and measures, from which links lead to the matches."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from envs.core.drawing import Drawing
from envs.core.game import Seat
from envs.viewer.folder import claim, save
from envs.viewer.pages import render, write_match_pages

_PAGE = "leaderboard.html"
_MATCHES = "matches"
# For each two entrants. So a long tournament's pages stay quick to write.
_MOST_LISTED = 30


class Played(NamedTuple):
    """A match that is over: its record, its entrants and their scores, and why it is void, if it is."""

    path: Path
    entrants: Mapping[Seat, str]
    scores: Mapping[Seat, float]
    void: str


def write_leaderboard(
    out: Path,
    standings: Mapping[str, Any],
    measures: Mapping[str, Sequence[str]],
    matches: Sequence[Played],
    drawing: Drawing | None,
) -> Path:
    """Writes the page, and those of the matches that it lists. `standings` is what ratings.json holds."""
    names = list(standings["ratings"])
    # By the places of two entrants, the better first.
    meetings: dict[tuple[int, int], list[Played]] = defaultdict(list)
    for match in (match for match in matches if not match.void):
        for pair in itertools.combinations(sorted(map(names.index, set(match.entrants.values()))), 2):
            meetings[pair].append(match)
    voids = [match for match in matches if match.void][:_MOST_LISTED]
    listed = {match.path: None for some in (*meetings.values(), voids) for match in some[:_MOST_LISTED]}
    claim(out, [_PAGE])
    pages = write_match_pages(list(listed), out / _MATCHES, game=standings["game"], drawing=drawing, home=f"../{_PAGE}")
    ends = [own[end] for own in standings["ratings"].values() for end in ("rating_low", "rating_high") if own[end]]
    least, most = min(ends, default=0), max(ends, default=0)
    page = render(
        _PAGE,
        **{**standings, "measures": measures},
        names=names,
        meetings=meetings,
        voids=voids,
        most_listed=_MOST_LISTED,
        links={path: f"{_MATCHES}/{name}" for path, name in pages.items()},
        place=lambda rating: round(100 * (rating - least) / (most - least or 1), 1),
    )
    return save(out / _PAGE, page)
