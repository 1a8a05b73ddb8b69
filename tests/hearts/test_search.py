"""The `search` bot: what it knows, the worlds that it samples, and its play."""

import hashlib
import itertools
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from envs.core.compiled import new_dice
from envs.hearts.bots import BOTS, SEARCH, duck
from envs.hearts.cards import DECK, SEATS, Play, names, winning_play
from envs.hearts.config import HeartsConfig
from envs.hearts.search.bits import bits_of, card_of, suit_of
from envs.hearts.search.playout import legal_cards
from envs.hearts.search.policies import ducking_card
from envs.hearts.search.position import position_of
from envs.hearts.search.worlds import deal_world, shares_of
from envs.hearts.spec import SPEC
from envs.hearts.view import View
from tests.hearts.support import cards, decisions_of, new_game
from tests.support.runs import play, records
from tests.support.shared import ROOT

under_all_rules = pytest.mark.parametrize(
    "config",
    [
        HeartsConfig(qs_breaks_hearts=queen, no_pts_on_first_trick=first)
        for queen, first in itertools.product((False, True), repeat=2)
    ],
    ids=["default", "first trick", "queen", "both"],
)


def west_sees(hand, trick, taken="", **rules):
    """WEST's view, where NORTH has taken every trick and all the hand is legal."""
    plays = tuple(map(Play, SEATS[3 - len(cards(trick)) :], cards(trick)))
    return View("WEST", cards(hand), plays, dict.fromkeys(SEATS, ()) | {"NORTH": cards(taken)}, cards(hand), **rules)


def all_but(text):
    return " ".join(name for name in names(DECK) if name not in text.split())


def worlds(view, count):
    """Sampled hands of the three other seats, from the one on our left."""
    shares, dice = shares_of(position_of(view)), new_dice(random.Random(0))
    hands, spare = np.zeros(len(SEATS), np.int64), np.zeros(len(DECK), np.int64)
    for _ in range(count):
        deal_world(shares, hands, spare, dice)
        yield tuple(frozenset(card for card in DECK if bits_of([card]) & hand) for hand in hands[1:].tolist())


@under_all_rules
async def test_every_card_is_legal(config):
    for seed in range(3):
        async for decision in decisions_of(new_game(seed, config=config), seed):
            assert SEARCH(decision.view, random.Random(seed)) in decision.view.legal


async def test_the_card_does_not_depend_on_where_the_unseen_cards_lie():
    game, rng, changed = new_game(3), random.Random(0), 0
    async for decision in decisions_of(game):
        snapshot, seat, hands = await game.snapshot(), decision.view.seat, game.frame()["hands"]
        hidden = [card for other in SEATS if other != seat for card in hands[other]]
        swaps = {}
        # Within a suit, so that the cards played so far stay legal.
        for letter in "CDHS":
            same_suit = [card for card in hidden if card.endswith(letter)]
            swaps |= zip(same_suit, rng.sample(same_suit, len(same_suit)), strict=True)
        twin = new_game(start=snapshot | {"deck": [swaps.get(card, card) for card in snapshot["deck"]]})
        changed += twin.frame()["hands"] != hands
        assert SEARCH(twin.decisions()[seat].view, random.Random(1)) == SEARCH(decision.view, random.Random(1))
    assert changed > 20


@under_all_rules
async def test_a_world_deals_out_the_unseen_cards_and_the_true_one_is_never_ruled_out(config):
    for seed in range(6):
        game = new_game(seed, config=config)
        async for decision in decisions_of(game, seed):
            view, hands = decision.view, game.frame()["hands"]
            true = [cards(" ".join(hands[SEATS[(SEATS.index(view.seat) + after) % 4]])) for after in (1, 2, 3)]
            assert not any(bits_of(true[share.seat - 1]) & ~share.possible for share in shares_of(position_of(view)))
            (world,) = worlds(view, 1)
            assert list(map(len, world)) == list(map(len, true))
            assert sorted(itertools.chain(*world)) == sorted(itertools.chain(*true))


HEARTS_AND_SPADES = " ".join(names(DECK[26:]))
UNBROKEN = {
    "hand": "2S 3S 4S 5S 6S 7S 8S 3H",
    "trick": "2H",
    "taken": all_but(f"{HEARTS_AND_SPADES} 2D 3D 4D 5D 6D 7D"),
}
FIRST_TRICK = {"hand": "3C 4C 5C 6C 7C 8C 9C 10C 2D 3D 4D 5D 6D", "trick": "2C 2H"}


@pytest.mark.parametrize(
    ("view", "south_may_hold"),
    [
        (west_sees(**FIRST_TRICK), lambda card: not str(card).endswith("C")),
        (west_sees(**FIRST_TRICK | {"trick": "2C AC"}), lambda card: True),
        (west_sees(**FIRST_TRICK, no_pts_on_first_trick=True), lambda card: card.points),
        (west_sees(**UNBROKEN), lambda card: str(card).endswith("H")),
    ],
    ids=["a discard", "following suit", "points on the first trick", "a lead of unbroken hearts"],
)
def test_worlds_respect_the_voids_that_the_trick_shows_and_assume_no_others(view, south_may_hold):
    unseen = set(DECK) - {*view.hand, *view.played}
    dealt_to_south = {card for *_, south in worlds(view, 100) for card in south}
    assert dealt_to_south == set(filter(south_may_hold, unseen))


def test_every_world_is_equally_likely():
    view = west_sees("2D 3D", "4D 2H", all_but("2D 3D 4D 2H 5D 6D 3H 4H"))
    counts = Counter(worlds(view, 1200))
    # SOUTH holds one of two hearts, and EAST one of the three cards left.
    assert len(counts) == 6 and all(160 < count < 240 for count in counts.values())


@under_all_rules
async def test_a_playout_follows_the_engine_s_rules_and_models_duck_exactly(config):
    for seed in range(20):
        async for decision in decisions_of(new_game(seed, config=config), seed):
            view, position = decision.view, position_of(decision.view)
            best = bits_of([winning_play(view.trick).card]) if view.trick else 0
            led, is_broken = best and suit_of(best), bool(sum(position.piles) & position.breakers)
            legal = legal_cards(position.hand, led, is_broken, position.barred_discards)
            assert legal == bits_of(view.legal)
            assert card_of(ducking_card(legal, led, best, 3 - len(view.trick))) == duck(view)


def test_it_takes_a_point_to_stop_the_moon():
    view = west_sees("2H AH", "3H 2C 3C", all_but("2H AH 3H 2C 3C 4C 5C 6C"))
    assert names([duck(view), SEARCH(view, random.Random(0))]) == ["2H", "AH"]


def test_it_shoots_the_moon():
    view = west_sees("2H AH", "", all_but("2H AH 3H 2C 3C 4C 5C 6C"))
    view = replace(view, piles=view.piles | {"NORTH": (), "WEST": view.piles["NORTH"]})
    assert names([duck(view), SEARCH(view, random.Random(0))]) == ["2H", "AH"]


@pytest.mark.parametrize(
    "view",
    [
        west_sees("2D 3D", "4D"),
        west_sees("2D 3D", "4D 2H", all_but("2D 3D 4D 2H 5D 6D 7D 8D")),
        replace(west_sees(**FIRST_TRICK), trick=tuple(map(Play, SEATS, cards("2C 2H")))),
    ],
    ids=["too many cards", "a revoke", "a seat skipped"],
)
def test_a_server_s_impossible_position_gets_duck_s_card(view):
    assert shares_of(position_of(view)) is None and SEARCH(view, random.Random(0)) == duck(view)


async def test_a_seed_gives_the_same_match_on_every_machine():
    """A change that moves this digest makes another bot: raise its number in the spec's `bot_revisions` too."""
    played = []
    for seed in range(3):
        game, rng = new_game(seed), random.Random(seed)
        while decisions := game.decisions():
            await game.apply({seat: SEARCH(decision.view, rng) for seat, decision in decisions.items()})
        played += (await game.snapshot())["played"]
    assert hashlib.sha256(" ".join(played).encode()).hexdigest()[:16] == "c66151a8923888b3"


async def test_it_plays_a_whole_match_as_the_policy_and_as_an_opponent():
    examples = await play((), spec=SPEC, policy="search", opponent_models=["search", "duck", "random"], group_size=1)
    (record,) = records()
    assert record.end.status == "finished" and set(record.setup.players.values()) >= set(BOTS)
    assert sum(record.steps[-1].frame["penalties"].values()) in (26, 78)
    own = [step.moves["NORTH"].action for step in record.steps if "NORTH" in step.moves]
    assert own and [example["messages"][-1]["content"] for example in examples] == own


@pytest.mark.parametrize(("policy", "status"), [("duck", 0), ("search", 2)])
def test_only_search_needs_the_extra(policy, status):
    code = f"import runpy, sys; sys.modules['numba'] = None; sys.path.insert(0, {str(ROOT)!r}); "
    code += "runpy.run_module('envs.hearts', run_name='__main__')"
    flags = ["--env.policy", policy, "--env.eval_episodes", "4", "--env.use_wandb", "false"]
    result = subprocess.run([sys.executable, "-c", code, "evaluate", *flags], capture_output=True, text=True)
    assert result.returncode == status and ("pip install '.[search]'" in result.stderr) == bool(status)
