"""Pages of the games that other programs saved."""

import json
from pathlib import Path

import pytest
from diplomacy import Game, Message
from diplomacy.utils.export import to_saved_game_format

from envs import SetupError
from envs.cli.main import main
from envs.diplomacy.saved_files import MAX_BYTES
from envs.diplomacy.saved_game import to_saved_game
from envs.diplomacy.saved_records import import_saved_games
from envs.diplomacy.spec import SPEC
from envs.viewer.pages import write_pages
from tests.support.shared import SHARED_DATA, needs_shared_data
from tests.viewer.made_records import Match
from tests.viewer.written_pages import data, linked, rows

OUT = Path("out")


def write(path):
    return write_pages(Path(path), OUT, game=SPEC.name, drawing=SPEC.drawing, import_saved=SPEC.import_saved)


def package_game():
    """A year in the `diplomacy` package, with press, a bounce and a centre taken."""
    game = Game()
    game.add_message(Message(phase="S1901M", sender="FRANCE", recipient="GLOBAL", message="Paix à tous."))
    for orders in ({"FRANCE": ["A PAR - BUR", "A MAR - SPA"], "GERMANY": ["A MUN - BUR"]}, {}):
        for power, own in orders.items():
            game.set_orders(power, own)
        game.process()
    return game


@pytest.fixture(scope="module")
def saved():
    return json.dumps(to_saved_game_format(package_game()))


def test_the_command_opens_the_package_s_game_with_its_press(saved, capsys):
    Path("game.json").write_text(saved, encoding="utf-8-sig")
    with pytest.raises(SystemExit, match="0"):
        main(SPEC, ["replay", "game.json", "--out", "out"], "turnhall")
    (page,) = OUT.iterdir()
    assert page.name in capsys.readouterr().out
    press, spring, autumn, _ = data(page)["steps"]
    assert press["press"] == [{"sender": "FRANCE", "recipient": "ALL", "text": "Paix à tous.", "terms": ""}]
    assert {deed["text"]: deed["remark"] for deed in spring["deeds"]}["A PAR - BUR"] == "bounced by Germany's A MUN"
    assert autumn["events"] == ["France takes Spain"]
    assert data(page)["ending"] == {
        "headline": "FRANCE and RUSSIA scored most",
        "notes": ["The saved game stops at W1901A. Each score is a power's supply centres."],
    }


def test_each_game_that_the_package_appended_to_a_file_has_a_page():
    game = package_game()
    to_saved_game_format(game, output_path="games.jsonl")
    game.draw()
    to_saved_game_format(game, output_path="games.jsonl")
    index = write("games.jsonl")
    assert [row[0] for row in rows(index, "entrants")] == ["games, game 1", "games, game 2"]
    drawn = data(OUT / linked(index)[1])
    assert drawn["ending"]["notes"][0].startswith("It ended in a draw.")
    assert [step["caption"] for step in drawn["steps"][-2:]] == ["Winter 1901, adjustments", "The game ends in 1901"]


def test_an_ai_diplomacy_run_names_its_models_and_its_other_files_are_passed_over(saved, caplog):
    game = json.loads(saved) | {"phase_summaries": {}, "final_agent_states": {"FRANCE": {"goals": []}}}
    agent = {"power_name": "FRANCE", "model_id": "o3", "relationships": {}, "private_diary": ["Iberia first."]}
    game["phases"][0] |= {"config": {"max_year": 1901}, "state_agents": {"FRANCE": agent}, "order_results": {}}
    game["phases"][1]["orders"] = {"FRANCE": None, "ITALY": "null"}
    Path("results/run").mkdir(parents=True)
    Path("results/run/lmvsgame.json").write_text(json.dumps(game, indent=4))
    Path("results/config.json").write_text('{"max_year": 1901}')
    assert rows(write("results"), "entrants") == [["lmvsgame", "run", "FRANCE o3", "FRANCE o3 RUSSIA", "4.00", "3"]]
    assert caplog.text == ""


def test_our_export_opens_as_the_record_did():
    match = Match().press(1, ("FRANCE", "ALL", "Peace.")).bots(12).finish()
    Path("game.json").write_text(json.dumps(to_saved_game(match.record)))
    (record,) = import_saved_games(Path("game.json"))
    assert [step.frame for step in record.steps] == [step.frame for step in match.record.steps]


def test_a_position_that_the_orders_do_not_lead_to_is_shown_as_saved_and_said_to_be_so(saved):
    game = json.loads(saved)
    game["phases"][0]["orders"]["GERMANY"] = []
    Path("game.json").write_text(json.dumps(game))
    (record,) = import_saved_games(Path("game.json"))
    assert "A PAR" in record.steps[1].frame["state"]["units"]["FRANCE"]
    assert "In S1901M, our rules give the orders another result" in record.end.reason


def test_cicero_s_markers_become_line_breaks(saved):
    game = json.loads(saved)
    game["phases"][0]["messages"][0]["message"] = "Hello. ~N~ ~N~ Peace? ~N~"
    Path("game.json").write_text(json.dumps(game))
    (record,) = import_saved_games(Path("game.json"))
    assert record.steps[0].frame["press"][0]["text"] == "Hello.\n\nPeace?\n"


@needs_shared_data
def test_cicero_s_games_open_with_all_their_press_and_their_own_removals():
    paths = sorted((SHARED_DATA / "cicero").glob("*.json"))
    for path in paths:
        (record,), phases = import_saved_games(path), json.loads(path.read_text())["phases"]
        press = [sent["text"] for step in record.steps for sent in step.frame.get("press", ())]
        assert len(press) == sum(len(phase["messages"]) for phase in phases) and "~N~" not in "".join(press)
        assert "another result" not in record.end.reason
        last = record.steps[-1].frame
        for power, own in last["results"].items() if record.steps[-1].turn == "W1908A" else ():
            removed = {*phases[-2]["state"]["units"][power]} - {*last["state"]["units"][power]}
            assert {result["order"][:-2] for result in own if result["order"].endswith(" D")} == removed
    assert data(write(paths[0]))["ending"]["headline"] == "ENGLAND scored most"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-50].encode(), "not a saved game.*EOF.*whole JSON"),
        (lambda text: text.encode("utf-16"), "not UTF-8 text. Save it as UTF-8"),
        (lambda text: text.replace('"standard"', '"ancmed"').encode(), "on the map 'ancmed'"),
        (lambda text: text.replace('"A PAR"', '"A NTH"').encode(), "breaks the rules at S1901M: 'A NTH'"),
        (lambda text: text.replace('"orders": {', '"orders": {"SPAIN": ["A POR H"], ').encode(), "unknown power"),
        (lambda text: b'{"phases": []}', "no phases"),
        (lambda text: b'{"turns": []}', "neither a match record nor a saved game"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(saved, spoil, message):
    Path("game.json").write_bytes(spoil(saved))
    with pytest.raises(SetupError, match=f"game.json.*{message}"):
        write("game.json")
    assert not OUT.exists()


def test_an_oversized_file_is_refused_by_its_size(saved):
    with Path("game.json").open("w") as file:
        file.write(saved)
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(SetupError, match=r"over 64 MiB.*one game a file"):
        write("game.json")
