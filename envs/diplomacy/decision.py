"""Asking a power for its orders, and what that shares with asking for its press."""

from collections.abc import Iterator
from dataclasses import dataclass

from envs.core.game import Reading
from envs.core.prompts import Prompts
from envs.core.replies import Rejection, one_line
from envs.diplomacy.config import DiplomacyConfig
from envs.diplomacy.reader import read_orders
from envs.diplomacy.reader.blocks import split_notes
from envs.diplomacy.rules.orders import Order
from envs.diplomacy.view import View
from envs.diplomacy.wording import wordings
from proxy.calls import Messages


@dataclass(frozen=True, slots=True)
class Orders:
    """A power's action. The rules give the default to whatever has no order; `notes` of None keeps the last."""

    orders: tuple[Order, ...]
    notes: str | None = None
    rejected: tuple[Rejection, ...] = ()


@dataclass(frozen=True, slots=True)
class Question:
    """The base of a power's two decisions, orders and press: its view, its prompts and the reading of its notes."""

    view: View
    config: DiplomacyConfig
    templates: Prompts

    def prompts(self) -> Iterator[Messages]:
        return wordings(self.view, self.config, self.templates)

    def read_notes(self, reply: str) -> tuple[str, str | None]:
        """The reply without its notes, and the notes cut to length, or None if it has none."""
        answer, notes = split_notes(reply)
        return answer, None if notes is None else one_line(notes, self.config.max_notes_length)


def spell_reply(tag: str, lines: list[str], notes: str | None) -> str:
    """A reply as a model should write it: the lines in a `<tag>` block, and then any notes."""
    return "\n".join([f"<{tag}>", *lines, f"</{tag}>", *([] if notes is None else [f"<notes>{notes}</notes>"])])


class OrdersDecision(Question):
    """The decision in which a power gives its orders for a phase."""

    def read(self, reply: str, cut_off: bool = False) -> Reading[Orders]:
        position, power = self.view.position, self.view.power
        read, owed = read_orders(reply, position, power, cut_off=cut_off), position.orders_owed(power)
        action = Orders(read.orders, self.read_notes(reply)[1], read.rejected)
        return Reading(action, owed, owed - len(read.orders), read.rejected)

    def write(self, action: Orders) -> str:
        return spell_reply("orders", [str(order) for order in action.orders], action.notes)
