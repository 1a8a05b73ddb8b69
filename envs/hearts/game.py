"""One deal as a match plays it. The engine says what is legal; the game plays every card that is forced."""

import random
from collections.abc import Mapping, Sequence

from envs.core.game import Frame, Snapshot, Standing
from envs.core.prompts import Prompts
from envs.hearts.cards import CARDS_BY_NAME, DECK, SEATS, Card, Play, Trick, names, winning_play
from envs.hearts.config import HeartsConfig
from envs.hearts.decision import CardDecision
from envs.hearts.engine import Engine
from envs.hearts.frames import Cause, Played, frame_of
from envs.hearts.scoring import penalties_so_far, standings, tricks_taken
from envs.hearts.view import View
from proxy.errors import SetupError


class Hearts:
    """Hearts' `Game`: one deal in progress, whose every step is one seat's choice of a card."""

    def __init__(self, config: HeartsConfig, prompts: Prompts, seed: int, start: Snapshot | None = None) -> None:
        self._config = config
        self._prompts = prompts
        self._deck, earlier = _read_snapshot(start) if start else (random.Random(seed).sample(DECK, len(DECK)), [])
        self._engine = Engine(config, self._deck)
        self._hands = {seat: sorted(self._deck[index :: len(SEATS)]) for index, seat in enumerate(SEATS)}
        self._piles: dict[str, tuple[Card, ...]] = dict.fromkeys(SEATS, ())
        self._trick: list[Play] = []
        self._past: list[Trick] = []
        self._played: list[Played] = []
        for card in earlier:
            if card not in self._engine.legal_cards():
                raise SetupError(f"A start position plays {card} against these rules. Use the rules of its record.")
            self._play(card, "chosen")
        self._play_forced_cards()
        self._first_trick = self.elapsed
        self._step_began = len(self._played)

    @property
    def turn(self) -> str:
        return "end" if self._engine.over else self._view().turn

    @property
    def elapsed(self) -> int:
        return tricks_taken(self._piles)

    def decisions(self) -> dict[str, CardDecision]:
        if self._engine.over:
            return {}
        return {self._engine.seat_to_play: CardDecision(self._view(), self._config, self._prompts)}

    async def apply(self, actions: Mapping[str, Card]) -> None:
        card = actions[self._engine.seat_to_play]
        # The engine checks nothing, and would go on with a corrupt deal.
        if card not in self._engine.legal_cards():
            raise ValueError(f"{card} is not legal at {self.turn}")
        self._step_began = len(self._played)
        self._play(card, "chosen")
        self._play_forced_cards()

    def frame(self) -> Frame:
        return frame_of(self._hands, self._trick, self._piles, self._penalties(), self._played[self._step_began :])

    def standings(self) -> dict[str, Standing]:
        return standings(self._penalties(), self._piles, self._first_trick)

    async def snapshot(self) -> Snapshot:
        return {"deck": names(self._deck), "played": names(each.card for each in self._played)}

    def _view(self) -> View:
        seat = self._engine.seat_to_play
        return View(
            seat,
            tuple(self._hands[seat]),
            tuple(self._trick),
            dict(self._piles),
            self._engine.legal_cards(),
            qs_breaks_hearts=self._config.qs_breaks_hearts,
            no_pts_on_first_trick=self._config.no_pts_on_first_trick,
            past=tuple(self._past),
        )

    def _penalties(self) -> dict[str, int]:
        return self._engine.final_penalties() if self._engine.over else penalties_so_far(self._piles)

    def _play_forced_cards(self) -> None:
        while len(legal := self._engine.legal_cards()) == 1:
            self._play(legal[0], "forced")

    def _play(self, card: Card, cause: Cause) -> None:
        seat = self._engine.seat_to_play
        self._engine.play(card)
        self._played.append(Played(self.elapsed + 1, seat, card, cause))
        self._hands[seat].remove(card)
        self._trick.append(Play(seat, card))
        if len(self._trick) == len(SEATS):
            winner = winning_play(self._trick).seat
            self._piles[winner] = tuple(sorted([*self._piles[winner], *(play.card for play in self._trick)]))
            self._past.append(Trick(tuple(self._trick), winner))
            self._trick = []


def _read_snapshot(start: Snapshot) -> tuple[Sequence[Card], Sequence[Card]]:
    """A snapshot's deck in the order of dealing, and the cards played so far."""
    try:
        deck, played = ([CARDS_BY_NAME[name] for name in start[part]] for part in ("deck", "played"))
    except (KeyError, TypeError):
        deck = played = []
    if tuple(sorted(deck)) != DECK:
        raise SetupError("A start position is no deal of 52 cards. Take its record out of start_positions.")
    return deck, played
