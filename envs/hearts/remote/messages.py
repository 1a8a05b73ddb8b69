"""What a hearts-gym server's messages mean, in our cards and seats."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from envs.hearts.cards import DECK, HEARTS, SEATS, TRICKS, Card, Play
from envs.hearts.remote.wire import ServerFault
from envs.hearts.scoring import ALL_POINTS, tricks_taken
from envs.hearts.view import Piles, View

# A card's state. The last two have one value for each seat, counted on from our own.
_IN_HAND, _IN_TRICK, _IN_PILE = 1, 2, 2 + len(SEATS)
_LONG_ENTRY = 5
_MALFORMED = (LookupError, TypeError, ValueError)


class Metadata(BaseModel):
    """The server's description of its table: our seat, the players, the deck, and how many deals it plays."""

    player_index: int = Field(ge=0)
    num_players: int
    deck_size: int
    max_num_games: int | None = Field(ge=0)
    num_parallel_games: int = Field(ge=1)

    @property
    def seat(self) -> str:
        return SEATS[self.player_index]


class _Observation(BaseModel):
    """What the server shows a seat of one deal: the state of each card, and whether hearts may be led."""

    cards: list[Annotated[int, Field(ge=0, lt=_IN_PILE + len(SEATS))]] = Field(min_length=52, max_length=52)
    leading_hearts_allowed: bool


class _LastInfo(BaseModel):
    """The part that we read of the `info` sent when a deal ends."""

    final_penalties: list[Annotated[int, Field(ge=0, le=ALL_POINTS)]] = Field(min_length=4, max_length=4)


@dataclass(frozen=True, slots=True)
class Ending:
    """A finished deal: the cards that each seat took, and its penalty."""

    piles: Piles
    penalties: dict[str, int]


def read_metadata(message: object) -> Metadata:
    try:
        metadata = Metadata.model_validate(message)
    except ValidationError:
        raise ServerFault("sent metadata that is not hearts-gym's") from None
    if (metadata.num_players, metadata.deck_size) != (len(SEATS), len(DECK)):
        raise ServerFault(
            f"deals {metadata.deck_size} cards to {metadata.num_players} players, and we play only {len(DECK)} cards "
            f"among {len(SEATS)}. Start it with those"
        )
    if metadata.player_index >= len(SEATS):
        raise ServerFault(f"gave us seat {metadata.player_index} at a table of {len(SEATS)}")
    return metadata


def ends_round(entries: list[Any]) -> bool:
    """Whether a message holds the results of a round (the deals played side by side), and so asks for no cards."""
    try:
        return len(entries[0]) == _LONG_ENTRY and bool(entries[0][3]["__all__"])
    except _MALFORMED:
        return False


def read_tick(entries: list[Any], metadata: Metadata) -> dict[int, View]:
    """The views in which the server asks for a card, by deal, in the order in which it wants its answers."""
    try:
        return {index: _view(entry[1], metadata) for index, entry in _by_deal(entries, metadata).items()}
    except _MALFORMED:
        raise ServerFault("sent a corrupt frame, which holds no position that we could play in") from None


def read_last_plays(entries: list[Any], metadata: Metadata) -> dict[int, Play]:
    """By deal, the card that was played last, where a tick tells of one. Play can go on without it."""
    plays = {}
    for entry in entries:
        with suppress(*_MALFORMED):
            info = entry[4][str(metadata.player_index)]
            plays[entry[0]] = Play(SEATS[info["prev_active_player_index"]], DECK[DECK.index(Card(*info["card"]))])
    return plays


def read_endings(entries: list[Any], metadata: Metadata) -> dict[int, Ending]:
    own, endings = str(metadata.player_index), {}
    try:
        for index, (_, observations, _, _, infos) in _by_deal(entries, metadata).items():
            piles = _piles(_by_state(_observation(observations[own])), metadata)
            if tricks_taken(piles) != TRICKS:
                raise ValueError
            penalties = _LastInfo.model_validate(infos[own]).final_penalties
            endings[index] = Ending(piles, dict(zip(SEATS, penalties, strict=True)))
    except _MALFORMED:
        raise ServerFault("sent a corrupt frame in place of the deals' results") from None
    return endings


def _by_deal(entries: list[Any], metadata: Metadata) -> dict[int, Any]:
    deals = {entry[0]: entry for entry in entries}
    if len(deals) < len(entries) or not all(type(i) is int and 0 <= i < metadata.num_parallel_games for i in deals):
        raise ValueError
    return deals


def _observation(own: Any) -> _Observation:
    return _Observation.model_validate(own["obs"] if "action_mask" in own else own)


def _by_state(observation: _Observation) -> list[list[Card]]:
    cards: list[list[Card]] = [[] for _ in range(_IN_PILE + len(SEATS))]
    for card, state in zip(DECK, observation.cards, strict=True):
        cards[state].append(card)
    return cards


def _piles(cards: list[list[Card]], metadata: Metadata) -> Piles:
    return {
        seat: tuple(cards[_IN_PILE + (index - metadata.player_index) % len(SEATS)]) for index, seat in enumerate(SEATS)
    }


def _view(observations: Any, metadata: Metadata) -> View:
    own = observations[str(metadata.player_index)]
    observation = _observation(own)
    cards = _by_state(observation)
    hand, piles = tuple(cards[_IN_HAND]), _piles(cards, metadata)
    trick = tuple(
        Play(SEATS[(metadata.player_index + after) % len(SEATS)], card)
        for after in range(1, len(SEATS))
        for card in cards[_IN_TRICK + after]
    )
    if "action_mask" in own:
        legal = tuple(card for position, card in enumerate(hand) if own["action_mask"][position])
    elif trick:
        legal = tuple(card for card in hand if card.suit == trick[0].card.suit) or hand
    else:
        legal = tuple(card for card in hand if observation.leading_hearts_allowed or card.suit != HEARTS) or hand
    if not legal or len(hand) + tricks_taken(piles) != TRICKS or len(trick) != len(dict(trick)):
        raise ValueError
    return View(metadata.seat, hand, trick, piles, legal)
