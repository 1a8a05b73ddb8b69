"""The folder that pages go to. It may hold the user's own files."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from envs.core.record import MAX_LINE_BYTES, is_record
from proxy.errors import SetupError

INDEX = "index.html"
# Every page of ours begins so, and no other file is ever replaced.
SIGNATURE = '<!doctype html>\n<meta name="generator" content="turnhall replay">\n'
# A match's page goes on with how many bytes of its file it shows, and their digest.
_STAMP = '<meta name="source" content="{} {}">\n'
_LONGEST_STAMP = 128
_LONGEST_NAME = 100
_LINES_TO_A_FIRST_CALL = 16


def page_name(source: Path, out: Path, number: int = 0) -> str:
    """The name of the page of a file's match, which is no other's, whatever else is replayed into the folder.

    Match ids repeat from one evaluation to the next, so it has a digest of the file's place and of what it holds.
    A match that was played again in a file's place may even begin as the old one did, and then takes the next name.
    """
    fingerprint = _fingerprint(source)
    digests = (_digest(source, out, fingerprint, b"%d %d" % (number, again)) for again in itertools.count())
    names = (f"{_stem(source.stem)}.{digest}.html" for digest in digests)
    return next(name for name in names if not _shows_another_match(out / name, source))


def stamp(source: Path, size: int = -1) -> str:
    """The line by which a page is known to be of this file, or of its first `size` bytes. Empty if that is gone."""
    with suppress(OSError), source.open("rb") as file:
        shown = file.read(size)
        return _STAMP.format(len(shown), hashlib.sha256(shown).hexdigest())
    return ""


def index_name(source: Path, out: Path, game: str) -> str:
    """The name under which an index outlasts later replays into the folder. No match's page has as many dots."""
    return f"index.{_stem(game)}.{_stem(source.resolve().name)}.{_digest(source, out, game.encode())}.html"


def other_indexes(out: Path, own: str) -> dict[str, str]:
    """By name, the game and folder of each index that an earlier replay left."""
    names = sorted(path.name for path in out.glob("index.*.*.*.html") if path.name != own)
    return {name: "{1} in {2}/".format(*name.split(".")) for name in names}


def is_fresh(page: Path, source: Path) -> bool:
    """Whether a page is there, and newer than the file that it shows."""
    try:
        return page.stat().st_mtime_ns > source.stat().st_mtime_ns
    except OSError:
        return False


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


def _fingerprint(source: Path) -> bytes:
    """What tells a file's match from another that later takes the file's place.

    For a record that is its setup and its first call, which stay as it grows. For any other file, it is all of it.
    """
    with suppress(OSError), source.open("rb") as file:  # Whoever reads the file says why it cannot be read.
        if not is_record(source):
            return hashlib.file_digest(file, "sha256").digest()
        lines = (file.readline(MAX_LINE_BYTES) for _ in range(_LINES_TO_A_FIRST_CALL))
        return next(lines) + next((line for line in lines if line.startswith(b'{"kind":"call"')), b"")
    return b""


def _shows_another_match(page: Path, source: Path) -> bool:
    """Whether a page was written from something that the file does not begin with. A record only ever grows."""
    if not page.is_file():
        return False
    with suppress(OSError), page.open("rb") as file:
        file.seek(len(SIGNATURE))
        line = file.readline(_LONGEST_STAMP).decode(errors="replace")
        if size := re.fullmatch(_STAMP.format(r"(\d{1,9})", r"\w+"), line):
            return stamp(source, int(size[1])) != line
    return False


def _stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:_LONGEST_NAME].strip("_-") or "match"


def _digest(source: Path, out: Path, *more: bytes) -> str:
    # The place is taken from `out`, so that the two can move together.
    place = os.fsencode(os.path.relpath(os.path.realpath(source), os.path.realpath(out)))
    return hashlib.sha256(b"\0".join([place, *more])).hexdigest()[:12]


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE.encode()


def _unwritable(out: Path, error: OSError) -> SetupError:
    return SetupError(f"Cannot write pages to {out}: {error.strerror}. Name a writable folder with --out.")
