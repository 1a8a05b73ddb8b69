"""The page of a model's checkpoints: one curve of the score, and one table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from envs.viewer.folder import claim, save
from envs.viewer.pages import render
from envs.viewer.results import round_ends

_PAGE = "curve.html"
# On a phone, a letter of a name takes so many hundredths of the curve's width.
_LETTER_WIDTH = 2.6
_LONGEST_LABEL = 12


def write_curve(out: Path, summary: Mapping[str, Any], header: Sequence[str], rows: Sequence[Sequence[str]]) -> Path:
    """Writes the page. `summary` is what checkpoints.json holds, and the table is as the terminal has it."""
    scored = [each for each in summary["checkpoints"] if each["results"].get("avg_score") is not None]
    scores = [[each["results"][f"avg_score{end}"] for end in ("", "_low", "_high")] for each in scored]
    scores = [[mean if value is None else value for value in (mean, *span)] for mean, *span in scores]
    least, most = round_ends(min(map(min, scores), default=0), max(map(max, scores), default=0))
    # Steps lie as far apart as they are. Anything else is spaced evenly, in the order given.
    steps = [each["step"] for each in scored]
    places = steps if None not in steps and steps == sorted(set(steps)) else range(len(scored))
    across = [4 + 92 * (place - places[0]) / (places[-1] - places[0] or 1) for place in places]
    labels = _labels([each["name"] for each in scored], across)
    points = [
        {"name": each["name"], "label": label, "x": x, "y": [_height(value, least, most) for value in score]}
        for each, label, x, score in zip(scored, labels, across, scores, strict=True)
    ]
    ticks = {f"{value:z.4g}": _height(value, least, most) for value in (least, (least + most) / 2, most)}
    claim(out, [_PAGE])
    return save(out / _PAGE, render(_PAGE, game=summary["game"], points=points, ticks=ticks, header=header, rows=rows))


def _labels(names: Sequence[str], across: Sequence[float]) -> list[str]:
    """What stands under each point: the end of its name, where a step is, or nothing if that has no room."""
    labels, taken = [], float("-inf")
    for name, x in zip(names, across, strict=True):
        label = name if len(name) <= _LONGEST_LABEL else f"…{name[1 - _LONGEST_LABEL :]}"
        reach = _LETTER_WIDTH * (len(label) + 1) / 2
        has_room = x - reach >= taken
        labels.append(label if has_room else "")
        taken = x + reach if has_room else taken
    return labels


def _height(value: float, least: float, most: float) -> float:
    """In hundredths from the top. The lowest tenth is for the names."""
    return 90 * (most - value) / (most - least)
