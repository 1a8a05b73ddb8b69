"""Diplomacy's commands, with each match begun from the state in start.json."""

import json
from dataclasses import replace
from pathlib import Path

from envs.diplomacy.spec import SPEC
from turnhall import main


def _open(config, prompts, seed, start):
    return SPEC.open(config, prompts, seed, {"state": json.loads(Path("start.json").read_text())})


if __name__ == "__main__":
    main(replace(SPEC, open=_open))
