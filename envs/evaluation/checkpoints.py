"""A folder with an evaluation for each of a list of checkpoints, and the summary of them all."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from envs.core.disk import writing
from envs.core.record import Stored
from envs.core.seeds import derive_seed
from envs.evaluation.comparison import Pair, compare
from envs.evaluation.folder import EvaluationFolder
from envs.evaluation.match_folder import ResultsFolder
from envs.evaluation.samples import Sample
from proxy.errors import SetupError

CHECKPOINTS_VERSION = 1
_SUMMARY = "checkpoints.json"


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's evaluation, as its folder has it."""

    name: str
    step: int | None
    path: Path
    metrics: dict[str, Any]
    samples: list[Sample]


class _Named(Stored):
    name: str


class _Listing(Stored):
    """The part of checkpoints.json that is read back."""

    format: Literal["turnhall.checkpoints"]
    checkpoints: list[_Named]


class CheckpointsFolder(ResultsFolder):
    """The folder that holds checkpoints.json, and an ordinary evaluation's folder for each checkpoint."""

    noun = "list of checkpoints"

    def names(self) -> list[str]:
        """Those that were in the last summary."""
        others = ("evaluation.json", "tournament.json")
        listing = self._read_heading(_SUMMARY, _Listing, CHECKPOINTS_VERSION, others)
        return [each.name for each in listing.checkpoints] if listing else []

    def adapters(self) -> list[str]:
        """The policy's checkpoints that have an evaluation here, whether or not the last summary had them."""
        found = []
        for path in sorted(self.path.glob("*/evaluation.json")):
            with suppress(SetupError):  # Evaluating it again will name a damaged one.
                identity = EvaluationFolder(path.parent).identity()
                if identity and (name := identity.policy.get("adapter")) and self.of(name).path == path.parent:
                    found.append(name)
        return found

    def cost(self) -> float:
        """Of every evaluation here."""
        return sum(EvaluationFolder(path.parent).cost() for path in self.path.glob("*/records"))

    def of(self, name: str) -> EvaluationFolder:
        # A name is the user's text, so a folder's takes only what is safe of it, and then a hash.
        safe = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:64]
        return EvaluationFolder(self.path / (name if safe == name else f"{safe}-{derive_seed(name) % 16**6:06x}"))

    def open(self, name: str, step: int | None) -> Checkpoint | None:
        folder = self.of(name)
        metrics = folder.metrics()
        return Checkpoint(name, step, folder.path, metrics, folder.samples()) if metrics else None

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        with writing(self.path):
            self.replace(_SUMMARY, json.dumps(summary, indent=2))


def summary_of(
    game: str, checkpoints: Sequence[Checkpoint], pairs: Callable[[Checkpoint, Checkpoint], Sequence[Pair]]
) -> dict[str, Any]:
    """The contents of checkpoints.json. `pairs` gives the matches on which two can be compared."""

    def against(other: Checkpoint, own: Checkpoint) -> dict[str, Any] | None:
        if not (shared := other is not own and pairs(other, own)):
            return None
        comparison = compare(shared, only="avg_score")
        names = ("difference", "difference_low", "difference_high")
        return dict(zip(names, comparison.differences["avg_score"], strict=True)) | {"verdict": comparison.verdict}

    entries = [
        {
            "name": own.name,
            "step": own.step,
            "folder": own.path.name,
            "complete": own.metrics["complete"],
            "results": own.metrics["results"]["all"],
            "against_first": against(checkpoints[0], own),
            "against_previous": against(checkpoints[max(0, place - 1)], own),
        }
        for place, own in enumerate(checkpoints)
    ]
    return {"format": "turnhall.checkpoints", "version": CHECKPOINTS_VERSION, "game": game, "checkpoints": entries}
