"""The export, against the `diplomacy` package."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

from envs import SetupError
from envs.core.record import Record, read_record
from envs.diplomacy.rules.board import CENTERS, POWERS
from envs.diplomacy.rules.orders import Verb
from envs.diplomacy.rules.position import Position
from envs.diplomacy.saved_game import to_saved_game
from tests.diplomacy.coordinated_play import coordinated_orders, crowded_position
from tests.diplomacy.set_ups import ordered, set_up
from tests.diplomacy.test_oracle import Played
from tests.support.runs import play, records
from tests.viewer.made_records import Match, set_up_match

diplomacy = pytest.importorskip("diplomacy")
export = pytest.importorskip("diplomacy.utils.export")


def exported(record):
    return json.loads(json.dumps(to_saved_game(record)))


def replayed(phase):
    game = diplomacy.Game()
    game.set_state(phase["state"])
    for power, orders in phase["orders"].items():
        game.set_orders(power, orders)
    return game, game.process().to_dict()


def is_valid(saved):
    """The package's check wants its own hash of each position, which no other program can write."""
    for phase in saved["phases"]:
        game = diplomacy.Game()
        game.set_state(phase["state"])
        phase["state"]["zobrist_hash"] = game.get_hash()
    return export.is_valid_saved_game(saved)


async def test_a_model_s_match_loads_with_every_phase_and_replays(fake):
    await play(fake().entry(), opponent_models=["dumbbot"], max_game_turns=4, group_size=1)
    (record,) = records()
    saved = exported(record)
    game = export.from_saved_game_format(saved)
    history = game.get_phase_history()
    assert [phase.name for phase in history] == [step.turn for step in record.steps]
    assert Position.from_state(game.get_state()) == Position.from_state(record.steps[-1].frame["state"])
    assert history[0].orders["ITALY"] == [result["order"] for result in record.steps[0].frame["results"]["ITALY"]]
    assert "NO_PRESS" in game.rules
    assert is_valid(saved)


def test_one_game_played_through_by_the_package_passes_through_our_positions():
    saved = exported(Match().bots(20).record)
    game = diplomacy.Game()
    for phase in saved["phases"]:
        theirs = game.get_state()
        assert Position.from_state(theirs) == Position.from_state(phase["state"])
        for power in POWERS:
            assert theirs["builds"][power]["count"] == phase["state"]["builds"][power]["count"]
            assert sorted(theirs["builds"][power]["homes"]) == phase["state"]["builds"][power]["homes"]
            assert sorted(theirs["influence"][power]) == phase["state"]["influence"][power]
            game.set_orders(power, phase["orders"][power])
        game.process()
    assert {phase["name"][-1] for phase in saved["phases"]} == {"M", "R", "A"}


def test_movement_results_are_in_the_package_s_words():
    seen = Counter()
    for seed in range(40):
        rng = random.Random(seed)
        position = crowded_position(rng)
        orders = coordinated_orders(position, rng)
        played = Played(position, position.resolve(orders))
        if played.departure():
            continue
        phase = exported(Match(position=position).order(orders).record)["phases"][0]
        theirs = replayed(phase)[1]["results"]
        for power, (order, *_) in played.results:
            ours, expected = set(phase["results"][str(order.unit)]), set(theirs[str(order.unit)])
            seen.update(ours)
            attacked, _ = position.occupant(order.destination or "") or (None, None)
            if order.verb is Verb.CONVOY:  # The package gives a broken convoy several reasons.
                assert (bool(ours), "dislodged" in ours) == (bool(expected), "dislodged" in expected)
            elif order.verb is Verb.SUPPORT and attacked == power:  # It may call a support against one's own void.
                assert ours - {"void"} == expected - {"void"}
            else:
                assert ours == expected
    assert set(seen) == {"bounce", "cut", "void", "no convoy", "disrupted", "dislodged"}


def test_retreat_results_are_in_the_package_s_words():
    position, attack = ordered(
        FRANCE="A PAR - BUR, A GAS S A PAR - BUR, A PIC - BEL, F ENG S A PIC - BEL",
        GERMANY="A BUR H, A BEL H, A SIL H",
        RUSSIA="A WAR - SIL, A PRU S A WAR - SIL",
    )
    match = Match(position=position).order(attack).order({"GERMANY": ["A BUR R RUH", "A BEL R RUH"]})
    movement, retreats, _ = exported(match.record)["phases"]
    game = replayed(movement)[0]
    game.set_orders("GERMANY", retreats["orders"]["GERMANY"])
    assert retreats["results"] == game.process().to_dict()["results"]
    assert retreats["results"] == {"A BUR": ["bounce", "disband"], "A BEL": ["bounce", "disband"], "A SIL": ["disband"]}


def test_defaults_are_written_out_and_illegal_orders_are_not():
    match = Match(position=set_up(FRANCE="A PAR, A MAR")).order({"FRANCE": ["A PAR - MOS", "A MAR - SPA"]})
    phase = exported(match.record)["phases"][0]
    assert phase["orders"]["FRANCE"] == ["A MAR - SPA", "A PAR H"]
    assert phase["results"] == {"A MAR": [], "A PAR": []}


def test_a_waived_build_is_no_order():
    match = Match(position=set_up("W1901A", FRANCE="A BUR")).order({"FRANCE": ["F BRE B", "WAIVE"]})
    saved = exported(match.record)
    assert saved["phases"][0]["orders"]["FRANCE"] == ["F BRE B"]
    assert is_valid(saved)


def test_press_becomes_the_messages_of_its_phase():
    match = Match().press(1, ("FRANCE", "ENGLAND", "Channel?"), ("ITALY", "ALL", "Peace."))
    match.press(2, ("ENGLAND", "FRANCE", "Agreed.")).bots(1).press(1, ("TURKEY", "RUSSIA", "Sorry."))
    saved = exported(match.record)
    game = export.from_saved_game_format(saved)
    (spring,) = game.get_phase_history()
    assert [(sent.sender, sent.recipient, sent.message, sent.phase) for sent in spring.messages.values()] == [
        ("FRANCE", "ENGLAND", "Channel?", "S1901M"),
        ("ITALY", "GLOBAL", "Peace.", "S1901M"),
        ("ENGLAND", "FRANCE", "Agreed.", "S1901M"),
    ]
    assert [sent.message for sent in game.messages.values()] == ["Sorry."]
    assert is_valid(saved)


def test_a_message_keeps_its_terms():
    saved = exported(read_record(Path(__file__).parents[1] / "stored/v1/record-with-deals.jsonl"))
    first = saved["phases"][0]["messages"][0]
    assert first["message"] == "Let us keep the peace, and both look elsewhere. [OFFER PEACE 2]" and is_valid(saved)


def test_a_solo_loads_again_with_its_winner():
    position, orders = ordered("F1905M", {"FRANCE": sorted(CENTERS - {"BEL"})[:17]}, FRANCE="A PIC - BEL")
    saved = exported(Match(position=position).order(orders).finish().record)
    game, theirs = export.from_saved_game_format(saved), replayed(saved["phases"][0])[0]
    assert game.is_game_done
    assert theirs.outcome[1:] == ["FRANCE"]
    assert game.note == theirs.note
    assert Position.from_state(saved["phases"][-1]["state"]).winner == "FRANCE"
    assert is_valid(saved)


def test_what_cannot_be_exported_is_refused():
    with pytest.raises(SetupError, match="Only Diplomacy"):
        to_saved_game(Match(game="hearts").record)
    with pytest.raises(SetupError, match="before the match began"):
        to_saved_game(Record(set_up_match()))
    damaged = Match().bots(1).record
    del damaged.steps[0].frame["state"]
    with pytest.raises(SetupError, match="is damaged"):
        to_saved_game(damaged)
