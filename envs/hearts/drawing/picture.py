"""A step as a card table. Every word in the markup is ours: a frame's text only selects cards and seats."""

from collections.abc import Iterator, Sequence

from envs.core.drawing import Deed, Picture
from envs.core.game import Frame
from envs.hearts.cards import (
    CARDS_BY_NAME,
    DIAMONDS,
    HEARTS,
    QUEEN_OF_SPADES,
    RANKS,
    SEATS,
    SUIT_SIGNS,
    TRICKS,
    Card,
    Play,
    points,
    winning_play,
)
from envs.hearts.scoring import tricks_taken

COLOURS = dict(zip(SEATS, ("#2a6fc9", "#c4541f", "#8a4aab", "#8c6a00"), strict=True))

_WIDTH, _HEIGHT = 900, 620
_CARD_WIDTH, _CARD_HEIGHT, _OVERLAP_STEP = 48, 70, 22
# The middle of each seat's hand, and of its card in the trick.
_HANDS = dict(zip(SEATS, ((450, 92), (732, 310), (450, 530), (168, 310)), strict=True))
_TRICK = dict(zip(SEATS, ((450, 256), (510, 296), (450, 336), (390, 296)), strict=True))
_REMARKS = {"forced": "forced", "late": "duck's card: the reply was late", "failed": "duck's card: the call failed"}


def draw(before: Frame, after: Frame | None) -> Picture:
    """The hands in which the card was chosen, and the trick as far as the step took it."""
    piles = {seat: _cards(before["piles"][seat]) for seat in SEATS}
    taken = tricks_taken(piles)
    played = after["played"] if after else []
    so_far = _plays(before["trick"])
    added = _plays([each for each in played if each["trick_number"] == taken + 1])
    chosen = added[0] if added else None
    parts = ['<rect class="middle" x="345" y="206" width="210" height="204" rx="22"/>']
    for seat in SEATS:
        if seat in before["hands"]:
            hand: Sequence[Card | None] = _cards(before["hands"][seat])
        else:
            hand = [None] * (TRICKS - taken - any(play.seat == seat for play in so_far))
        parts += _seat(seat, hand, piles[seat], int(before["penalties"][seat]), chosen)
    parts += _trick([*so_far, *added], chosen)
    deeds: dict[str, list[Deed]] = {}
    for each in played:
        deed = Deed(f"Trick {each['trick_number']}: {each['card']}", _REMARKS.get(each["cause"], ""))
        deeds.setdefault(each["seat"], []).append(deed)
    caption = "The deal is over" if taken == TRICKS else f"Trick {taken + 1}"
    size = f'width="{_WIDTH}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    markup = f'<svg class="felt" {size} role="img" aria-label="{caption}">{"".join(parts)}</svg>'
    return Picture(markup, caption, deeds)


def _cards(names: Sequence[str]) -> tuple[Card, ...]:
    return tuple(CARDS_BY_NAME[name] for name in names)


def _plays(entries: Sequence[Frame]) -> list[Play]:
    return [Play(each["seat"], CARDS_BY_NAME[each["card"]]) for each in entries]


def _seat(
    seat: str, hand: Sequence[Card | None], pile: Sequence[Card], penalty: int, chosen: Play | None
) -> Iterator[str]:
    (x, y), to_play = _HANDS[seat], " to-play" * bool(chosen and chosen.seat == seat)
    yield (
        f'<rect class="plate{to_play}" style="--seat:{COLOURS[seat]}" x="{x - 80}" y="{y - 78}" width="160" '
        f'height="26" rx="13"/><text class="seat-name" x="{x}" y="{y - 60}">{seat} · penalty {penalty}</text>'
    )
    for index, card in enumerate(hand):
        lifted = chosen == (seat, card)
        yield _card(card, x + (index - (len(hand) - 1) / 2) * _OVERLAP_STEP, y - 10 * lifted, lifted)
    hearts = sum(card.suit == HEARTS for card in pile)
    took = [_count(len(pile) // len(SEATS), "trick"), _count(hearts, "heart") * bool(hearts)]
    took.append("the queen of spades" * (QUEEN_OF_SPADES in pile))
    yield f'<text class="aside" x="{x}" y="{y + 56}">{", ".join(filter(None, took))}</text>'


def _trick(trick: Sequence[Play], chosen: Play | None) -> Iterator[str]:
    for play in trick:
        yield _card(play.card, *_TRICK[play.seat], play == chosen)
    if len(trick) == len(SEATS):
        note = f"{winning_play(trick).seat} takes {_count(points(play.card for play in trick), 'point')}"
    else:
        note = f"{trick[0].seat} led" if trick else ""
    yield f'<text class="aside" x="450" y="396">{note}</text>'


def _card(card: Card | None, x: float, y: float, chosen: bool) -> str:
    place = f'transform="translate({x - _CARD_WIDTH / 2:g} {y - _CARD_HEIGHT / 2:g})"'
    outline = f'width="{_CARD_WIDTH}" height="{_CARD_HEIGHT}" rx="5"'
    if card is None:
        return f'<rect class="back" {place} {outline}/>'
    # Without the selector, some systems draw a suit as an emoji.
    sign = SUIT_SIGNS[card.suit] + "\N{VARIATION SELECTOR-15}"
    kind = "face" + " red" * (card.suit in (DIAMONDS, HEARTS)) + " chosen" * chosen
    return (
        f'<g class="{kind}" {place}><rect {outline}/><text x="11" y="18">{RANKS[card.rank]}</text>'
        f'<text x="11" y="34">{sign}</text><text class="pip" x="34" y="62">{sign}</text></g>'
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
