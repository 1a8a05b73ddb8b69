"""The names of a model's checkpoints: LoRA adapters on a server, or files of weights for a local model."""

import re
from collections.abc import Iterable
from pathlib import Path

# What an entry's `adapter` may be, beside a checkpoint's own name.
NEWEST = "newest"
BASE = "base"

_STEP = re.compile(r"step[-_]?(\d+)$")
_WEIGHTS_FILE = re.compile(r"step[-_]\d+\.safetensors")


def step_of(name: str) -> int | None:
    """The N of a name that ends in step_N."""
    return int(step[1]) if (step := _STEP.search(name)) else None


def by_step(names: Iterable[str]) -> dict[int, str]:
    return {step: name for name in names if (step := step_of(name)) is not None}


def weights_in(folder: Path | None) -> list[str]:
    """The checkpoints that a trainer has saved in a weights_dir, by their files' names less the suffix."""
    paths = folder.iterdir() if folder and folder.is_dir() else ()
    return [path.stem for path in paths if _WEIGHTS_FILE.fullmatch(path.name)]
