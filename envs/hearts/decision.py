"""Asking a seat for a card."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from envs.core.game import Reading
from envs.core.prompts import Prompts, shedding
from envs.core.replies import Rejection
from envs.hearts.cards import (
    DECK,
    HEARTS,
    QUEEN_OF_SPADES,
    RANKS,
    SEATS,
    SUIT_NAMES,
    SUIT_SIGNS,
    Card,
    Play,
    Trick,
    names,
    points,
)
from envs.hearts.config import RULE_SETTINGS, HeartsConfig
from envs.hearts.reader import read_card
from envs.hearts.view import View
from proxy.calls import Messages


@dataclass(frozen=True, slots=True)
class CardDecision:
    """The decision in which a seat chooses a card to play."""

    view: View
    config: HeartsConfig
    templates: Prompts

    def prompts(self) -> Iterator[Messages]:
        constants = {"seat": self.view.seat, "seats": SEATS} | self.config.model_dump(include=set(RULE_SETTINGS))
        return self.templates.wordings(constants, self._variables(), shedding(["piles"]))

    def read(self, reply: str, cut_off: bool = False) -> Reading[Card]:
        card, passed_over = read_card(reply, cut_off=cut_off)
        if isinstance(card, Card) and card in self.view.legal:
            return Reading(card, rejected=passed_over)
        fault = card if isinstance(card, Rejection) else Rejection(str(card), self._why_illegal(card))
        # Not the first: low cards beat random play, so silence would pay.
        return Reading(self.view.legal[-1], faults=1, rejected=(fault, *passed_over))

    def write(self, action: Card) -> str:
        return f"<card>{action}</card>"

    def choices(self) -> dict[str, Card]:
        return {RANKS[card.rank] + SUIT_SIGNS[card.suit]: card for card in self.view.legal}

    def _why_illegal(self, card: Card) -> str:
        view = self.view
        if card not in view.hand:
            return f"{card} is not in the hand"
        if not view.trick:
            return "hearts are not broken"
        led = view.trick[0].card.suit
        return f"it must follow {SUIT_NAMES[led]}" if view.legal[0].suit == led else "no points on the first trick"

    def _variables(self) -> dict[str, object]:
        view = self.view
        return {
            "trick_number": view.trick_number,
            "hand": names(view.hand),
            "legal": names(view.legal),
            "trick": [{"seat": seat, "card": str(card)} for seat, card in view.trick],
            "piles": [
                {"seat": seat, "cards": names(pile), "points": points(pile)} for seat, pile in view.piles.items()
            ],
            "hearts_broken": view.heart_played or (self.config.qs_breaks_hearts and QUEEN_OF_SPADES in view.played),
            # Functions, so that a template that does not use them does not pay for them.
            "past_tricks": partial(_past_tricks, view),
            "voids": partial(_voids, view),
            "unseen": partial(_unseen, view),
        }


def _past_tricks(view: View) -> list[dict[str, object]]:
    return [
        {
            "plays": [{"seat": seat, "card": str(card)} for seat, card in plays],
            "unplaced": names(unplaced),
            "winner": winner,
            "points": points([*(play.card for play in plays), *unplaced]),
        }
        for plays, winner, unplaced in view.past
    ]


def _voids(view: View) -> dict[str, list[str]]:
    """For each other seat that has been seen not to follow, the suits that it is out of."""
    voids: dict[str, set[int]] = {seat: set() for seat in SEATS}
    for plays in (*(trick.plays for trick in view.past), view.trick):
        for seat, card in plays:
            if seat != view.seat and card.suit != plays[0].card.suit:
                voids[seat].add(plays[0].card.suit)
    return {seat: [SUIT_NAMES[suit] for suit in sorted(suits)] for seat, suits in voids.items() if suits}


def _unseen(view: View) -> list[str]:
    return names(sorted({*DECK} - {*view.hand, *view.played}))


def largest_decisions(config: HeartsConfig, prompts: Prompts) -> Iterator[CardDecision]:
    """Made-up decisions that bound the size of real ones.

    They are fuller than any deal: a whole hand of the longest names, all legal, beside a whole deck in the piles.
    Every other seat is out of every suit, and in the last of them nearly the whole deck is unseen.
    """
    ten = Card(HEARTS, RANKS.index("10"))
    hand = (ten,) * len(RANKS)
    piles = {seat: (*DECK[index :: len(SEATS)], QUEEN_OF_SPADES) for index, seat in enumerate(SEATS)}
    tens = [Card(suit, ten.rank) for suit in range(len(SUIT_NAMES))]
    # Each suit is led in turn, and no seat follows it.
    unfollowed = [(Play(SEATS[0], led), *(Play(seat, tens[led.suit - 1]) for seat in SEATS)) for led in tens]
    past = tuple(Trick(plays, SEATS[0]) for plays in unfollowed * 3)
    for seat in SEATS:
        trick = tuple(Play(other, ten) for other in SEATS if other != seat)
        yield CardDecision(View(seat, hand, trick, piles, hand, past=past), config, prompts)
    yield CardDecision(View(SEATS[0], hand, (), dict.fromkeys(SEATS, ()), hand, past=past), config, prompts)
