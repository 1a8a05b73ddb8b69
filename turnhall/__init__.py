"""Reinforcement-learning environments in which language models play multi-agent games. Begin with `Arena`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envs import (
        EnvConfig,
        GameSpec,
        Message,
        Own,
        Public,
        Reading,
        Record,
        Rejection,
        SetupError,
        Standing,
        check_game,
        main,
        read_record,
    )
    from envs.core.extras import require
    from envs.core.game import Decision, Game
    from envs.evaluation.flatten import flatten
    from envs.run.arena import Arena
    from envs.run.batched_arena import BatchedArena
    from envs.training.batch_report import GradientWatch, metrics, why_no_gradient
    from envs.training.episodes import Episode, advantages
    from envs.training.rows import Row
    from proxy.callables import Ask, Sampled
    from proxy.errors import GaveUp

__all__ = [
    "Arena",
    "Ask",
    "BatchedArena",
    "Decision",
    "EnvConfig",
    "Episode",
    "Game",
    "GameSpec",
    "GaveUp",
    "GradientWatch",
    "Message",
    "Own",
    "Public",
    "Reading",
    "Record",
    "Rejection",
    "Row",
    "Sampled",
    "SetupError",
    "Standing",
    "advantages",
    "check_game",
    "flatten",
    "main",
    "metrics",
    "read_record",
    "require",
    "why_no_gradient",
]

# Each is imported when it is first used. Any that is not listed here is in `envs`.
_HOMES = {
    "Arena": "envs.run.arena",
    "Ask": "proxy.callables",
    "BatchedArena": "envs.run.batched_arena",
    "Decision": "envs.core.game",
    "Episode": "envs.training.episodes",
    "Game": "envs.core.game",
    "GaveUp": "proxy.errors",
    "GradientWatch": "envs.training.batch_report",
    "Row": "envs.training.rows",
    "Sampled": "proxy.callables",
    "advantages": "envs.training.episodes",
    "flatten": "envs.evaluation.flatten",
    "metrics": "envs.training.batch_report",
    "require": "envs.core.extras",
    "why_no_gradient": "envs.training.batch_report",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'turnhall' has no attribute {name!r}")
    _check_not_hidden()
    globals()[name] = value = getattr(importlib.import_module(_HOMES.get(name, "envs")), name)
    return value


def __dir__() -> list[str]:
    return __all__


def _check_not_hidden() -> None:
    """Our code is in packages with common names, which a user's own files may hide."""
    for package in ("envs", "proxy"):
        spec = sys.modules[package].__spec__ if package in sys.modules else importlib.util.find_spec(package)
        ours = Path(__file__).resolve().parents[1] / package
        if not (spec and spec.origin and Path(spec.origin).resolve().parent == ours):
            theirs = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
            raise ImportError(
                f"turnhall needs its package `{package}` at {ours}, but {theirs or 'another module'} hides it. "
                "Rename that, or start Python with -P or from another folder."
            )


_check_not_hidden()
