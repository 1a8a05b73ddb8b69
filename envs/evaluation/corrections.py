"""The corrections that have changed how an evaluation is played or scored.

An evaluation stores its `revision`: how many of these there were when it was last played. One that a later correction
touches still opens, but it is not extended, and not compared without a warning. Add new ones at the end.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envs.evaluation.identity import Identity
from proxy.endpoint import UNNAMED_MODEL


@dataclass(frozen=True)
class Correction:
    """One change to scores, prompts or rows."""

    # What is different since, for the user.
    change: str
    # Whether it bears on an older evaluation, given that one's identity and stored config, and a newer identity.
    touches: Callable[[Identity, Mapping[str, Any], Identity], bool]


def _missed_the_served_tokenizer(old: Identity, old_config: Mapping[str, Any], new: Identity) -> bool:
    name, entries = old.policy.get("model_name", ""), old_config.get("openai") or [{}]
    named = old.policy.get("tokenizer_name") or entries[0].get("tokenizer_name") or "/" in name or Path(name).is_dir()
    return (
        old.transcript == "fresh" and not named and new.tokenizer is not None and name in (UNNAMED_MODEL, new.tokenizer)
    )


CORRECTIONS = (
    Correction(
        "a policy whose tokenizer is known only from its server now gets the prompts and rows of training, "
        "where it used to get chat text, afresh at each decision",
        _missed_the_served_tokenizer,
    ),
)
REVISION = len(CORRECTIONS)


def corrections_between(old: Identity, old_config: Mapping[str, Any], new: Identity) -> list[str]:
    """What was corrected after `old` was played and before `new` was, so far as it bears on them."""
    known = [each.change for each in CORRECTIONS[old.revision : new.revision] if each.touches(old, old_config, new)]
    unknown = new.revision > max(old.revision, REVISION)
    return known + ["a later release than this one has changed something; upgrade turnhall to learn what"] * unknown
