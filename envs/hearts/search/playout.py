"""Playing one world to the end of the deal."""

from envs.core.compiled import Dice, compiled, draw_below
from envs.hearts.search.bits import HEARTS, POINT_CARDS, Integers, draw_card, points, suit_of
from envs.hearts.search.careful import careful_card
from envs.hearts.search.policies import ducking_card, shooting_card
from envs.hearts.search.position import Position

# The other seats play `duck`'s card, but for one in this many that is random, so that no plan counts on their habits.
_STRAY_ONE_IN = 12


@compiled
def legal_cards(hand: int, led: int, hearts_broken: bool, barred_discards: int) -> int:
    if led:
        return hand & led or hand & ~barred_discards or hand
    return hand if hearts_broken else hand & ~HEARTS or hand


@compiled
def play_out(position: Position, hands: Integers, first_card: int, is_shooting: bool, dice: Dice) -> int:
    """Our penalty if we play this card now. It uses up `hands`.

    If `is_shooting`, we go for the moon until another seat takes a point.
    """
    taken = trick = led = best = winner = scorers = 0
    for seat in range(4):
        taken |= position.piles[seat]
        scorers |= (position.piles[seat] & POINT_CARDS != 0) << seat
    own_pile, unseen, barred = position.piles[0], position.unseen, position.barred_discards
    seat, is_first_trick = position.leader, True
    while POINT_CARDS & ~taken:
        for to_come in range(3, -1, -1):
            legal = legal_cards(hands[seat], led, taken & position.breakers != 0, barred)
            if is_first_trick and position.trick[seat]:
                card = position.trick[seat]
            elif is_first_trick and seat == 0:
                card = first_card
            elif not legal & legal - 1:
                card = legal
            elif seat and draw_below(_STRAY_ONE_IN, dice):
                card = ducking_card(legal, led, best, to_come)
            elif seat:
                card = draw_card(legal, dice)
            elif is_shooting and scorers <= 1:
                card = shooting_card(legal, led, best, trick, to_come)
            else:
                card = careful_card(legal, hands[0], unseen, led, best, trick, to_come)
            hands[seat] &= ~card
            unseen &= ~card
            trick |= card
            led = led or suit_of(card)
            if card & led > best:
                best, winner = card, seat
            seat = (seat + 1) & 3
        taken |= trick
        scorers |= (trick & POINT_CARDS != 0) << winner
        if winner == 0:
            own_pile |= trick
        seat, is_first_trick = winner, False
        trick = led = best = barred = 0
    is_moon = not scorers & scorers - 1
    return 26 - points(own_pile) if is_moon else points(own_pile)
