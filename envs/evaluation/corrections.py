"""The corrections that have changed how an evaluation is played or scored.

An evaluation stores its `revision`: how many of these there were when it was last played. One that a later correction
touches still opens, but it is not extended, and not compared without a warning. Add new ones at the end.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from envs.core.record import Call, Move, Record
from envs.core.replies import last_block
from envs.evaluation.identity import Identity
from proxy.endpoint import UNNAMED_MODEL
from proxy.tokens.thinking import OTHER_MARKERS


class Contents(Protocol):
    """What an evaluation's folder holds beside its identity."""

    def config(self) -> dict[str, Any]: ...

    def finished_records(self) -> Iterator[Record]: ...


@dataclass(frozen=True)
class Correction:
    """One change to scores, prompts or rows."""

    # What is different since, for the user.
    change: str
    # Whether it bears on an older evaluation, given that one's identity and contents, and a newer identity.
    touches: Callable[[Identity, Contents, Identity], bool]


def _missed_the_served_tokenizer(old: Identity, contents: Contents, new: Identity) -> bool:
    name, entries = old.policy.get("model_name", ""), contents.config().get("openai") or [{}]
    named = old.policy.get("tokenizer_name") or entries[0].get("tokenizer_name") or "/" in name or Path(name).is_dir()
    return (
        old.transcript == "fresh" and not named and new.tokenizer is not None and name in (UNNAMED_MODEL, new.tokenizer)
    )


def _missed_a_quirk_of_the_template(old: Identity, _contents: Contents, new: Identity) -> bool:
    return bool(new.template_quirks) and old.policy.get("model_name") == new.policy.get("model_name")


def _misread_a_reply(old: Identity, contents: Contents, _new: Identity) -> bool:
    limits = [player["max_reply_tokens"] for player in old.players if player.get("max_reply_tokens")]

    def is_misread(call: Call) -> bool:
        has_thinking = any(markers.opens in call.reply or markers.closes in call.reply for markers in OTHER_MARKERS)
        is_empty = call.finish == "stop" and not (call.reply or call.reasoning or call.tokens)
        had_no_room = call.finish == "length" and 0 < call.reply_tokens + call.reasoning_tokens < min(limits)
        is_underbilled = call.cost > 0 and call.reasoning_tokens > call.reply_tokens
        return has_thinking or is_empty or had_no_room or is_underbilled

    return bool(limits) and any(is_misread(call) for record in contents.finished_records() for call in record.calls)


def _has_a_model(identity: Identity) -> bool:
    return any("model_name" in player for player in identity.players)


def _had_press(old: Identity, _contents: Contents, _new: Identity) -> bool:
    return bool(old.rules.get("negotiation_rounds")) and _has_a_model(old)


def _may_be_read_otherwise(old: Identity, contents: Contents, _new: Identity) -> bool:
    """Whether any reply was other than a closed block of just what was played, or was refused in plain notation."""

    def is_plain(call: Call, move: Move) -> bool:
        tag = re.match(r"<(\w+)>", move.action)
        block = last_block(call.reply, tag[1]) if tag else None
        if not (tag and block and block.opened and block.closed and call.finish == "stop"):
            return call.finish == "stop" and call.reply.strip() == move.action
        played = last_block(move.action, tag[1]).text.split("\n")
        refused = [rejection.text for rejection in move.rejected if rejection.text.isupper()]
        return {line.strip() for line in block.text.split("\n")} <= {"", *played, *refused}

    for record in contents.finished_records() if old.game in ("diplomacy", "hearts", "papersseum") else ():
        moves = {(step.turn, seat): move for step in record.steps for seat, move in step.moves.items()}
        if not all(
            is_plain(call, moves[call.turn, call.seat]) for call in record.calls if (call.turn, call.seat) in moves
        ):
            return True
    return False


def _used_pokemon_s_facts(old: Identity, _contents: Contents, _new: Identity) -> bool:
    return old.game == "pokemon" and any(player.get("bot") != "random" for player in old.players)


CORRECTIONS = (
    Correction(
        "a policy whose tokenizer is known only from its server now gets the prompts and rows of training, "
        "where it used to get chat text, afresh at each decision",
        _missed_the_served_tokenizer,
    ),
    Correction(
        "the policy now stops at its template's end of turn, and thinking_mode and reasoning_effort reach its template",
        _missed_a_quirk_of_the_template,
    ),
    Correction(
        "thinking in other markers than <think> is no longer played, a host's failure or a lack of room is no longer "
        "scored, and reasoning that is billed apart now counts",
        _misread_a_reply,
    ),
    Correction("press no longer dilutes the penalty on orders, and its length is no fault", _had_press),
    Correction(
        "replies that were cut off, that say what not to play, or that are written loosely are now read more carefully",
        _may_be_read_otherwise,
    ),
    Correction(
        "Pokémon's prompts and bots now take their facts from the simulator, and its replies are read more carefully",
        _used_pokemon_s_facts,
    ),
    Correction("terms in press are now read, and measured", _had_press),
)
REVISION = len(CORRECTIONS)
# Diplomacy's compact prompts changed with this one too. An identity's hash of the prompts shows that.
STYLES_REVISION = 7


def corrections_between(old: Identity, contents: Contents, new: Identity) -> list[str]:
    """What was corrected after `old` was played and before `new` was, so far as it bears on them."""
    known = [each.change for each in CORRECTIONS[old.revision : new.revision] if each.touches(old, contents, new)]
    unknown = new.revision > max(old.revision, REVISION)
    return known + ["a later release than this one has changed something; upgrade turnhall to learn what"] * unknown
