"""The end of a deal of Hearts, as it is drawn."""

from xml.etree import ElementTree

from envs.hearts.cards import CARDS_BY_NAME, DECK, SEATS, Play
from envs.hearts.drawing import DRAWING
from envs.hearts.frames import Played, frame_of
from envs.hearts.scoring import penalties_so_far


def plays(names):
    return [Play(seat, CARDS_BY_NAME[name]) for seat, name in zip(SEATS, names.split(), strict=True)]


def last_step_of_a_moon():
    """The frames around WEST's card to the twelfth trick. The thirteenth is forced, and NORTH has taken them all."""
    twelfth, last = plays("KH 2H 3H 4H"), plays("AH 5H 6H QS")
    late = {play.card for play in twelfth + last}
    piles = dict.fromkeys(SEATS, ()) | {"NORTH": tuple(card for card in DECK if card not in late)}
    hands = {seat: [card] for seat, card in last} | {"WEST": [twelfth[3].card, last[3].card]}
    before = frame_of(hands, twelfth[:3], piles, penalties_so_far(piles), [])
    played = [Played(12, *twelfth[3], "chosen"), *(Played(13, *play, "forced") for play in last)]
    piles |= {"NORTH": DECK}
    return before, frame_of(dict.fromkeys(SEATS, ()), [], piles, penalties_so_far(piles), played)


def test_the_end_shows_the_thirteenth_trick_who_took_it_and_a_shot_moon():
    before, after = last_step_of_a_moon()
    told = [
        "Trick 12: NORTH takes 4 points (KH 2H 3H 4H)",
        "Trick 13: NORTH takes 16 points (AH 5H 6H QS)",
        "NORTH shot the moon: it takes no penalty, and each other seat takes 26",
    ]
    assert DRAWING.draw(before, after).events == told
    end = DRAWING.draw(after, None)
    assert (end.caption, end.events) == ("The deal is over", told[1:])
    assert [card.findtext("text") for card in ElementTree.fromstring(end.markup).iter("g")] == ["A", "5", "6", "Q"]
    assert "NORTH takes 16 points" in end.markup and "shot the moon" in end.markup


def test_a_deal_in_play_claims_no_ending():
    picture = DRAWING.draw(last_step_of_a_moon()[0], None)
    assert (picture.caption, picture.events) == ("Trick 12", [])
