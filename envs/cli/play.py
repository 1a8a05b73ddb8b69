"""`play`: a match in the browser, with a person in one seat."""

import argparse
import asyncio
import logging
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from envs.core.config.names import spelled
from envs.core.config.schema import Config, EnvConfig
from envs.core.disk import exclusive
from envs.core.seating import trained_seats
from envs.core.spec import GameSpec
from envs.run.assembly import Assembly
from envs.run.person.seating import left_unfinished, new_setup
from envs.run.person.server import serving
from envs.run.person.sitting import Sitting
from envs.run.play.record_store import make_folder, record_path
from proxy.errors import SetupError

log = logging.getLogger(__name__)

# How long the server outlasts a match that broke off, so that the page hears of it.
_LAST_WORD_SECONDS = 0.5


async def play(spec: GameSpec[Any], config: Config[EnvConfig], arguments: argparse.Namespace) -> int:
    env, folder, seats = config.env, config.env.game_logs_dir, spec.seats_in(config.env)
    seat = spelled(arguments.seat or trained_seats(env, seats, 0)[0], seats, "--seat", spec.seat_noun)
    if not 0 <= arguments.port < 2**16:
        raise SetupError("--port: give a number from 1 to 65535, or 0 for any that is free.")
    make_folder(folder, "game_logs_dir")
    async with Assembly(spec, config) as assembly:
        setup = new_setup(spec, config, seat, assembly.runner.prompts.hash)
        if earlier := None if arguments.new else left_unfinished(spec, env, setup, folder):
            setup = earlier.setup
        sitting = Sitting(assembly, setup, record_path(folder, setup), earlier)
        with _alone_at(sitting.path):
            if earlier:
                log.info("Going on with %s, after %d steps. --new begins another.", setup.match_id, len(earlier.steps))
            await assembly.connect(setup.opponents)
            async with serving(sitting, arguments.port, folder / "replays") as url:
                print(f"You are {seat}. Open {url}", flush=True)
                if sys.stdout.isatty() and not arguments.no_browser:
                    asyncio.get_running_loop().run_in_executor(None, webbrowser.open, url)
                return await _play_out(sitting, url)


async def _play_out(sitting: Sitting, url: str) -> int:
    end = await sitting.play()
    if not sitting.is_over:
        log.warning("The match broke off: %s. Mend that, and run this again without --new to go on.", end.reason)
        await asyncio.sleep(_LAST_WORD_SECONDS)
        return 1
    print(
        f"The match is over, and its record is {sitting.path}. Its replay is at {url}replay until Ctrl-C.", flush=True
    )
    with suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    return 0


@contextmanager
def _alone_at(record: Path) -> Iterator[None]:
    """Keep a second `play` from the same match."""
    lock = record.with_name(f".{record.stem}.lock")
    with exclusive(lock, f"Another `play` has {record.stem} open. Go to its page, or add --new."):
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
