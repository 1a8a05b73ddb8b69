import asyncio
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.core.game import read_reply
from envs.pokemon.config import FORMATS
from envs.pokemon.reader import MAX_ANSWER, MAX_ENTRIES
from tests.pokemon.battles import battle, mon, staged, step


@cache
def decision():
    async def first():
        lead = mon("Pikachu", "Thunder", "Volt Switch", "Tera Blast", "U-turn", teraType="Flying")
        async with staged([lead, mon("Rotom-Wash"), mon("Porygon2"), mon("Flabébé")], [mon("Mew")]) as game:
            return game.decisions()["p1"]

    return asyncio.run(first())


@pytest.mark.parametrize(
    ("reply", "command"),
    [
        ("<choice>move Volt Switch</choice>", "move 2"),
        ("I could use Thunder.\n<CHOICE> **u turn** </CHOICE> Done.", "move 4"),
        ("<choice>Thunder</choice> No: <choice>move 2", "move 2"),
        ("Let me see.\nswitch to Rotom-Wash", "switch 2"),
        ("<choice>switch rotom</choice>", "switch 2"),
        ("<choice>Porygon2</choice>", "switch 3"),
        ("<choice>flabebe</choice>", "switch 4"),
        ("<choice>switch 3</choice>", "switch 3"),
        ("<choice>3</choice>", "move 3"),
        ("<choice>move 1: U-turn (Bug physical, power 70, x2)</choice>", "move 4"),
        ("<choice>Tera Blast</choice>", "move 3"),
        ("<choice>tera Tera Blast</choice>", "move 3 terastallize"),
        ("<choice>move 2, terastallize</choice>", "move 2 terastallize"),
        ("<choice>Terastallize, U-turn</choice>", "move 4 terastallize"),
        ("<choice>Thunder (tera)</choice>", "move 1 terastallize"),
        ("<choice>Thunder + Tera Flying</choice>", "move 1 terastallize"),
        ("<choice>Surf, Tera Blast, Thunder</choice>", "move 3"),
        ("<choice>\n1. Thunder Punch\n2. switch Mew\n3. switch 4\n</choice>", "switch 4"),
        ("<choice>No Retreat, U-turn</choice>", "move 4"),
        ("<choice>U-turn, not Thunder</choice>", "move 4"),
        ("<choice>U-turn\nterastallize</choice>", "move 4 terastallize"),
        ("<choice>U-turn (terastallize to Flying)</choice>", "move 4 terastallize"),
        ("<choice>U-turn, Tera Blast</choice>", "move 4"),
        ("<choice>switch 3: Porygon2 100% Normal (Run Away, Splash)</choice>", "switch 3"),
        ("1. U-turn\n2. Volt Switch", "move 4"),
        ("Surf, switch Mew, move 9, move 2", "move 2"),
        ("```\nmove 2\n```", "move 2"),
        ("2", "move 2"),
        ("<choice>U-turn (with tera)</choice>", "move 4 terastallize"),
        ("<choice>U-turn, and terastallize.</choice>", "move 4 terastallize"),
        ("<choice>U-turn (no tera)</choice>", "move 4"),
        ("<choice>U-turn (Mew does not resist it)</choice>", "move 4"),
        ("Thunder is not safe.\nU-turn", "move 4"),
    ],
)
def test_a_reply_names_a_choice(reply, command):
    reading = decision().read(reply)
    assert (reading.action.command, reading.faults) == (command, 0)


@pytest.mark.parametrize(
    "answer", ["", "Thunder Punch", "move 5", "switch 1", "switch Pikachu", "not U-turn", "switch U-turn", "9" * 9000]
)
def test_an_invalid_reply_gets_the_default_and_a_fault(answer):
    reading = decision().read(f"<choice>{answer}</choice>")
    assert (reading.action.command, reading.parts, reading.faults) == ("move 1", 1, 1)
    assert [rejection.text for rejection in reading.rejected] == ([answer[:60]] if answer else [])


@pytest.mark.parametrize(
    "reply",
    [
        "I won't use Thunder, Volt Switch, or U-turn.",
        "<choice>not Thunder or U-turn</choice>",
        "<choice>不要 U-turn</choice>",
        "U-turn, however, is bad",
        "My options are Thunder, Volt Switch, Tera Blast, and",
        "Let me think.\n1. Thunder is strong.\n2.",
        "My options:\n- Thunder is strong\n- U-turn",
        "I have these moves\nVolt Switch\nU-turn",
        "Thunder is strong.\n**U-turn:**",
        "Its power > 2",
        "2%",
        "U-turn?",
        "Moves to avoid:\nU-turn",
        "I must not use\nU-turn",
        "not" + " " * MAX_ANSWER + "U-turn",
        "<choice>(not) U-turn</choice>",
        "<choice>U-turn (not this one)</choice>",
        "<choice>anything but Volt Switch or U-turn</choice>",
        "<choice>不要 Volt Switch, U-turn</choice>",
        "<choice>~~U-turn~~</choice>",
        "<choice>❌ U-turn</choice>",
        "<choice>U-turn, no, Volt Switch</choice>",
        "<choice>U-turn\nActually, Volt Switch</choice>",
        "<choice>U-turn; use Volt Switch instead</choice>",
        "<choice>U-turn, I mean not U-turn</choice>",
        "<choice>tera U-turn, do not terastallize</choice>",
        "<choice>U-turn" + " " * MAX_ANSWER + "is bad</choice>",
        "<choice>" + "U-turn, " * MAX_ENTRIES + "no</choice>",
    ],
)
def test_a_choice_that_is_only_mentioned_is_not_taken(reply):
    reading = decision().read(reply)
    assert (reading.action.command, reading.faults) == ("move 1", 1) and reading.rejected


@pytest.mark.parametrize("reply", ["U-turn", "Let me see.\nU-turn", "<choice>U-turn", "<choice>2</choice><choice>4"])
def test_a_reply_that_was_cut_off_counts_only_if_its_last_block_is_closed(reply):
    cut = read_reply(decision(), reply, cut_off=True)
    assert (cut.action.slot, cut.faults, cut.rejected[0].reason) == (1, 1, "cut off before </choice>")
    for whole in (decision().read(reply), read_reply(decision(), f"{reply}</choice> Because", cut_off=True)):
        assert (whole.action.slot, whole.faults) == (4, 0)


def test_what_follows_a_choice_is_reported_unless_it_is_a_fallback():
    reading = decision().read("<choice>U-turn, Thunder, terastallize next turn</choice>")
    assert (reading.action.command, reading.faults) == ("move 4", 0)
    assert [rejection.text for rejection in reading.rejected] == ["terastallize next turn"]


def test_every_entry_that_a_negation_reaches_is_reported():
    reading = decision().read("<choice>not Thunder, U-turn or Volt Switch</choice>")
    assert [rejection.text for rejection in reading.rejected] == ["not Thunder", "U-turn", "Volt Switch"]


@given(st.lists(st.text() | st.sampled_from(["<choice>", "</choice>", "switch ", "tera ", "2", "(", ",", "²"])))
def test_any_reply_comes_to_a_legal_choice(pieces):
    action = decision().read("".join(pieces)).action
    assert replace(action, tera=False) in decision().view.choices and not (action.tera and action.kind == "switch")


@pytest.mark.parametrize("format", FORMATS)
async def test_every_choice_reads_back_as_it_was_written(format):
    async with battle(11, format=format) as game:
        while decisions := game.decisions():
            for asked in decisions.values():
                teras = [replace(move, tera=True) for move in asked.view.moves if asked.view.tera_type]
                for choice in asked.view.choices + teras:
                    assert asked.read(asked.write(choice)).action == choice
            await step(game, "max_damage")
