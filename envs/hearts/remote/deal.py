"""One deal at a server, as a match. A step runs from one of our decisions to the next."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from envs.core.game import Frame, Reading, Standing
from envs.core.match import Match
from envs.core.players import Play
from envs.core.record import End, Record
from envs.core.recorder import Recorder
from envs.core.reward import RewardFailed
from envs.core.scoring import ScoreSheet
from envs.core.table import Table
from envs.hearts.bots import duck
from envs.hearts.cards import SEATS, TRICKS, Card
from envs.hearts.decision import CardDecision
from envs.hearts.frames import Cause, Played, frame_of
from envs.hearts.remote.memory import TrickMemory
from envs.hearts.remote.messages import Ending
from envs.hearts.scoring import penalties_so_far, standings
from envs.hearts.view import View
from proxy.errors import CapReached, GaveUp

log = logging.getLogger(__name__)

# What came of a decision: the policy's own legal card, the default for an invalid reply, or duck's card.
CARD_KINDS = ("chosen", "invalid", "late", "failed")


class _ServerGame:
    """A server's deal as a game. The server moves it on, so `apply` only takes up what it has `shown` since."""

    shown: CardDecision | Ending
    _now: CardDecision | Ending

    def __init__(self, seat: str) -> None:
        # Our cards since the last frame.
        self.played: list[Played] = []
        self.card_counts: Counter[str] = Counter()
        self._seat = seat

    @property
    def turn(self) -> str:
        return self._now.view.turn if isinstance(self._now, CardDecision) else "end"

    @property
    def elapsed(self) -> int:
        return self._now.view.trick_number - 1 if isinstance(self._now, CardDecision) else TRICKS

    def decisions(self) -> dict[str, CardDecision]:
        return {self._seat: self._now} if isinstance(self._now, CardDecision) else {}

    async def apply(self, actions: Mapping[str, Card]) -> None:
        self._now = self.shown

    def frame(self) -> Frame:
        if isinstance(now := self._now, Ending):
            return frame_of(dict.fromkeys(SEATS, ()), (), now.piles, now.penalties, self.played)
        view = now.view
        return frame_of({view.seat: view.hand}, view.trick, view.piles, penalties_so_far(view.piles), self.played)

    def standings(self) -> dict[str, Standing]:
        if isinstance(now := self._now, CardDecision):
            return standings(penalties_so_far(now.view.piles), now.view.piles)
        final = standings(now.penalties, now.piles)
        cards = {f"{kind}_cards": float(self.card_counts[kind]) for kind in CARD_KINDS}
        return final | {self._seat: replace(final[self._seat], stats={**final[self._seat].stats, **cards})}


class RemoteDeal:
    """Our seat in one deal. A step is taken only when the server next shows the deal, since that gives its frame."""

    def __init__(self, recorder: Recorder, table: Table, sheet: ScoreSheet) -> None:
        self._recorder = recorder
        self._table = table
        self._sheet = sheet
        (self._seat,) = recorder.setup.policy_seats
        self.memory = TrickMemory(self._seat)
        self._game = _ServerGame(self._seat)
        self._match: Match | None = None
        self._play: Play | None = None
        self._failed = False

    async def show(self, shown: CardDecision | Ending) -> Match:
        """Bring the match up to our next decision, or to the deal's end."""
        self._game.shown = shown
        if self._match and self._play:
            await self._match.step({self._seat: self._play})
        else:
            await self._game.apply({})
            self._match = Match(self._game, self._recorder, self._sheet)
            await self._match.begin()
        self._game.played, self._play, self._failed = [], None, False
        return self._match

    async def ask(self) -> None:
        """Ask the policy for its card. The caller cancels this once it has settled the card."""
        try:
            self._play = await self._table.ask(self._seat, self._game.turn, self._game.decisions()[self._seat])
        except (GaveUp, CapReached) as error:
            self._failed = True
            if isinstance(error, GaveUp) and not self._game.card_counts["failed"]:
                log.warning("In %s duck plays, since a call failed: %s", self._recorder.setup.match_id, error)

    def settle(self, view: View) -> Card:
        """The card to send now, whether or not the policy has answered."""
        cause: Cause
        if len(view.legal) == 1:
            card, cause = view.legal[0], "forced"
        else:
            cause = "chosen" if self._play else "failed" if self._failed else "late"
            # A card that the policy never chose has no parts, so it neither earns nor dilutes the penalty.
            self._play = self._play or Play(Reading(duck(view), parts=0))
            card = self._play.reading.action
            self._game.card_counts["invalid" if self._play.reading.faults else cause] += 1
        self._game.played.append(Played(view.trick_number, view.seat, card, cause))
        self.memory.note(view, card)
        return card

    async def finish(self, ending: Ending) -> Record:
        match = await self.show(ending)
        try:
            return self.end(await match.finish())
        except RewardFailed as error:
            log.warning("Match %s is void: %s", self._recorder.setup.match_id, error)
            return self.end(End(status="void", reason=str(error), reward_failed=True))

    def end(self, end: End) -> Record:
        self._recorder.add(end)
        return self._recorder.record
