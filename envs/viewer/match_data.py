"""All that a match's page shows, as the JSON that its script reads."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from envs.core.drawing import Drawing, Picture
from envs.core.game import Frame, Seat
from envs.core.record import Call, End, Move, Record
from envs.viewer.cohorts import Placing, Turn, partings, placings
from envs.viewer.summaries import Summary

Json = dict[str, Any]

_SPARE_COLOURS = ("#2a6fc9", "#d9622b", "#2b9440", "#9552b5", "#c7365f", "#12959c", "#a67c00", "#5c5750")
_NO_START = Picture("", "The record ends before the match began")


def match_data(record: Record, drawing: Drawing, match: Summary) -> Json:
    frames = [record.start.frame, *(step.frame for step in record.steps)] if record.start else []
    return {
        "shared": drawing.shared_markup(),
        "seats": list(_seats(record, drawing, match)),
        "steps": list(_steps(record, drawing, frames)),
        "series": _series(drawing, frames),
        "reviews": _reviews(record.end) if record.end else [],
    }


def cohort_data(
    match: Summary, cohort: Sequence[Summary], turns: Mapping[Path, list[Turn]], link: Callable[[Summary], str | None]
) -> Json:
    """The cohort's ranking for each of the policy's seats, and the match's own choices where others part from it."""
    own = turns.get(match.path, [])
    parted = {path: partings(own, theirs) for path, theirs in turns.items()}
    steps = {found.step for each in parted.values() for found in each}

    def row(placing: Placing) -> Json:
        return {
            "match": placing.match.match_id,
            "page": link(placing.match),
            "own": placing.match is match,
            "score": placing.score,
            "rank": placing.rank,
            "advantage": placing.advantage,
            "partings": [
                {"step": step, "seats": seats, **_turn(theirs, seats)}
                for step, seats, theirs in parted.get(placing.match.path, ())
            ],
        }

    return {
        "rankings": {seat: [*map(row, ranked)] for seat in match.seats if len(ranked := placings(cohort, seat)) > 1},
        "own": {step: _turn(own[step], own[step].choices) for step in sorted(steps)},
    }


def _turn(turn: Turn, seats: Container[Seat]) -> Json:
    return {"turn": turn.name, "choices": {seat: own._asdict() for seat, own in turn.choices.items() if seat in seats}}


def _seats(record: Record, drawing: Drawing, match: Summary) -> Iterator[Json]:
    for (seat, player), spare in zip(match.players.items(), itertools.cycle(_SPARE_COLOURS)):
        outcome = record.outcomes.get(seat)
        yield {
            "name": seat,
            "player": player,
            "policy": seat in match.seats,
            "colour": drawing.colours.get(seat, spare),
            "outcome": outcome and outcome.model_dump(),
        }


def _steps(record: Record, drawing: Drawing, frames: Sequence[Frame]) -> Iterator[Json]:
    """Each step from the position in which it was decided, and then the position at the end."""
    calls = defaultdict(list)
    for call in record.calls:
        calls[call.turn].append(call)
    for step, before in zip(record.steps, frames, strict=False):
        picture = drawing.draw(before, step.frame)
        yield _step(step.turn, picture, step.moves, calls.pop(step.turn, []), step.frame)
    # A match that broke off leaves the calls of a step that was never played.
    unplayed = [call for turn in calls.values() for call in turn]
    yield _step("end", drawing.draw(frames[-1], None) if frames else _NO_START, {}, unplayed, {})


def _step(turn: str, picture: Picture, moves: Mapping[Seat, Move], calls: Sequence[Call], frame: Frame) -> Json:
    return {
        "turn": turn,
        "caption": picture.caption,
        "markup": picture.markup,
        "events": list(picture.events),
        "press": _texts(frame.get("press"), "sender", "recipient", "text", "terms"),
        "deals": _texts(frame.get("deals"), "sender", "recipient", "kind", "terms") or [],
        "promises": _texts(frame.get("promises"), "seat", "toward", "verdict", "terms", "orders", "gain", "loss") or [],
        "deeds": [
            {"seat": seat, "text": deed.text, "remark": deed.remark, "failed": deed.failed}
            for seat, deeds in picture.deeds.items()
            for deed in deeds
        ],
        "moves": [{"seat": seat, **move.model_dump()} for seat, move in moves.items()],
        "calls": [*map(_call, calls)],
    }


def _call(call: Call) -> Json:
    # An outside harness's call that is not trained on stands in no row, and holds its whole conversation.
    stands_alone = call.tokens is None and call.turn.startswith("call ")
    return call.model_dump(exclude={"kind", "tokens", "replica", "seed"}) | ({"row": None} if stands_alone else {})


def _texts(items: Sequence[Json] | None, *keys: str) -> list[Json] | None:
    def text(value: object) -> str:
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

    return None if items is None else [{key: text(item.get(key, "")) for key in keys} for item in items]


def _reviews(end: End) -> list[Json]:
    worst = end.worst_reviews()
    return [review.model_dump() | {"worst": review in worst} for review in end.reviews or ()]


def _series(drawing: Drawing, frames: Sequence[Frame]) -> list[Json]:
    """The data of the page's charts. A line has a value for each frame, or None where the frame gives none."""
    values = [drawing.series(frame) for frame in frames]
    return [
        {
            "title": title,
            "lines": [
                {"seat": seat, "values": [charts.get(title, {}).get(seat) for charts in values]}
                for seat in dict.fromkeys(seat for charts in values for seat in charts.get(title, {}))
            ],
        }
        for title in dict.fromkeys(title for charts in values for title in charts)
    ]
