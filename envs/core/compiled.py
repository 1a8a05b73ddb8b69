"""Compiling a game's search with numba, and the arithmetic that searches share. It needs the `search` extra.

A search uses whole numbers alone, so that a seed gives the same play on every machine.
"""

import hashlib
import logging
import os
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from envs.core.extras import import_extra

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])
# The state of a 64-bit xorshift generator: one number, which is never 0.
Dice = NDArray[np.int64]

numba = import_extra("numba", "search", "A search bot")
platformdirs = import_extra("platformdirs", "search", "A search bot")


def compiled(function: Function) -> Function:
    """The function as machine code that runs without the interpreter's lock. It is compiled once for an install.

    It may allocate no array, which spares every call the counting of references.
    """
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_for(Path(function.__code__.co_filename).parent)
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy", _nrt=False))
    finally:
        numba.config.CACHE_DIR = usual


@cache
def _cache_for(package: Path) -> str:
    """A folder for this very code, here. numba would not notice a change in a function that another file calls."""
    is_shared = package == Path(__file__).parent
    sources = [Path(__file__), *(() if is_shared else package.glob("*.py"))]
    digest = hashlib.sha256(b"".join([bytes(package), *sorted(path.read_bytes() for path in sources)])).hexdigest()
    folder = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("turnhall"), f"search-{digest[:16]}")
    if not (is_shared or os.path.exists(folder)):  # noqa: PTH110 - never raises
        log.info("Compiling the search into %s. That is done once, and may take a minute.", folder)
    return str(folder)


def new_dice(rng: random.Random) -> Dice:
    return np.array([rng.getrandbits(63) | 1], np.int64)


@compiled
def draw_below(limit: int, dice: Dice) -> int:
    """A random number from 0 to `limit` - 1."""
    state = dice[0]
    state ^= state << 13
    state ^= state >> 7 & (1 << 57) - 1
    state ^= state << 17
    dice[0] = state
    return int((state >> 24 & 0xFFFF_FFFF) * limit >> 32)


@compiled
def count_bits(bits: int) -> int:
    return int(_population_count(bits))


def _emit_population_count(_typing: object, _bits: object) -> tuple[object, object]:
    return numba.int64(numba.int64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


# The processor's own instruction, which numba does not offer.
_population_count = numba.extending.intrinsic(_emit_population_count)
