"""A finished harness's scores. Without valid ones its match is void."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from envs.core.game import Seat, Standing
from envs.core.importing import import_function
from proxy.errors import GaveUp, first_problem

RESULT = "result.json"
MAX_BYTES = 1024 * 1024

_SCORES = TypeAdapter(dict[str, Annotated[float, Field(allow_inf_nan=False, ge=-1e12, le=1e12)]])


def read_scores(folder: Path, scorer: str | None, needed: Sequence[Seat]) -> dict[Seat, float]:
    try:
        if scorer:
            scores = _SCORES.validate_python(_scored_by(scorer, folder))
        else:
            scores = _SCORES.validate_json(_result_text(folder / RESULT), strict=True)
    except ValidationError as error:
        cause = first_problem(error)
        raise GaveUp(f"the result is not an object of seat to number ({cause})") from None
    if missing := [seat for seat in needed if seat not in scores]:
        raise GaveUp(f"the result has no score for {missing[0]}, only for: {', '.join(scores)[:200]}")
    return scores


def standings_of(scores: Mapping[Seat, float], stats: Mapping[str, float]) -> dict[Seat, Standing]:
    """A harness's scores as standings, in which the highest score alone is a win.

    Every scored name competes, since a harness may have players of its own.
    """
    top = max(scores.values())
    best = [seat for seat, score in scores.items() if score == top]
    return {seat: Standing({"harness": score}, best == [seat], stats) for seat, score in scores.items()}


def _scored_by(scorer: str, folder: Path) -> object:
    function = import_function("scorer", scorer)
    try:
        return function(folder)
    except (Exception, SystemExit) as error:  # It reads what a failed match may not have written.
        raise GaveUp(f"the scorer {scorer} raised {type(error).__name__}: {error}") from None


def _result_text(path: Path) -> str:
    if not path.is_file():
        raise GaveUp("the harness wrote nothing at TURNHALL_RESULT, and no scorer is set")
    if path.stat().st_size > MAX_BYTES:
        raise GaveUp(f"the result is over {MAX_BYTES >> 20} MiB")
    return path.read_text(encoding="utf-8-sig", errors="replace")
