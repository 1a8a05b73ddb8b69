"""Doing a thing only so often."""

import time


class Every:
    """A rate limit for what repeats, such as a message: it is due at once, and then every so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last: dict[str, float] = {}

    def due(self, key: str = "") -> bool:
        now = time.monotonic()
        if key in self._last and now - self._last[key] < self._seconds:
            return False
        self._last[key] = now
        return True
