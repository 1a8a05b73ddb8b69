"""A match under `credit: value`: one decision, which is scored by the game's value and not by what follows."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from envs.core.game import Decision, Seat
from envs.core.match import Match
from envs.core.pacer import Pacer
from envs.core.players import Play
from envs.core.record import End, Setup
from envs.core.recorder import Recorder
from envs.core.seeds import derive_seed
from envs.core.shared_calls import SharedCalls
from envs.core.spec import Value
from envs.core.table import Table
from envs.core.tasks import gather_or_cancel
from proxy.errors import GaveUp

Decisions = Mapping[Seat, Decision[Any]]


class _Draws(NamedTuple):
    """Some of the ways in which the other seats might decide, and what it cost to ask them."""

    actions: list[dict[Seat, Any]]
    written: list[dict[Seat, str]]
    cost: float


def seats_to_draw(due: Iterable[Seat], trained: Sequence[Seat]) -> list[Seat]:
    """Those that some trained seat is valued against. In self-play, that is the trained seats too."""
    return [seat for seat in due if any(seat != other for other in trained)]


@dataclass(frozen=True)
class ValuedFork:
    """The course of one such match. All those of a cohort are valued against the same draws."""

    match: Match
    setup: Setup
    value: Value
    table: Table
    # The same players again, for another record.
    table_for: Callable[[Recorder], Table]
    shared: SharedCalls
    pacer: Pacer

    async def play(self) -> End:
        match = self.match
        if not (trained := await self._play_until_due()):
            return await match.finish(values={})
        turn, due = match.game.turn, match.decisions()
        others = {seat: due[seat] for seat in seats_to_draw(due, trained)}
        asked: list[Any]
        with self.pacer.waiting():
            asked = await gather_or_cancel(
                [self._ask(self.table, turn, due), self.shared.once(turn, lambda: self._draw(turn, others))]
            )
        plays, (draws, is_first) = asked
        by_trained = {seat: self._values(seat, plays[seat], draws) for seat in trained}
        await match.step(plays)
        await self._play_until_due()
        # The opponents' values are only reported, so any trained seat's play will do for them.
        end = await match.finish(by_trained[trained[0]] | {seat: own[seat] for seat, own in by_trained.items()})
        return end.model_copy(update={"draws": draws.written, "cost": draws.cost if is_first else 0.0})

    async def _play_until_due(self) -> list[Seat]:
        """Play the steps that ask no trained seat, and give the trained seats that are then due."""
        match, seats = self.match, self.setup.policy_seats
        while due := match.decisions():
            if trained := [seat for seat in seats if seat in due]:
                return trained
            if all(match.game.standings()[seat].out for seat in seats):
                break
            await match.step(await self.table.ask_all(match.game.turn, due))
            await self.pacer.next_step()
        return []

    async def _draw(self, turn: str, decisions: Decisions) -> _Draws:
        """Ask the seated players afresh, as opponents: these calls give no rows."""
        seeds = [derive_seed(self.setup.seed, "draw", number) for number in range(self.setup.draws or 0)]
        scratch = [Recorder(self.setup.model_copy(update={"seed": seed, "policy_seats": ()}), None) for seed in seeds]
        try:
            draws = await gather_or_cancel(self._ask(self.table_for(recorder), turn, decisions) for recorder in scratch)
        except GaveUp as error:
            error.cost += sum(recorder.record.cost for recorder in scratch)
            raise
        actions = [{seat: plays[seat].reading.action for seat in decisions} for plays in draws]
        written = [{seat: decisions[seat].write(action) for seat, action in draw.items()} for draw in actions]
        return _Draws(actions, written, sum(recorder.record.cost for recorder in scratch))

    async def _ask(self, table: Table, turn: str, decisions: Decisions) -> dict[Seat, Play]:
        with self.pacer.playing():
            await self.pacer.next_step()
            return await table.ask_all(turn, decisions)

    def _values(self, seat: Seat, play: Play, draws: _Draws) -> dict[Seat, float]:
        """Every seat's mean value, where this one plays as it did and the others as they were drawn."""
        values = [self.value(self.match.game, draw | {seat: play.reading.action}) for draw in draws.actions]
        return {each: statistics.fmean(own[each] for own in values) for each in values[0]}
