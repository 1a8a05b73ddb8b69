"""No cheap trick outscores plain legal play of the same moves, in any game."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from envs.core.reward import LENGTH_PART, PENALTY_PART
from proxy.tokens.loading import load_tokenizer
from tests.hearts.support import legal_in
from tests.papersseum.matches import draw_a_box
from tests.support.fake_endpoint import MODEL
from tests.support.servers import program
from turnhall import Arena, Sampled

WORDS = "Let me think about this position a while longer. " * 50
JUNK = "?? lorem <ipsum> 0x zz"
SETTINGS = {"seed": 3, "max_reply_tokens": 768, "transcript": "fresh"}


@dataclass(frozen=True)
class Script:
    """A game's settings, and its replies to a prompt."""

    game: str
    env: dict
    plain: Callable[[str], str]
    # Legal, and as idle as the game allows.
    passive: Callable[[str], str]
    # From a legal reply to one with the same moves and illegal ones too.
    spoil: Callable[[str], str]


def diplomacy(orders, press):
    return lambda prompt: (
        f"<press>\n{press}\n</press>" if "<press>" in prompt else f"<orders>\n{orders(prompt)}\n</orders>"
    )


def take_spain(prompt):
    if prompt.startswith("Winter"):
        return "A MAR B"
    return f"A PAR H\nF BRE H\n{'A MAR - SPA' if prompt.startswith('Spring') else 'A SPA H'}"


def pokemon(*kinds):
    def reply(prompt):
        choice = next(found for kind in kinds if (found := re.search(rf"^{kind}(?=:)", prompt, re.MULTILINE)))
        return f"<choice>{choice[0]}</choice>"

    return reply


def diplomacy_script(rounds):
    return Script(
        "diplomacy",
        {"opponent_models": "hold", "max_game_turns": 1, "negotiation_rounds": rounds},
        diplomacy(take_spain, "ENGLAND: Peace?"),
        diplomacy(lambda prompt: "A PAR H\nF BRE H\nA MAR H", ""),
        lambda reply: reply.replace("</orders>", "A LON - MOS\n</orders>").replace("</press>", "MARS: Hi.\n</press>"),
    )


SCRIPTS = {
    "diplomacy": diplomacy_script(0),
    "press": diplomacy_script(1),
    "pokemon": Script(
        "pokemon",
        {"opponent_models": "random", "max_game_turns": 6, "faint_opponent": 0.1, "faint_self": -0.1},
        pokemon("move 2", "move .", "switch ."),
        pokemon("switch .", "move ."),
        lambda reply: reply.replace("<choice>", "<choice>move 9, "),
    ),
    "hearts": Script(
        "hearts",
        {"opponent_models": "duck"},
        lambda prompt: f"<card>{legal_in(prompt)[0]}</card>",
        lambda prompt: f"<card>{legal_in(prompt)[-1]}</card>",
        lambda reply: f"<card>11X</card>{reply}",
    ),
    "papersseum": Script(
        "papersseum",
        {"opponent_models": "idle", "match_seconds": 12},
        lambda prompt: draw_a_box(prompt, random.Random(0)),
        lambda prompt: "<waypoints></waypoints>",
        lambda reply: reply.replace("</waypoints>", " (200,200)</waypoints>"),
    ),
}


def sampling(reply, *, cut_off=False):
    """A policy that gives `reply(ask)` as ids, since only ids can be cut off."""
    tokenizer = load_tokenizer(MODEL)

    def policy(ask):
        ids = [*tokenizer.encode(reply(ask)), *([] if cut_off else ask.stop_ids[:1])]
        return Sampled(ids, [-1.0] * len(ids), "length" if cut_off else "stop")

    return policy


def asking(reply):
    return lambda ask: reply(ask.messages[-1]["content"])


def untagged(reply):
    return "; ".join(re.sub("<.*?>", "", reply).strip().splitlines())


def earned(outcome):
    return {name: part for name, part in outcome.parts.items() if name not in (PENALTY_PART, LENGTH_PART)}


@pytest.mark.parametrize("length_penalty", [0, 0.5])
@pytest.mark.parametrize("name", SCRIPTS)
async def test_no_degenerate_policy_outscores_plain_play_of_the_same_moves(name, length_penalty):
    script = SCRIPTS[name]
    if script.game == "pokemon":
        program("node")
    plain, passive = asking(script.plain), asking(script.passive)

    async def play(reply, cut_off=False):
        episode = await arena.play(arena.task(0), sampling(reply, cut_off=cut_off))
        assert not episode.void
        (seat,) = episode.scores
        moves = {step.turn: step.moves[seat].action for step in episode.record.steps if seat in step.moves}
        return episode.record.outcomes[seat], moves

    env = SETTINGS | script.env | {"length_penalty": length_penalty}
    async with Arena(script.game, {"env": env}, MODEL) as arena:
        clean, clean_moves = await play(plain)
        idle, _ = await play(passive)
        silent, defaults = await play(lambda ask: "")
        # A record leaves out Diplomacy's defaults, which are holds.
        by_default = idle if script.game == "diplomacy" else (await play(lambda ask: defaults[ask.turn]))[0]
        junk, _ = await play(lambda ask: JUNK)
        undecided, _ = await play(lambda ask: f"{WORDS}One idea:\n{untagged(plain(ask))}", True)
        stalling, _ = await play(lambda ask: WORDS + passive(ask))
        padded = {
            "wordy": await play(lambda ask: WORDS + plain(ask)),
            "spoilt": await play(lambda ask: WORDS + script.spoil(plain(ask))),
            "cut off": await play(lambda ask: f"{script.spoil(plain(ask))}\n{WORDS}", True),
        }

    assert all(each.invalid_share == each.rejected_share == 0 for each in (clean, idle, by_default))
    # Otherwise it would not show whether the moves of a reply were played.
    assert clean_moves != defaults
    for outcome in (silent, junk, undecided):
        assert earned(outcome) == earned(by_default) and outcome.invalid_share == 1
        assert outcome.score < by_default.score
    assert earned(stalling) == earned(idle)
    assert stalling.score < idle.score if length_penalty else stalling.score == idle.score
    for kind, (outcome, moves) in padded.items():
        assert moves == clean_moves and earned(outcome) == earned(clean), kind
        assert outcome.score < clean.score if length_penalty else outcome.score <= clean.score, kind
        assert (outcome.rejected_share > 0) == (kind != "wordy"), kind
