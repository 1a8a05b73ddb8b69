"""The first Ctrl-C or SIGTERM lets a command wind down; the second ends it at once."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Coroutine
from typing import Any, NoReturn

from envs.core.tasks import run_blocking

log = logging.getLogger(__name__)

INTERRUPTED = 128 + signal.SIGINT
_SHOW_CURSOR = b"\x1b[?25h\n"
# Under nohup, a terminal that closes is to change nothing.
_HANG_UP = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
_SIGNALS = (signal.SIGINT, signal.SIGTERM, *_HANG_UP)


def run_until_signal(command: Coroutine[Any, Any, int | None], *, if_stopped: int = INTERRUPTED) -> int:
    """Run a command. Gives the exit status: the command's own, or `if_stopped` where a signal cut it short."""
    stopping = False
    started: list[asyncio.Future[int | None]] = []

    def wind_down() -> None:
        log.info("Stopping: keeping what is finished. Press Ctrl-C again to exit at once.")
        started[0].cancel()

    # Not the loop's own handlers: the second signal must work while the loop is blocked.
    def on_signal(number: int, _frame: object) -> None:
        nonlocal stopping
        if stopping and number == signal.SIGHUP:
            return  # A terminal that closes may send it twice.
        if stopping:
            _exit_at_once(number)
        stopping = True
        if started and not started[0].done():
            started[0].get_loop().call_soon_threadsafe(wind_down)

    async def run() -> int:
        started.append(asyncio.ensure_future(command))
        if stopping:
            wind_down()
        try:
            return await started[0] or 0
        except asyncio.CancelledError:
            if not stopping:
                raise
            return if_stopped

    # Only the main thread gets signals.
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        return run_blocking(run())
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _exit_at_once(signal_number: int) -> NoReturn:
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)  # The live status hides it.
    os._exit(128 + signal_number)
