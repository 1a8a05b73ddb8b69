"""`remote`: playing at a hearts-gym server. What is slow to import waits until the command runs."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from typing import Any

from envs.core.config.schema import Config
from envs.core.spec import Command, GameSpec

_MAX_NAME_BYTES = 64
# With these for a name, the server picks one itself, or gives the seat to a bot of its own.
_RESERVED_NAMES = ("__OK", "__RAND")


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--server_address", default="127.0.0.1", metavar="HOST", help="(default: %(default)s)")
    parser.add_argument("--port", type=_port, default=6087, help="(default: %(default)s)")
    parser.add_argument("--name", type=_name, default="turnhall", help="What the table calls us (default: %(default)s)")
    parser.add_argument(
        "--reply_seconds",
        type=_seconds,
        default=0.7,
        metavar="S",
        help="After this, duck plays the card. The server allows 1 s, the network included (default: %(default)s)",
    )
    parser.add_argument(
        "--silence_seconds",
        type=_seconds,
        default=30.0,
        metavar="S",
        help="Give up on a server that sends nothing for this long (default: %(default)s)",
    )
    parser.add_argument(
        "--deals",
        type=_count,
        metavar="N",
        help="Leave after the round that reaches this many. Unset: stay for all the server's deals, or Ctrl-C.",
    )


def _name(text: str) -> str:
    if not text.isprintable() or not 0 < len(text.encode()) <= _MAX_NAME_BYTES or text in _RESERVED_NAMES:
        raise ArgumentTypeError(f"give 1 to {_MAX_NAME_BYTES} bytes of printable text, and not __OK or __RAND")
    return text


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise ArgumentTypeError("give a number from 1 to 65535")
    return int(text)


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError("give a whole number above 0")
    return int(text)


def _seconds(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and float(text) > 0):
        raise ArgumentTypeError("give a number of seconds above 0")
    return float(text)


async def _run(spec: GameSpec[Any], config: Config[Any], arguments: Namespace) -> int:
    from envs.hearts.remote.command import remote
    from envs.hearts.remote.visit import Options

    return await remote(spec, config, Options(*(getattr(arguments, name) for name in Options._fields)))


def caveat(results: Mapping[str, Any]) -> str | None:
    """The warning for results in which duck stood in for replies that came too late."""
    share = results.get("policy_share")
    if share is None or share == 1:
        return None
    return f"the policy itself made only {share:.0%} of its choices, and a bot the rest"


REMOTE = Command(
    "Seat the policy at a hearts-gym server, play its deals, and report the results as evaluate does.",
    _add_options,
    _run,
    needs_engine=False,
)
