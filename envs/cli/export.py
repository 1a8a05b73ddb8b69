"""`export`: a record as the saved game that the game's other tools read."""

import json
from pathlib import Path
from typing import Any

from envs.core.record import read_record
from envs.core.spec import GameSpec
from proxy.errors import SetupError


def export(spec: GameSpec[Any], path: Path, out: Path) -> None:
    assert spec.export
    record = read_record(path)
    if record.setup.game != spec.name:
        raise SetupError(f"{path} is a record of {record.setup.game}. Export it with that game's command.")
    saved = spec.export(record)
    content = saved if isinstance(saved, str | bytes) else json.dumps(saved) + "\n"
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with out.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    except FileExistsError:
        raise SetupError(f"{out} exists, and is left as it is. Name a new file after --out.") from None
    print(f"Wrote {out}")
