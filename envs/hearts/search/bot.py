"""Choosing a card: the plans are tried in the same worlds, and the worse half is dropped until one is left."""

import random
from typing import NamedTuple

import numpy as np

from envs.core.compiled import Dice, compiled, new_dice
from envs.hearts.cards import DECK, SEATS, Card, Play
from envs.hearts.search.bits import POINT_CARDS, QUEEN, Integers, bits_of, card_of
from envs.hearts.search.playout import play_out
from envs.hearts.search.position import Position, position_of
from envs.hearts.search.worlds import Share, deal_world, shares_of
from envs.hearts.view import View

# The effort for one card, as the number of tricks that its playouts may play in all.
TRICKS_TO_PLAY = 20_000


class Plan(NamedTuple):
    """A card to play now, and whether to go for the moon after it."""

    card: int
    is_shooting: bool


def choose_card(view: View, rng: random.Random) -> Card | None:
    """The card that costs least in the playouts, or None where there is nothing to search."""
    position = position_of(view)
    shares = shares_of(position)
    # With no points left, any card will do. With no shares, a server has sent a position that cannot arise.
    if shares is None or not POINT_CARDS & ~sum(position.piles):
        return None
    cards = _distinct_cards(view.legal, position)
    may_shoot = not sum(position.piles[1:]) & POINT_CARDS
    plans = [Plan(card, is_shooting) for is_shooting in (False, True)[: 1 + may_shoot] for card in cards]
    return card_of(_best_card(position, shares, plans, rng))


def prepare() -> None:
    """Compile the search, or load it from the cache, so that no card waits for that."""
    hand = DECK[1 :: len(SEATS)]
    view = View(SEATS[1], hand, (Play(SEATS[0], DECK[0]),), dict.fromkeys(SEATS, ()), hand[:3])
    choose_card(view, random.Random(0))


def _distinct_cards(legal: tuple[Card, ...], position: Position) -> list[int]:
    """The legal cards, but only one of each run that has the same points and no rival's card in between."""
    rivals = position.unseen | sum(position.trick)
    runs = {}
    for card in legal:
        bit = bits_of([card])
        runs[card.suit, bit == QUEEN, rivals & bit - 1] = bit
    return list(runs.values())


def _best_card(position: Position, shares: tuple[Share, ...], plans: list[Plan], rng: random.Random) -> int:
    rounds = max((len(plans) - 1).bit_length(), 1)
    playouts_a_round = TRICKS_TO_PLAY // position.hand.bit_count() // rounds
    dice = new_dice(rng)
    hands, world, spare = (np.zeros(size, np.int64) for size in (len(SEATS), len(SEATS), len(DECK)))
    # A row for each plan: its two fields, and the sum of its penalties so far.
    tally = np.array([(*plan, 0) for plan in plans], np.int64)
    while len(set(tally[:, 0].tolist())) > 1:
        _try_plans(position, shares, tally, playouts_a_round // len(tally), world, hands, spare, dice)
        tally = tally[np.argsort(tally[:, 2], kind="stable")[: (len(tally) + 1) // 2]]
    return int(tally[0, 0])


@compiled
def _try_plans(
    position: Position,
    shares: tuple[Share, ...],
    tally: Integers,
    worlds: int,
    world: Integers,
    hands: Integers,
    spare: Integers,
    dice: Dice,
) -> None:
    """Add each plan's penalties in this many new worlds to its row of the tally."""
    world[0] = position.hand
    for _ in range(worlds):
        deal_world(shares, world, spare, dice)
        # Every plan starts from the same dice, so that luck tells them apart less.
        luck = dice[0]
        for row in range(len(tally)):
            dice[0] = luck
            for seat in range(4):
                hands[seat] = world[seat]
            tally[row, 2] += play_out(position, hands, tally[row, 0], tally[row, 1] != 0, dice)
