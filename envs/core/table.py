"""The players of one match, each in its seat."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from envs.core.game import Decision, Seat
from envs.core.pacer import Pacer
from envs.core.players import Play, Player
from envs.core.recorder import Recorder
from envs.core.seeds import derive_seed
from envs.core.tasks import gather_or_cancel
from proxy.errors import CapReached


class Table:
    """A match's players, by seat. It records each call as soon as it returns, so that none is paid for twice."""

    def __init__(self, recorder: Recorder, players: Mapping[Seat, Player], pacer: Pacer) -> None:
        self._recorder = recorder
        self._players = players
        self._pacer = pacer

    async def ask(self, seat: Seat, turn: str, decision: Decision[Any]) -> Play:
        seed = derive_seed(*self._recorder.setup.seed_parts(seat, turn))
        play = await self._players[seat].act(decision, turn, seed)
        if play.call:
            self._recorder.add(play.call)
        return play

    async def ask_all(self, turn: str, decisions: Mapping[Seat, Decision[Any]]) -> dict[Seat, Play]:
        """Every due seat's play. Raises GaveUp if a call fails for good: no seat gets a default for that."""
        plays: dict[Seat, Play] = {}

        async def ask_slow(seat: Seat) -> None:
            # At the cap, the other seats' calls are already paid for: they finish, and are recorded.
            with suppress(CapReached):
                plays[seat] = await self.ask(seat, turn, decisions[seat])

        for seat, decision in decisions.items():
            if not self._players[seat].is_slow:
                plays[seat] = await self.ask(seat, turn, decision)
        if slow := [seat for seat in decisions if seat not in plays]:
            with self._pacer.waiting():
                await gather_or_cancel(map(ask_slow, slow))
        if len(plays) < len(decisions):
            raise CapReached
        return plays
