"""Seeds that depend on their parts alone: not on the process, the hash seed or the order of events."""

import hashlib
from typing import Literal

from proxy.calls import SEED_RANGE

# Below 2**53, so that a seed survives any JSON reader.
_SEED_BYTES = 6


def derive_seed(*parts: int | str) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=_SEED_BYTES).digest())


def match_seed(purpose: Literal["train", "eval"], *parts: int | str) -> int:
    """Even for training and odd for evaluation, so that the two can never meet."""
    return 2 * derive_seed(purpose, *parts) + (purpose == "eval")


def sampling_seed(*parts: int | str) -> int:
    return derive_seed(*parts) % SEED_RANGE
