"""One deal at a server, and its record. A step runs from one of our decisions to the next."""

import logging
from collections import Counter
from dataclasses import replace

from envs.core.game import Frame, Reading
from envs.core.record import End, Move, Record, Start, Step
from envs.core.recorder import Recorder
from envs.core.scoring import ScoreSheet
from envs.core.table import Table
from envs.hearts.bots import duck
from envs.hearts.cards import SEATS, Card
from envs.hearts.decision import CardDecision
from envs.hearts.frames import Cause, Played, frame_of
from envs.hearts.remote.messages import Ending
from envs.hearts.scoring import penalties_so_far, standings
from envs.hearts.view import View
from proxy.errors import CapReached, GaveUp

log = logging.getLogger(__name__)

# What came of a decision: the policy's own legal card, the default for an invalid reply, or duck's card.
CARD_KINDS = ("chosen", "invalid", "late", "failed")


class RemoteDeal:
    def __init__(self, recorder: Recorder, table: Table, sheet: ScoreSheet) -> None:
        self._recorder = recorder
        self._table = table
        self._sheet = sheet
        self._decision: CardDecision | None = None
        self._reading: Reading[Card] | None = None
        self._failed = False
        # The step in progress. Its frame is known only when the server next shows us the deal.
        self._move: tuple[str, Move] | None = None
        self._played: list[Played] = []
        self._counts: Counter[str] = Counter()

    def begin(self, decision: CardDecision) -> None:
        view = decision.view
        self._record_step(
            frame_of({view.seat: view.hand}, view.trick, view.piles, penalties_so_far(view.piles), self._played)
        )
        self._decision, self._reading, self._failed = decision, None, False

    async def ask(self) -> None:
        """The caller cancels this once it has settled the card."""
        assert self._decision
        view = self._decision.view
        try:
            self._reading = await self._table.ask(view.seat, view.turn, self._decision)
        except (GaveUp, CapReached) as error:
            self._failed = True
            if isinstance(error, GaveUp) and not self._counts["failed"]:
                log.warning("In %s duck plays, since a call failed: %s", self._recorder.setup.match_id, error)

    def settle(self, view: View) -> Card:
        """The card to send now, whether or not the policy has answered."""
        cause: Cause
        if len(view.legal) == 1:
            card, cause = view.legal[0], "forced"
        else:
            assert self._decision
            # A card that the policy never chose has no parts, so it neither earns nor dilutes the penalty.
            reading = self._reading or Reading(duck(view), parts=0)
            card, cause = reading.action, "chosen" if self._reading else "failed" if self._failed else "late"
            action = self._decision.write(card)
            move = Move(action=action, parts=reading.parts, faults=reading.faults, rejected=reading.rejected)
            self._move = view.turn, move
            self._counts["invalid" if reading.faults else cause] += 1
        self._played.append(Played(view.trick_number, view.seat, card, cause))
        return card

    def finish(self, ending: Ending) -> Record:
        self._record_step(frame_of(dict.fromkeys(SEATS, ()), (), ending.piles, ending.penalties, self._played))
        final, (seat,) = standings(ending.penalties, ending.piles), self._recorder.setup.policy_seats
        cards = {f"{kind}_cards": float(self._counts[kind]) for kind in CARD_KINDS}
        final[seat] = replace(final[seat], stats={**final[seat].stats, **cards})
        return self.end(End(status="finished", outcomes=self._sheet.outcomes(final)))

    def end(self, end: End) -> Record:
        self._recorder.add(end)
        return self._recorder.record

    def _record_step(self, frame: Frame) -> None:
        if self._move is None:
            self._recorder.add(Start(frame=frame))
        else:
            (turn, move), first = self._move, self._played[0]
            self._recorder.add(Step(turn=turn, elapsed=first.trick_number - 1, moves={first.seat: move}, frame=frame))
        self._played = []
