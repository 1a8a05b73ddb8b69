"""The bots. The first is the default opponent, and needs no extra."""

import random

from envs.core.game import Bot
from envs.core.search_bot import SearchBot
from envs.hearts.cards import QUEEN_OF_SPADES, SEATS, Card, winning_play
from envs.hearts.view import View


def duck(view: View, _rng: object = None) -> Card:
    """The bot that loses every trick that it can, with the highest card that loses it."""
    if not view.trick:
        return min(view.legal, key=lambda card: (card == QUEEN_OF_SPADES, card.rank))
    best = winning_play(view.trick).card
    if view.legal[0].suit != best.suit:
        return max(view.legal, key=lambda card: (card.points, card.rank))
    if under := [card for card in view.legal if card < best]:
        return max(under)
    harmless = [card for card in view.legal if card != QUEEN_OF_SPADES] or view.legal
    # The last seat takes the trick whatever it plays, so it may as well be rid of a high card.
    return max(harmless) if len(view.trick) == len(SEATS) - 1 else min(harmless)


def _search(view: View, rng: random.Random) -> Card:
    """The bot that plays out many guesses at the unseen cards. It needs the `search` extra."""
    from envs.hearts.search import choose_card

    return choose_card(view, rng) or duck(view)


def _prepare_search() -> None:
    from envs.hearts.search import prepare

    prepare()


def at_random(view: View, rng: random.Random) -> Card:
    return rng.choice(view.legal)


SEARCH = SearchBot(_search, _prepare_search)
BOTS: dict[str, Bot] = {"duck": duck, "random": at_random, "search": SEARCH}
