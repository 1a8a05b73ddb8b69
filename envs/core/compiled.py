"""Compiling a game's search with numba. Import this only where the `search` extra may be asked for."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from envs.core.extras import import_extra

Function = TypeVar("Function", bound=Callable[..., Any])

numba = import_extra("numba", "search", "A search bot")
platformdirs = import_extra("platformdirs", "search", "A search bot")


def compiled(function: Function) -> Function:
    """The function as machine code that runs without the interpreter's lock. It is compiled once for a machine.

    It may allocate no array, which spares every call the counting of references.
    """
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_for(Path(function.__code__.co_filename).parent)
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy", _nrt=False))
    finally:
        numba.config.CACHE_DIR = usual


@cache
def _cache_for(package: Path) -> str:
    """A folder for this very code. numba would not notice a change in a function that another file calls."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.glob("*.py")))).hexdigest()
    return str(Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("turnhall"), f"search-{digest[:16]}"))
