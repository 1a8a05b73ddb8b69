"""One stay at a hearts-gym server, from our name to its close. Each of its messages gets exactly one reply."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from envs.core.record import End
from envs.core.replies import one_line
from envs.hearts.remote.messages import Metadata, ends_round, read_endings, read_last_plays, read_metadata, read_tick
from envs.hearts.remote.seat import RemoteSeat
from envs.hearts.remote.wire import (
    ACKNOWLEDGEMENT,
    Closed,
    Connection,
    ServerFault,
    Silent,
    actions_message,
    counted,
)
from envs.run.monitor.console import printable
from proxy.errors import SetupError

log = logging.getLogger(__name__)

_TICKS_A_ROUND = 51
# The part of `reply_seconds` that may go to ended deals after each of our replies.
_CATCH_UP_SHARE = 0.25
_NOTICE_LENGTH = 2000
_QUOTED_LENGTH = 200


class Options(NamedTuple):
    """The `remote` command's own options."""

    server_address: str
    port: int
    name: str
    reply_seconds: float
    silence_seconds: float
    deals: int | None

    @property
    def address(self) -> str:
        return f"{self.server_address}:{self.port}"


class Visit:
    """One connection to a hearts-gym server, over which our seat plays rounds of deals until either side is done."""

    def __init__(
        self, options: Options, seat: RemoteSeat, on_seated: Callable[[], None], must_leave: Callable[[], bool]
    ) -> None:
        """`must_leave` is asked between rounds."""
        self._options = options
        self._seat = seat
        self._on_seated = on_seated
        self._must_leave = must_leave
        self._metadata: Metadata | None = None
        self._last_notice = ""
        self._ticks = 0
        self.deals_played = 0

    @property
    def deals_due(self) -> int | None:
        """How many deals are to be played. None at a server that deals for ever."""
        limits = (self._options.deals, self._metadata and self._metadata.max_num_games)
        return min((limit for limit in limits if limit), default=None)

    async def play(self) -> None:
        """Join the server and play. Raises SetupError if it cuts the stay short. The deals in play are then void."""
        options, end = self._options, End(status="stopped", reason="the run ended")
        connection = await Connection.open(options.server_address, options.port, options.silence_seconds)
        try:
            with closing(connection):
                await self._exchange(connection)
        except ServerFault as fault:
            if self._is_done():
                return
            end = End(status="void", reason=f"The server at {options.address} {fault}{self._advice(fault)}")
            raise SetupError(end.reason) from None
        finally:
            await self._seat.leave(end)

    async def _exchange(self, connection: Connection) -> None:
        clock = asyncio.get_running_loop().time
        reply, message = counted(self._options.name), None
        while True:
            connection.send(reply)
            sent = clock()
            if self._metadata and isinstance(message, list) and ends_round(message):
                self._finish_round(message, self._metadata)
            elif isinstance(message, str) and self._is_done():
                return
            else:
                # Not straight after a round's results: its table follows, and must be acknowledged too.
                await self._seat.catch_up(sent + _CATCH_UP_SHARE * self._options.reply_seconds)
            await asyncio.sleep(0)  # Calls that came too late wind down here.
            # The next message may have arrived while we were busy, and the server's clock runs from then.
            allowed = self._options.reply_seconds - (clock() - sent)
            message = await connection.receive()
            reply = await self._answer(message, clock() + allowed)

    async def _answer(self, message: object, deadline: float) -> bytes:
        match message, self._metadata:
            case str(notice), _:
                self._show(notice)
            case dict(), None:
                self._take_seat(read_metadata(message))
            case list(entries), Metadata() as metadata:
                if not ends_round(entries):
                    self._ticks += 1
                    views, last_plays = read_tick(entries, metadata), read_last_plays(entries, metadata)
                    return actions_message(await self._seat.choose(views, last_plays, deadline))
            case _:
                raise ServerFault("sent a message that has no place in hearts-gym's protocol")
        return ACKNOWLEDGEMENT

    def _take_seat(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._on_seated()
        at_once, due = metadata.num_parallel_games, self.deals_due
        log.info("We sit %s, for %s deals, %d at once.", metadata.seat, due or "endless", at_once)

    def _finish_round(self, entries: list[Any], metadata: Metadata) -> None:
        self._seat.finish(read_endings(entries, metadata))
        self.deals_played, self._ticks = self.deals_played + len(entries), 0

    def _show(self, notice: str) -> None:
        self._last_notice = one_line(notice, _QUOTED_LENGTH)
        # Every line is marked, so that none can pass for one of ours.
        for line in printable(notice[:_NOTICE_LENGTH]).strip().splitlines():
            log.info("server: %s", line)

    def _is_between_rounds(self) -> bool:
        return self.deals_played > 0 and not self._ticks and not self._seat.in_play

    def _is_done(self) -> bool:
        due = self.deals_due
        return self._is_between_rounds() and (self._must_leave() or (due is not None and self.deals_played >= due))

    def _advice(self, fault: ServerFault) -> str:
        """The end of the sentence about a fault: its likely cause, and the fix."""
        if isinstance(fault, Closed) and self._metadata is None and self._last_notice:
            return f' without seating us, as it does when its table is full. It said: "{self._last_notice}"'
        if isinstance(fault, Closed) and self._ticks:
            return " mid-deal. It has stopped, or one of our replies took over a second: lower --reply_seconds."
        if isinstance(fault, Closed) and self.deals_played:
            of_due = f" of {self.deals_due}" if self.deals_due else ""
            return (
                f" after {self.deals_played}{of_due} deals. "
                "It has stopped, or it dropped our seat for an acknowledgement that took over two seconds."
            )
        if isinstance(fault, Silent) and self._ticks == _TICKS_A_ROUND:
            return " after the last card. Some versions of hearts-gym crash before they send the results: see its log."
        if isinstance(fault, Silent):
            return ". See its log, or raise --silence_seconds."
        return "." if self._last_notice else ". Check that it is a hearts-gym server."
