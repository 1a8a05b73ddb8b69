"""Hearts on the replay pages. Every word in the markup is ours: a frame's text only selects cards and seats."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from envs.core.drawing import Deed, Drawing, Picture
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
from envs.hearts.scoring import ALL_POINTS, tricks_taken

_COLOURS = dict(zip(SEATS, ("#2a6fc9", "#c4541f", "#8a4aab", "#8c6a00"), strict=True))

_WIDTH, _HEIGHT = 640, 560
_CARD_WIDTH, _CARD_HEIGHT, _OVERLAP_STEP = 48, 70, 24
# The middle of each seat's hand, and of its card in the trick.
_HANDS = dict(zip(SEATS, ((320, 86), (532, 252), (320, 484), (108, 252)), strict=True))
_TRICK = dict(zip(SEATS, ((320, 226), (380, 266), (320, 306), (260, 266)), strict=True))
# The hands at the sides lie in two rows, so that the table is narrow enough for a phone.
_SIDES, _SIDE_ROW, _ROW_STEP = SEATS[1::2], 7, 76
_REMARKS = {"forced": "forced", "late": "duck's card: the reply was late", "failed": "duck's card: the call failed"}


class _CardTable:
    """Hearts' `Drawing`: the four hands around the trick, and a chart of penalties."""

    colours = _COLOURS

    def shared_markup(self) -> str:
        return f"<style>{Path(__file__).with_name('table.css').read_text(encoding='utf-8')}</style>"

    def draw(self, before: Frame, after: Frame | None) -> Picture:
        return _draw(before, after)

    def series(self, frame: Frame) -> Mapping[str, Mapping[str, float]]:
        return {"Penalty": frame["penalties"]}


def _draw(before: Frame, after: Frame | None) -> Picture:
    """The hands in which the card was chosen, and the trick as far as the step took it; or a deal's last trick."""
    piles = _piles(before)
    taken = tricks_taken(piles)
    played = after["played"] if after else []
    # The last trick is all forced, so it is no step's own.
    so_far = _in_trick(before["played"], TRICKS) if taken == TRICKS else _plays(before["trick"])
    added = _in_trick(played, taken + 1)
    chosen = added[0] if added else None
    parts = ['<rect class="middle" x="218" y="178" width="204" height="204" rx="22"/>']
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
    markup = f'<svg class="felt" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{caption}">'
    return Picture(f"{markup}{''.join(parts)}</svg>", caption, deeds, [*_events(before, after)])


def _events(before: Frame, after: Frame | None) -> Iterator[str]:
    """Each trick that the step completed, those of forced cards too, or else a deal's last; and a shot moon."""
    now = after or before
    piles = _piles(now)
    first = tricks_taken(_piles(before)) + 1 if after else TRICKS
    for number in range(first, tricks_taken(piles) + 1):
        trick = [*_plays(before["trick"] if number == first else []), *_in_trick(now["played"], number)]
        if len(trick) == len(SEATS):
            yield f"Trick {number}: {_taking(trick)} ({' '.join(str(play.card) for play in trick)})"
    for seat, pile in piles.items():
        if points(pile) == ALL_POINTS:
            yield f"{seat} shot the moon: it takes no penalty, and each other seat takes {ALL_POINTS}"


def _piles(frame: Frame) -> dict[str, tuple[Card, ...]]:
    return {seat: _cards(frame["piles"][seat]) for seat in SEATS}


def _in_trick(played: Sequence[Frame], number: int) -> list[Play]:
    return _plays([each for each in played if each["trick_number"] == number])


def _taking(trick: Sequence[Play]) -> str:
    return f"{winning_play(trick).seat} takes {_count(points(play.card for play in trick), 'point')}"


def _cards(names: Sequence[str]) -> tuple[Card, ...]:
    return tuple(CARDS_BY_NAME[name] for name in names)


def _plays(entries: Sequence[Frame]) -> list[Play]:
    return [Play(each["seat"], CARDS_BY_NAME[each["card"]]) for each in entries]


def _seat(
    seat: str, hand: Sequence[Card | None], pile: Sequence[Card], penalty: int, chosen: Play | None
) -> Iterator[str]:
    (x, y), to_play = _HANDS[seat], " to-play" * bool(chosen and chosen.seat == seat)
    yield (
        f'<rect class="plate{to_play}" style="--seat:{_COLOURS[seat]}" x="{x - 102}" y="{y - 78}" width="204" '
        f'height="26" rx="13"/><text class="seat-name" x="{x}" y="{y - 59}">{seat} · penalty {penalty}</text>'
    )
    rows = [hand[:_SIDE_ROW], hand[_SIDE_ROW:]] if seat in _SIDES else [hand]
    for number, row in enumerate(rows):
        for index, card in enumerate(row):
            lifted = chosen == (seat, card)
            along = (index - (len(row) - 1) / 2) * _OVERLAP_STEP
            yield _card(card, x + along, y + number * _ROW_STEP - 10 * lifted, lifted)
    below = y + 56 + (len(rows) - 1) * _ROW_STEP if hand else y - 28
    yield f'<text class="aside" x="{x}" y="{below}">{_took(pile)}</text>'


def _took(pile: Sequence[Card]) -> str:
    if points(pile) == ALL_POINTS:
        return "shot the moon"
    hearts = sum(card.suit == HEARTS for card in pile)
    took = [_count(len(pile) // len(SEATS), "trick"), _count(hearts, "heart") * bool(hearts)]
    took.append(f"Q{_sign(QUEEN_OF_SPADES)}" * (QUEEN_OF_SPADES in pile))
    return ", ".join(filter(None, took))


def _trick(trick: Sequence[Play], chosen: Play | None) -> Iterator[str]:
    for play in trick:
        yield _card(play.card, *_TRICK[play.seat], play == chosen)
    if trick:
        note = _taking(trick) if len(trick) == len(SEATS) else f"{trick[0].seat} led"
        yield f'<text class="aside" x="320" y="366">{note}</text>'


def _sign(card: Card) -> str:
    # Without the selector, some systems draw a suit as an emoji.
    return SUIT_SIGNS[card.suit] + "\N{VARIATION SELECTOR-15}"


def _card(card: Card | None, x: float, y: float, chosen: bool) -> str:
    place = f'transform="translate({x - _CARD_WIDTH / 2:g} {y - _CARD_HEIGHT / 2:g})"'
    outline = f'width="{_CARD_WIDTH}" height="{_CARD_HEIGHT}" rx="5"'
    if card is None:
        return f'<rect class="back" {place} {outline}/>'
    sign = _sign(card)
    kind = "face" + " red" * (card.suit in (DIAMONDS, HEARTS)) + " chosen" * chosen
    return (
        f'<g class="{kind}" {place}><rect {outline}/><text x="12" y="19">{RANKS[card.rank]}</text>'
        f'<text x="12" y="36">{sign}</text><text class="pip" x="34" y="62">{sign}</text></g>'
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


DRAWING: Drawing = _CardTable()
