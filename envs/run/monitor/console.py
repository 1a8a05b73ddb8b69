"""What the user sees: a live status in a terminal, and plain lines in a log."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from rich.console import Console, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from envs.core.every import Every

log = logging.getLogger(__name__)

console = Console(stderr=True, highlight=False, markup=False, emoji=False)

_LINE_SECONDS = 10
_STYLES = {logging.WARNING: "yellow", logging.ERROR: "red"}


def printable(text: str) -> str:
    """Text from a model or a server, less the characters that could drive a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


class _Handler(logging.Handler):
    """A log handler that prints each message to the console, with its time."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname}: " if record.levelno >= logging.WARNING else ""
        line = f"{time.strftime('%H:%M:%S')} {level}{printable(record.getMessage())}"
        with suppress(OSError):  # The terminal has closed, and the run must still wind down.
            console.print(line, style=_STYLES.get(record.levelno), soft_wrap=True)


def log_to_console() -> None:
    for package in ("envs", "proxy"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_Handler()], False
        logger.setLevel(logging.INFO)


class StatusDisplay:
    """A run's status: a live grid in a terminal, and otherwise a log line now and then."""

    def __init__(self) -> None:
        self._live = Live(console=console, auto_refresh=False, transient=True) if console.is_terminal else None
        self._every = Every(1 if self._live else _LINE_SECONDS)

    def due(self) -> bool:
        return self._every.due()

    def show(self, status: Mapping[str, str], heading: RenderableType | None = None) -> None:
        if self._live is None:
            log.info("%s", as_line(status))
            return
        grid = Table.grid(padding=(0, 2))
        cells = [cell for name, value in status.items() for cell in (Text(name, style="dim"), Text(value))]
        width = 6 if console.width >= 110 else 4
        for start in range(0, len(cells), width):
            grid.add_row(*cells[start : start + width])
        whole = Table.grid()
        for part in (heading or "", grid):
            whole.add_row(part)
        self._live.start()
        self._live.update(whole, refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()


def as_line(status: Mapping[str, str]) -> str:
    return " | ".join(f"{name} {value}" for name, value in status.items())
