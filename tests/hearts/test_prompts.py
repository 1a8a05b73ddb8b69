"""Prompts and replies."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.hearts.cards import DECK, SEATS, Play
from envs.hearts.decision import CardDecision, largest_decisions
from envs.hearts.reader import MAX_ANSWER
from envs.hearts.view import View
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from tests.hearts.support import CONFIG, PROMPTS, cards, decisions_of, new_game
from tests.support.fake_endpoint import MODEL

GOLDEN = Path(__file__).with_name("golden-prompt.txt")


def asked(legal, hand=None, trick=()):
    return CardDecision(View("NORTH", hand or legal, trick, dict.fromkeys(SEATS, ()), legal), CONFIG, PROMPTS)


@pytest.mark.parametrize(
    ("reply", "card"),
    [
        ("<card>QS</card>", "QS"),
        ("<CARD> qs </CARD>", "QS"),
        ("Not the AS. <card>**10H**</card> Or KH?", "10H"),
        ("<card>2C</card> No: <card>TH", "10H"),
        ("<card>Q♠\N{VARIATION SELECTOR-16}</card>", "QS"),
        ("<card>♡10</card>", "10H"),
        ("<card>SQ</card>", "QS"),
        ("<card>the Queen of Spades (QS)</card>", "QS"),
        ("<card>7 of diamonds</card>", "7D"),
        ("<card>as</card>", "AS"),
        ("ah", "AH"),
        ("I have no ♠: 2♦", "2D"),
        ("As I see it, a 3C is as good as any.", "3C"),
        ('{"card": "JD"}', "JD"),
        ("I can't follow, so I'll discard the queen of spades to avoid taking it.", "QS"),
        ("Clubs are not safe.\n\n**Answer:**\n2D", "2D"),
        ("I play 2D. The 2D loses every trick.", "2D"),
        ("\\boxed{2D}", "2D"),
        ("2D, because it cannot win.", "2D"),
        ("<card>2D (my lowest diamond)</card>", "2D"),
        ("To avoid points I play <card>2D</card>", "2D"),
        ("Hm. " * 20_000 + "<card>2D</card>", "2D"),
    ],
    ids=lambda value: value[:60],
)
def test_a_card_is_read_however_it_is_spelled(reply, card):
    reading = asked(DECK).read(reply)
    assert (str(reading.action), reading.faults) == (card, 0)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "it names no card"),
        ("<card>1</card> 2D", "it names no card"),
        ("<card>11D</card>", "it names no card"),
        ("<card>2D 9D</card>", "it names more than one card"),
        ("<card>Ad (not 2d)</card>", "it names more than one card"),
        ("I will play a ♦.", "it names no card"),
        ("Ha, a hard one.", "it names no card"),
        ("<card>AD</card>", "AD is not in the hand"),
        ("<card>QS</card>", "it must follow diamonds"),
    ],
)
def test_any_other_reply_is_a_fault_and_plays_the_last_legal_card(reply, reason):
    reading = asked(cards("2D 9D"), cards("2D 9D QS"), (Play("WEST", *cards("5D")),)).read(reply)
    assert (str(reading.action), reading.parts, reading.faults, reading.rejected[0].reason) == ("9D", 1, 1, reason)


@pytest.mark.parametrize(
    "reply",
    [
        "not the queen of spades",
        "<card>not QS</card>",
        "<card>anything but Q♠</card>",
        "<card>nicht QS</card>",
        "<card>QS is a mistake</card>",
        "<card>~~QS~~</card>",
        "I won't play <card>QS</card>",
        "Never ever play: <card>QS</card>",
        "<card>2D</card> rather than <card>QS</card>",
        "I don\u2019t want to play the QS.",
        "I should not, I think, play QS.",
        "I will keep the QS for later.",
        "West played the QS.",
        "QS would lose the deal.",
        "QS: too costly",
        "Cards to avoid:\nQS",
        "Should I play QS?",
        "I play QS. No, wait.",
        "I play QS. On reflection I must not play QS.",
    ],
)
def test_a_card_that_is_named_but_not_chosen_is_not_played(reply):
    reading = asked(DECK).read(reply)
    assert (str(reading.action), reading.faults) == ("AS", 1) and reading.rejected


@pytest.mark.parametrize(
    ("reply", "card", "faults", "rejections"),
    [
        ("I could play 2D", "AS", 1, 1),
        ("2D", "AS", 1, 1),
        ("<card>2D", "AS", 1, 1),
        ("<card>2D</ca", "2D", 0, 0),
        ("<card>2D</card> since the QS", "2D", 0, 0),
        ("<card>2D</card> or <card>TH", "2D", 0, 1),
    ],
)
def test_only_a_closed_block_survives_a_cut(reply, card, faults, rejections):
    reading = asked(DECK).read(reply, cut_off=True)
    assert (str(reading.action), reading.faults, len(reading.rejected)) == (card, faults, rejections)
    assert all("cut off" in each.reason for each in reading.rejected)


@pytest.mark.parametrize(("earlier", "rejected"), [("2C", ["2C"]), ("3C", []), ("", [])])
def test_an_earlier_block_that_differs_is_named_but_is_no_fault(earlier, rejected):
    reading = asked(DECK).read(f"<card>{earlier}</card> <card>3C</card>")
    assert (str(reading.action), reading.faults, [each.text for each in reading.rejected]) == ("3C", 0, rejected)


@pytest.mark.parametrize("form", ["{}", "<card>{}</card>"])
def test_an_answer_is_read_up_to_the_limit_and_refused_past_it(form):
    at, past = (asked(DECK).read(form.format("2D".ljust(MAX_ANSWER + more))) for more in (0, 1))
    assert (at.faults, past.faults) == (0, 1) and "over 2,000 characters" in past.rejected[0].reason


def test_every_card_survives_being_written_and_read():
    decision = asked(DECK)
    assert [decision.read(decision.write(card)).action for card in DECK] == list(DECK)


@given(st.lists(st.text() | st.sampled_from(["<card>", "</card>", "2D", "♦", " of ", "\x1b[2J", "9" * 5000])))
@pytest.mark.parametrize("cut_off", [False, True])
def test_no_reply_raises_or_plays_an_illegal_card(cut_off, pieces):
    reading = asked(cards("2D 9D")).read("".join(pieces), cut_off=cut_off)
    assert reading.action in cards("2D 9D") and len(reading.rejected) >= reading.faults
    assert all(each.text.isprintable() and len(each.text) <= 60 for each in reading.rejected)


async def test_the_golden_prompt():
    decision = [each async for each in decisions_of(new_game(3))][17]
    full, bare = decision.prompts()
    assert "\n\n".join(message["content"] for message in (*full, bare[-1])) + "\n" == GOLDEN.read_text()


async def test_the_largest_decisions_bound_the_real_ones():
    template = ChatTemplate(load_tokenizer(MODEL), {})

    def sizes(decisions):
        return [max(map(template.count, same)) for same in zip(*(each.prompts() for each in decisions), strict=True)]

    full, bare = sizes([each for seed in range(8) async for each in decisions_of(new_game(seed), seed)])
    full_bound, bare_bound = sizes(largest_decisions(CONFIG, PROMPTS))
    assert bare < full <= full_bound and bare <= bare_bound
    print(f"full {full}, bare {bare}, bound {bare_bound}")
