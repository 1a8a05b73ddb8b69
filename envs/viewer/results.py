"""An evaluation's metrics.json, laid out as charts."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from envs.core.evaluation_format import EVALUATION_FORMAT, EVALUATION_VERSION
from envs.core.record import too_new

log = logging.getLogger(__name__)

# These come first, in this order. Any other metric follows, titled by its name.
_TITLES = {
    "avg_score": "Score",
    "win_rate": "Wins",
    "top_rate": "Top of the board",
    "survival_rate": "Survival",
    "avg_centers": "Centres",
    "avg_sum_of_squares": "Sum of squares",
    "invalid_share": "Invalid share",
    "avg_tokens": "Tokens a match",
}
_FEWEST_FOR_AN_INTERVAL = 3

Metrics = Mapping[str, Any]


class _Saved(BaseModel):
    """The parts of an evaluation's metrics.json that the index shows."""

    game: str
    complete: bool = True
    steps: tuple[int, int] | None = None
    config_general: dict[str, Any] = Field(default_factory=dict)
    results: dict[str, dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Bar:
    """One group's value in a chart, with its confidence interval. `at` and `span` are in hundredths of the axis."""

    group: str
    kind: str
    label: str
    value: str = ""
    interval: str = ""
    at: float | None = None
    span: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True)
class Chart:
    """A bar chart of one metric, with a bar for each group of results and labels for the ends of its axis."""

    title: str
    bars: list[Bar]
    ends: tuple[str, str]


@dataclass(frozen=True, slots=True)
class Evaluation:
    """One evaluation as the index shows it: its folder, its saved metrics, and their charts."""

    folder: str
    saved: _Saved
    charts: list[Chart]


def read_evaluations(folder: Path, game: str) -> tuple[list[Evaluation], list[str]]:
    """The evaluations under a folder, and why any is left out. Other programs' metrics are passed over."""
    evaluations, problems = [], []
    for path in sorted(path for path in folder.rglob("metrics.json") if path.is_file()):
        saved = _read(path)
        if isinstance(saved, str):
            problems.append(f"{path} {saved}")
            log.warning("No charts: %s", problems[-1])
        elif saved and saved.game == game:
            name = path.parent.relative_to(folder)
            evaluations.append(Evaluation(name.as_posix() if name.parts else "", saved, list(_charts(saved.results))))
    return evaluations, problems


def _read(path: Path) -> _Saved | str | None:
    """A file's metrics; or why they cannot be shown; or None if the file is another program's."""
    try:
        data = json.loads(path.read_bytes())
        if not isinstance(data, dict) or data.get("format") != EVALUATION_FORMAT:
            return None
        if isinstance(version := data.get("version"), int) and version > EVALUATION_VERSION:
            return too_new(version, EVALUATION_VERSION)
        return _Saved.model_validate(data)
    except OSError as error:
        return f"cannot be read: {error.strerror}. Check its permissions."
    except ValueError:
        return "is damaged. Run the evaluation again in that folder to write it afresh."


def _charts(results: Mapping[str, Metrics]) -> Iterator[Chart]:
    present = (name for metrics in results.values() for name in metrics)
    for name in dict.fromkeys([*_TITLES, *present]):
        is_metric = not name.startswith("num_") and not name.endswith(("_low", "_high"))
        # Such as a bot's tokens: 0 in every match.
        is_metric &= name == "avg_score" or any(m.get(name) or m.get(f"{name}_high") for m in results.values())
        if is_metric and any(_number(metrics.get(name)) is not None for metrics in results.values()):
            yield _chart(name, results)


def _chart(name: str, results: Mapping[str, Metrics]) -> Chart:
    rows = {group: _estimate(name, metrics) for group, metrics in results.items()}
    numbers = [number for row in rows.values() for number in row if number is not None]
    is_share = name.endswith(("_rate", "_share"))
    least, most = round_ends(min(0, *numbers), max(0, *numbers))

    def spell(number: float) -> str:
        if is_share:
            return f"{number:z.0%}" if most > 0.2 else f"{number:z.1%}"
        return f"{number:z,.{0 if most - least >= 1000 else 2 if most - least > 1 else 3}f}"

    def place(number: float) -> float:
        return round(100 * (number - least) / (most - least), 1)

    bars = []
    for group, (value, low, high) in rows.items():
        kind, _, label = group.partition(":")
        if value is None:
            bars.append(Bar(group, kind, label or kind))
        elif low is None or high is None:
            bars.append(Bar(group, kind, label or kind, spell(value), at=place(value)))
        else:
            interval, span = f"{spell(low)} to {spell(high)}", (place(low), place(high))
            bars.append(Bar(group, kind, label or kind, spell(value), interval, place(value), span))
    ends = [f"{100 * end:g}%" if is_share else f"{end:,.10g}" for end in (least, most)]
    return Chart(_TITLES.get(name, name.replace("_", " ").capitalize()), bars, (ends[0], ends[1]))


def _estimate(name: str, metrics: Metrics) -> tuple[float | None, float | None, float | None]:
    """A metric's mean and interval. One of no width, or from too few matches, would claim what nobody knows."""
    value, low, high = (_number(metrics.get(name + end)) for end in ("", "_low", "_high"))
    is_known = low != high and (_number(metrics.get("num_completed")) or 0) >= _FEWEST_FOR_AN_INTERVAL
    return (value, low, high) if is_known else (value, None, None)


def round_ends(least: float, most: float) -> tuple[float, float]:
    """The ends of an axis that covers this range, at round numbers."""
    if least == most:
        return 0, 1
    unit = 10.0 ** math.floor(math.log10((most - least) / 2))
    return math.floor(least / unit) * unit, math.ceil(most / unit) * unit


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
