"""hearts-gym's bytes: counted frames of zlib and JSON come in, and counted text goes out."""

import asyncio
import json
import os
import zlib
from collections.abc import Sequence
from typing import Self

from proxy.errors import SetupError

# The end of a round takes about 2.3 kB a deal once inflated.
MAX_FRAME_BYTES = 32 * 1024 * 1024
ACKNOWLEDGEMENT = b"__OK"

_MAX_COUNT_DIGITS = 9


class ServerFault(Exception):
    """A fault of the server's that ends the exchange. The message follows the words "The server"."""


class Closed(ServerFault):
    """The server closed the connection."""


class Silent(ServerFault):
    """The server sent no whole message in the time allowed."""


def counted(text: str) -> bytes:
    """Text as the server takes it: its length in bytes, a semicolon, and the bytes."""
    body = text.encode()
    return b"%d;%s" % (len(body), body)


def actions_message(positions: Sequence[int]) -> bytes:
    """The message that plays one card in each deal, given by its position in the hand."""
    return counted(",".join(map(str, positions)) or ",")


class Connection:
    """A TCP connection to a hearts-gym server, which sends and receives whole messages."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, silence_seconds: float) -> None:
        self._reader = reader
        self._writer = writer
        self._silence_seconds = silence_seconds

    @classmethod
    async def open(cls, host: str, port: int, silence_seconds: float) -> Self:
        try:
            async with asyncio.timeout(silence_seconds):
                return cls(*await asyncio.open_connection(host, port), silence_seconds)
        except (OSError, ValueError) as error:
            raise SetupError(
                f"Cannot connect to {host}:{port}: {_cause(error)}. "
                "Start the hearts-gym server, or check --server_address and --port."
            ) from None

    def send(self, message: bytes) -> None:
        """Sends without waiting, and leaves any failure for `receive` to find.

        Each message is small and answers one of the server's, so none can pile up.
        """
        if not self._writer.is_closing():
            self._writer.write(message)

    async def receive(self) -> object:
        try:
            async with asyncio.timeout(self._silence_seconds):
                body = await self._reader.readexactly(await self._count())
        except TimeoutError:
            raise Silent(f"was silent for {self._silence_seconds:g} s") from None
        except (asyncio.IncompleteReadError, OSError):
            raise Closed("closed the connection") from None
        return _decode(body)

    def close(self) -> None:
        self._writer.close()

    async def _count(self) -> int:
        """Reads the length with which a frame begins."""
        digits = b""
        while (byte := await self._reader.readexactly(1)) != b";" or not digits:
            digits += byte
            if not byte.isdigit() or len(digits) > _MAX_COUNT_DIGITS:
                raise ServerFault("sent a corrupt frame, which does not begin with its length")
        if int(digits) > MAX_FRAME_BYTES:
            raise ServerFault(f"sent an oversized frame, of {int(digits):,} bytes")
        return int(digits)


def _decode(body: bytes) -> object:
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(body, MAX_FRAME_BYTES + 1)
        if len(text) > MAX_FRAME_BYTES:
            raise ServerFault(f"sent an oversized frame, of over {MAX_FRAME_BYTES >> 20} MiB once inflated")
        if inflater.eof and not inflater.unused_data:
            return json.loads(text.decode())
    except (zlib.error, ValueError, RecursionError):
        pass
    raise ServerFault("sent a corrupt frame, which is not JSON in a zlib stream")


def _cause(error: Exception) -> str:
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return "no answer in time" if isinstance(error, TimeoutError) else str(error)
