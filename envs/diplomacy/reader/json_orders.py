"""The orders in a JSON answer, as text. Only keys known to hold orders are read, so reasoning never is."""

import re
from collections.abc import Iterator

from envs.diplomacy.reader.loose_json import Group, Text
from envs.diplomacy.reader.tokens import kinds_of

_ORDERS = re.compile(r"(?:(?:my|final|revised)[ _-]?)?(?:orders?|moves?|actions?|commands?|adjustments)")
_WRAPPER = re.compile(r"(?:final[ _-]?)?(?:answer|response|result|output|decision)|arguments|units|\d*")
_VERBS = re.compile(r"(build|disband|remove|retreat|hold|support|convoy)s?")
_UNIT_NAME = re.compile(r"u?i?pu?")
_NOTHING = ("", "null", "none", "false", "n/a", "-")
# The fields of an order given as an object, in the order in which they spell it, each with its lead-in.
_FIELDS = (
    ("", "unit_type unittype kind"),
    ("", "unit piece"),
    ("", "location loc province"),
    ("", "action type order_type ordertype order command verb move"),
    ("support", "support supports supported supported_unit support_unit"),
    ("convoy", "convoy convoys convoyed_unit"),
    ("", "target_unit"),
    ("", "target support_target convoy_target"),
    ("", "from source origin target_from support_from convoy_from"),
    ("to", "to destination dest move_to target_to target_destination support_to convoy_to"),
    ("via", "via via_convoy by_convoy"),
)
_LEAD_INS = {key: lead for lead, keys in _FIELDS for key in keys.split()}
_OWN_PLACE = ("unit", "piece", "location", "loc", "province")
_SUBJECTS = frozenset({*_OWN_PLACE, "from", "source", "origin"})


def order_texts(value: Group | Text, power: str) -> Iterator[Text]:
    """Each order, or line of orders, that the value holds for `power`."""
    if isinstance(value, Text):
        yield value
        return
    keys = {key for key, _ in value.items}
    if keys & _SUBJECTS and not keys & {"orders", "moves"}:
        yield _spelt(value)
        return
    # A key such as "moves" beside "orders" is commentary on them.
    chosen = next(({key} for key in ("final_orders", "orders") if key in keys), keys)
    for key, item in value.items:
        if key not in chosen:
            continue
        if verb := _VERBS.fullmatch(key):
            lead = verb[1] if verb[1] in ("build", "disband", "remove", "hold") else ""
            yield from (_joined(lead, text) for text in order_texts(item, power))
        elif not key and _is_split_order(item):
            yield _spelt(item)
        elif key in (power.lower(), f"{power.lower()}_orders") or _ORDERS.fullmatch(key) or _WRAPPER.fullmatch(key):
            # Beside keys, a string that has none is a scrap of one that was broken by a stray quote.
            if key or len(keys) == 1 or isinstance(item, Group):
                yield from order_texts(item, power)
        elif _UNIT_NAME.fullmatch(kinds_of(key)):
            yield _joined(key.upper() + ":", _spelt(item))


def names_orders(value: Group | Text) -> bool:
    """Whether the value has an "orders" key, which makes it an answer even when that holds nothing."""
    return isinstance(value, Group) and any(
        key == "orders" or (not key and names_orders(item)) for key, item in value.items
    )


def _is_split_order(value: Group | Text) -> bool:
    """Whether it is a list such as ["A PAR", "-", "BUR"]."""
    if isinstance(value, Text) or len(value.items) < 2 or any(key for key, _ in value.items):
        return False
    first, second = (kinds_of(item.words) if isinstance(item, Text) else "" for _, item in value.items[:2])
    return bool(_UNIT_NAME.fullmatch(first) and re.match("[thscrdb]", second))


def _joined(lead: str, text: Text) -> Text:
    return Text(f"{lead} {text.words}", text.cut, text.broken)


def _spelt(value: Group | Text) -> Text:
    """An order given field by field, as one line."""
    if isinstance(value, Text):
        return value
    fields = {key.replace(" ", "_").replace("-", "_"): item for key, item in value.items if key}
    parts = [] if fields else [_spelt(item) for _, item in value.items]
    named = {key: _spelt(fields[key]) for key in [*_LEAD_INS, "coast"] if key in fields}
    named = {key: text for key, text in named.items() if text.words.strip().lower() not in _NOTHING}
    if "type" in named and kinds_of(named["type"].words) == "u":
        named["kind"] = named.pop("type")
    coast = named.pop("coast", None)
    if coast and (placed := [key for key, text in named.items() if "p" in kinds_of(text.words)]):
        named[placed[-1]] = _joined(named[placed[-1]].words, coast)
    origin = next((key for key in ("from", "source", "origin") if key in named), None)
    if origin and not any("p" in kinds_of(named[key].words) for key in _OWN_PLACE if key in named):
        named["location"] = named.pop(origin)  # otherwise it is where the supported unit starts
    for key, text in sorted(named.items(), key=lambda field: list(_LEAD_INS).index(field[0])):
        if key in ("order", "command", "action", "move") and re.match("u?p[thscrdb]", kinds_of(text.words)):
            return text  # the whole order, which the other fields only repeat
        parts.append(_joined(_LEAD_INS[key], Text("") if text.words.strip().lower() == "true" else text))
    words = " ".join(part.words for part in parts).replace("_", " ")
    return Text(words, broken=value.unclosed or any(part.broken for part in parts))
