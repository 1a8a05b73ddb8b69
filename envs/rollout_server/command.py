"""The command: its flags, where it may listen, and its log."""

import argparse
import asyncio
import ipaddress
import logging
import math
import os
import re
import signal
import socket
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from envs.rollout_server.exchange import MEGABYTE, Exchange, Limits
from envs.rollout_server.headers import TOKEN_VARIABLE
from envs.rollout_server.routes import application
from envs.rollout_server.store import CannotStart, Store

log = logging.getLogger(__name__)

# So that it needs no escaping in a URL or a header.
_TOKEN = re.compile(r"[\w.~-]+", re.ASCII)
_STOPPING_SECONDS = 5


def main(arguments: Sequence[str]) -> None:
    parser = _parser()
    flags = parser.parse_args(arguments)
    token = None if flags.no_token else (flags.token or os.environ.get(TOKEN_VARIABLE, "")).strip()
    limits = Limits(_bytes(flags.max_body_mb) or 1, _bytes(flags.max_queue_mb), flags.patience)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    try:
        _check_access(flags.host, token)
        with closing(Store(flags.dir)) as store:
            asyncio.run(_serve(Exchange(store, limits), token, flags))
    except CannotStart as error:
        parser.exit(2, f"error: {error}\n")
    except (OSError, UnicodeError) as error:
        parser.exit(
            2, f"error: Cannot listen on {flags.host!r}, port {flags.port} ({error}). Change --host or --port.\n"
        )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="turnhall rollout-server",
        description="The queue between environments and a trainer. It has the routes of Atropos's run-api.",
    )
    add, usual = parser.add_argument, Limits()
    add("--host", default="127.0.0.1", help="The address to listen on. Any but loopback needs a token or --no-token.")
    add("--port", type=_port, default=8000, help="Default: %(default)s. 0 takes a free one.")
    add(
        "--dir",
        type=lambda text: Path(os.path.expanduser(text)),  # noqa: PTH111 - that one can raise
        metavar="FOLDER",
        help="Keep the queue, the registrations and the step here, so that a restart loses nothing. One for each run.",
    )
    access = parser.add_mutually_exclusive_group().add_argument
    access("--token", help=f"What every request must carry. Other users can see a flag, so prefer {TOKEN_VARIABLE}.")
    access("--no-token", action="store_true", help="Let anyone who reaches the port post, take batches and reset.")
    for flag, default, meaning in (
        ("--max-body-mb", usual.body_bytes / MEGABYTE, "The largest post, unzipped."),
        ("--max-queue-mb", usual.queue_bytes / MEGABYTE, "Posts are refused while the queue holds this much."),
        (
            "--patience",
            usual.patience_seconds,
            "Seconds that a batch waits for an environment that posts nothing.",
        ),
    ):
        add(flag, type=_amount, default=default, metavar="N", help=f"{meaning} Default: {default:g}.")
    return parser


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 2**16):
        raise argparse.ArgumentTypeError("give a number from 0 to 65535")
    return int(text)


def _amount(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number, 0 or more")


def _bytes(megabytes: float) -> int:
    """A user may type any huge number for no limit, and the libraries count in 64 bits."""
    return int(min(megabytes * MEGABYTE, 2**60))


def _check_access(host: str, token: str | None) -> None:
    """`token` is None where the user has said that none is wanted."""
    if token and not _TOKEN.fullmatch(token):
        raise CannotStart("The token may hold only letters, digits and . _ ~ -. Make one with: openssl rand -hex 16")
    addresses = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    if token == "" and not all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses):
        raise CannotStart(
            f"On {host!r}, other machines could post rows, take batches and wipe the queue. Set {TOKEN_VARIABLE} "
            "here and for each serve, or say --no-token."
        )


async def _serve(exchange: Exchange, token: str | None, flags: argparse.Namespace) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    logging.getLogger("aiohttp.server").addFilter(_is_not_a_bad_request)
    runner = web.AppRunner(application(exchange, token), access_log=None, shutdown_timeout=_STOPPING_SECONDS)
    await runner.setup()
    try:
        await web.TCPSite(runner, flags.host, flags.port).start()
        host, port = runner.addresses[0][:2]
        log.info(
            "Listening on http://%s:%d%s.", f"[{host}]" if ":" in host else host, port, ", with a token" * bool(token)
        )
        _say_what_is_kept(exchange.store, flags.dir)
        await stopped.wait()
    finally:
        await runner.cleanup()


def _is_not_a_bad_request(record: logging.LogRecord) -> bool:
    """aiohttp quotes a request that it cannot parse, token and all. The client is told why."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError))


def _say_what_is_kept(store: Store, folder: Path | None) -> None:
    if folder is None:
        log.info("The queue is lost when this stops. --dir keeps it.")
    elif store.run.trainer:
        groups = sum(tally.groups for tally in store.tallies())
        log.info("The run in %s goes on from step %d, with %d groups queued.", folder, store.run.step, groups)
    else:
        log.info("The queue is kept in %s.", folder)
