"""`turnhall.flatten`."""

from pathlib import Path

import pytest

from tests.support.fake_endpoint import play_from_menu
from tests.support.runs import play, records
from turnhall import SetupError, flatten


async def test_every_match_call_move_and_message_is_one_flat_dict(fake):
    policy = fake(reply=lambda prompt, rng: "<press>ITALY: Peace?</press>" + play_from_menu(prompt, rng))
    await play(policy.entry(), negotiation_rounds=1, training_seats=["FRANCE", "TURKEY"])
    played, tables = records(), {kind: flatten(".", kind) for kind in ("matches", "calls", "moves", "messages")}
    scalar = str | int | float | None
    assert all(isinstance(value, scalar) for table in tables.values() for item in table for value in item.values())
    assert [(m["match_id"], m["score"], m["ITALY_player"], m["ITALY_score"]) for m in tables["matches"]] == [
        (
            r.setup.match_id,
            (r.outcomes["FRANCE"].score + r.outcomes["TURKEY"].score) / 2,
            "hold",
            r.outcomes["ITALY"].score,
        )
        for r in played
    ]
    assert sorted(call["reply"] for call in tables["calls"]) == sorted(sample.text for sample in policy.decisions)
    assert [m["action"] for m in tables["moves"]] == [
        m.action for r in played for s in r.steps for m in s.moves.values()
    ]
    assert len(tables["messages"]) == 16 and {(m["recipient"], m["text"]) for m in tables["messages"]} == {
        ("ITALY", "Peace?")
    }


async def test_a_record_that_was_cut_off_is_there_and_bad_input_is_refused():
    await play((), policy="hold", group_size=1)
    (path,) = Path("game_logs").iterdir()
    path.write_bytes(path.read_bytes()[:-20])
    assert [(match["status"], match["score"]) for match in flatten(path, "Matches")] == [("unfinished", None)]
    for arguments, message in [
        (("data", "calls"), "holds no record"),
        (("nowhere", "calls"), "Cannot read"),
        ((path, "call"), "Did you mean calls"),
    ]:
        with pytest.raises(SetupError, match=message):
            flatten(*arguments)
