"""The folder that pages go to. It may hold the user's own files."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from envs.viewer.summaries import Summary
from proxy.errors import SetupError

INDEX = "index.html"
# Every page of ours begins so, and no other file is ever replaced.
SIGNATURE = '<!doctype html>\n<meta name="generator" content="turnhall replay">\n'
_LONGEST_NAME = 100


def page_names(matches: Sequence[Summary]) -> dict[Path, str]:
    """Each record's page name, which stays inside the folder and is its own even where case is ignored."""
    names, taken = {}, {INDEX}
    for match in matches:
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", match.match_id)[:_LONGEST_NAME].strip("_-") or "match"
        name, copies = f"{stem}.html", 1
        while name.lower() in taken:
            copies += 1
            name = f"{stem}.{copies}.html"
        taken.add(name.lower())
        names[match.path] = name
    return names


def claim(out: Path, names: Iterable[str]) -> None:
    """Makes the folder, and refuses, before any page is written, if a name is taken by a file that is not ours."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name in names:
            if os.path.lexists(out / name) and not _is_ours(out / name):
                raise SetupError(f"{out / name} exists and is not a replay page. Move it, or change --out.")
    except OSError as error:
        raise _unwritable(out, error) from None


def save(path: Path, page: str) -> Path:
    """Writes a page whole or not at all: one that lost its signature would be refused the next time."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        try:
            draft.write_bytes((SIGNATURE + page).encode(errors="replace"))
            return draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path.parent, error) from None


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE.encode()


def _unwritable(out: Path, error: OSError) -> SetupError:
    return SetupError(f"Cannot write pages to {out}: {error.strerror}. Name a writable folder with --out.")
