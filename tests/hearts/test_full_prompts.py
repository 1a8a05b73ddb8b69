"""The full prompt style. TURNHALL_UPDATE_GOLDEN=1 rewrites the golden file, for review in the diff."""

import os
from pathlib import Path

import pytest

from envs.hearts.cards import HEARTS, QUEEN_OF_SPADES, SUIT_NAMES, names
from envs.hearts.config import HeartsConfig
from envs.hearts.decision import largest_decisions
from envs.run.models.limits import barest_prompts
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from tests.hearts.support import CONFIG, FULL, decisions_of, new_game
from tests.support.fake_endpoint import MODEL

GOLDEN = Path(__file__).with_name("golden-full.txt")


async def test_the_golden_prompt():
    messages = next([each async for each in decisions_of(new_game(3, prompts=FULL))][20].prompts())
    text = "".join(f"[{message['role']}]\n{message['content']}\n" for message in messages)
    if os.environ.get("TURNHALL_UPDATE_GOLDEN"):
        GOLDEN.write_text(text)
    assert text == GOLDEN.read_text()


async def test_the_largest_decisions_bound_the_real_ones():
    count = ChatTemplate(load_tokenizer(MODEL), {}).count
    real = [each for seed in range(8) async for each in decisions_of(new_game(seed, prompts=FULL), seed)]
    bound = max(map(count, barest_prompts(largest_decisions(CONFIG, FULL))))
    sizes = sorted(count(next(each.prompts())) for each in real)
    assert max(map(count, barest_prompts(real))) <= bound
    print(f"median {sizes[len(sizes) // 2]}, largest {sizes[-1]}, bound {bound}")


async def test_the_past_tricks_the_voids_and_the_unseen_cards_are_true():
    async for decision in decisions_of(game := new_game(1, prompts=FULL)):
        view, hands, text = decision.view, game.frame()["hands"], next(decision.prompts())[-1]["content"]
        plays = [play for trick in view.past for play in trick.plays] + [*view.trick]
        assert names(card for _, card in plays) == (await game.snapshot())["played"]
        assert all(f"{seat} {card}" in text for seat, card in plays)
        unseen = text.partition("other hands:")[2].splitlines()[0].split()
        assert sorted(unseen) == sorted(card for seat, hand in hands.items() if seat != view.seat for card in hand)
        for seat, _, suits in (line.partition(" has no ") for line in text.splitlines()):
            assert not any(card[-1] == suit[0].upper() for suit in SUIT_NAMES if suit in suits for card in hands[seat])


@pytest.mark.parametrize("optional", [False, True])
async def test_the_stated_rules_give_the_engine_s_legal_cards(optional):
    config = HeartsConfig(qs_breaks_hearts=optional, no_pts_on_first_trick=optional)
    for seed in range(40):
        async for decision in decisions_of(new_game(seed, config=config), seed):
            view = decision.view
            if view.trick:
                allowed = [card for card in view.hand if card.suit == view.trick[0].card.suit]
                if not allowed and optional and view.trick_number == 1:
                    allowed = [card for card in view.hand if not card.points]
            else:
                broken = view.heart_played or (optional and QUEEN_OF_SPADES in view.played)
                allowed = [card for card in view.hand if broken or card.suit != HEARTS]
            assert view.legal == (tuple(allowed) or view.hand)
