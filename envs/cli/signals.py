"""The first Ctrl-C or SIGTERM lets a command wind down; the second ends it at once."""

import asyncio
import logging
import os
import signal
from collections.abc import Coroutine
from typing import Any

from envs.core.tasks import ON_ABRUPT_EXIT

log = logging.getLogger(__name__)

INTERRUPTED = 128 + signal.SIGINT
_SHOW_CURSOR = b"\x1b[?25h\n"
# Under nohup, a terminal that closes is to change nothing.
_HANG_UP = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
_SIGNALS = (signal.SIGINT, signal.SIGTERM, *_HANG_UP)


def run_until_signal(command: Coroutine[Any, Any, int | None], *, if_stopped: int = INTERRUPTED) -> int:
    """The exit status: the command's own, or `if_stopped` where a signal cut it short."""
    stopping = False

    async def run() -> int:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(command)

        def wind_down() -> None:
            log.info("Stopping: keeping what is finished. Press Ctrl-C again to exit at once.")
            task.cancel()

        # Not the loop's own handlers: the second signal must work while the loop is blocked.
        def on_signal(number: int, _frame: object) -> None:
            nonlocal stopping
            if stopping and number == signal.SIGHUP:
                return  # A terminal that closes may send it twice.
            if stopping:
                for clean_up in list(ON_ABRUPT_EXIT):
                    clean_up()
                if os.isatty(2):
                    os.write(2, _SHOW_CURSOR)  # The live status hides it.
                os._exit(128 + number)
            stopping = True
            loop.call_soon_threadsafe(wind_down)

        for number in _SIGNALS:
            signal.signal(number, on_signal)
        try:
            return await task or 0
        except asyncio.CancelledError:
            if not stopping:
                raise
            return if_stopped

    before = [signal.getsignal(number) for number in _SIGNALS]
    try:
        return asyncio.run(run())
    finally:
        for number, handler in zip(_SIGNALS, before, strict=True):
            signal.signal(number, handler)
