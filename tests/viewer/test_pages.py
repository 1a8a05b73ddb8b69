"""Which pages are written, where, and what bad input comes to."""

import gc
import json
import os
import re
import statistics
from pathlib import Path

import pytest

from envs import Record, SetupError
from envs.core.record import End, Move, Step
from envs.diplomacy.drawing import DRAWING
from envs.viewer import pages
from envs.viewer.folder import page_name
from tests.viewer.evaluations import with_interval, write_metrics
from tests.viewer.made_records import Match, call
from tests.viewer.written_pages import data, linked, rows

OUT = Path("out")


def write(path="logs", out=OUT):
    return pages.write_pages(Path(path), out, game="diplomacy", drawing=DRAWING)


def cohort(page, seat="FRANCE"):
    return data(page)["cohort"]["rankings"].get(seat, [])


def stems(names):
    return [name.partition(".")[0] for name in names]


def page_of(stem):
    (page,) = OUT.glob(f"{stem}.*html")
    return page


def test_a_record_is_ranked_among_the_finished_siblings_beside_it():
    scores = [5, 2, 2, -3]
    for number, score in enumerate(scores):
        Match(f"logs/m{number}.jsonl").finish(FRANCE=score)
    Match("logs/void.jsonl").add(End(status="void"))
    Match("logs/other.jsonl", cohort_id="c1").finish(FRANCE=9)
    Path("logs/groups.jsonl").write_text("[1]\n")
    page = write("logs/m2.jsonl")
    assert list(OUT.iterdir()) == [page] == [page_of("m2")]
    placed = cohort(page)
    assert [(row["score"], row["rank"], row["own"], row["page"]) for row in placed] == [
        (5, 1, False, None),
        (2, 2, False, None),
        (2, 2, True, page.name),
        (-3, 4, False, None),
    ]
    expected = [(score - statistics.mean(scores)) / statistics.pstdev(scores) for score in scores]
    assert [row["advantage"] for row in placed] == pytest.approx(expected)


def test_a_tied_cohort_has_no_advantage():
    for number in range(3):
        Match(f"logs/m{number}.jsonl").finish(FRANCE=0.1)
    assert [(row["rank"], row["advantage"]) for row in cohort(write("logs/m0.jsonl"))] == [(1, 0)] * 3


def test_the_index_sorts_by_the_mean_score_of_the_policy_s_seats():
    Match("logs/a.jsonl", policy_seats=("FRANCE", "ITALY"), cohort_id="c1").finish(FRANCE=9, ITALY=-5)
    Match("logs/deep/er/b.jsonl").finish(FRANCE=3)
    Match("logs/c.jsonl").finish(FRANCE=-1)
    assert stems(linked(write())) == ["b", "a", "c"]


def test_two_runs_with_the_same_names_keep_their_pages_and_cohorts_apart():
    Match("logs/first/m0.jsonl").finish(FRANCE=1)
    Match("logs/second/m0.jsonl").finish(FRANCE=2)
    written = [OUT / name for name in linked(write())]
    assert [data(page)["seats"][2]["outcome"]["score"] for page in written] == [2, 1]
    assert [cohort(page) for page in written] == [[], []]


def test_any_match_id_makes_a_page_of_its_own_inside_the_folder():
    names = ["../x", "/x", "X", "index", "INDEX", "", "..", "a\0b", "é" * 300, "y" * 300, "javascript:z"]
    for number, name in enumerate(names):
        Match(f"logs/{number}/{name.replace('/', '').replace(chr(0), '')[:120]}.jsonl", match_id=name).finish()
    links = linked(write())
    assert len({link.lower() for link in links}) == len(names)
    assert {path.name for path in OUT.iterdir()} == {*links, "index.html", *linked(OUT / links[0])}
    assert {path.name for path in Path().iterdir()} == {"logs", "out"}


def test_running_again_refreshes_the_pages_and_keeps_other_files():
    match = Match("logs/m0.jsonl").bots(1)
    write()
    (OUT / "notes.txt").write_text("mine")
    match.bots(1).finish()
    assert "Not scored" not in write().read_text()
    assert len(data(page_of("m0"))["steps"]) == 3
    assert sorted(stems(path.name for path in OUT.iterdir())) == ["index", "index", "m0", "notes"]


@pytest.mark.parametrize("name", ["index", "m1"])
@pytest.mark.parametrize("kind", ["file", "folder", "link"])
def test_what_is_not_our_page_is_never_replaced(name, kind):
    Match("logs/m0.jsonl")
    Match("logs/m1.jsonl")
    OUT.mkdir()
    name = "index.html" if name == "index" else page_name(Path("logs/m1.jsonl"), OUT)
    theirs = OUT / name
    {"file": lambda: theirs.write_text("mine"), "folder": theirs.mkdir, "link": lambda: theirs.symlink_to("gone")}[
        kind
    ]()
    with pytest.raises(SetupError, match=f"{name} exists and is not a replay page.*--out"):
        write()
    assert list(OUT.iterdir()) == [theirs]
    assert kind != "file" or theirs.read_text() == "mine"


def test_an_out_that_is_a_file_is_refused():
    with pytest.raises(SetupError, match=r"Cannot write pages to .*--out"):
        write(Match("m0.jsonl").path, out=Path("m0.jsonl"))


def test_a_record_cut_off_mid_line_opens_up_to_its_last_whole_step():
    path = Match("m0.jsonl").bots(2).path
    path.write_bytes(path.read_bytes()[:-40])
    assert [step["turn"] for step in data(write(path))["steps"]] == ["S1901M", "end"]


def spoil_the_records():
    Match("logs/hearts.jsonl", game="hearts")
    Match("logs/newer.jsonl", version=99)
    Path("logs/notes.jsonl").write_text("hello\n")
    path = Match("logs/odd.jsonl").path
    path.write_text(path.read_text().replace("A PAR", "A ATLANTIS"))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("nowhere", "Cannot read nowhere.*Check the path"),
        ("empty", "empty holds no record of diplomacy"),
        ("logs/hearts.jsonl", "a record of 'hearts', not of diplomacy"),
        ("logs/newer.jsonl", "version 99.*Upgrade"),
        ("logs/notes.jsonl", "not a match record"),
        ("logs/odd.jsonl", "cannot be drawn.*ATLANTIS"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(path, message):
    spoil_the_records()
    Path("empty").mkdir()
    with pytest.raises(SetupError, match=message):
        write(path)
    assert not OUT.exists()


def test_in_a_folder_bad_files_are_warned_of_and_the_rest_is_written(caplog):
    spoil_the_records()
    Match("logs/m0.jsonl").finish()
    Path("logs/samples.jsonl").write_text("{}\n")
    Path("logs/metrics.json").write_text('{"loss": 1}')
    assert stems(linked(write())) == ["m0"]
    warned = [re.search(r"logs/(\w+)", entry.getMessage())[1] for entry in caplog.records]
    assert warned == ["hearts", "newer", "notes", "odd"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"version": 2, "results": []}, "version 2, and this release reads up to 1"), ({"results": 3}, "is damaged")],
)
def test_metrics_that_cannot_be_read_get_a_message_and_the_matches_still_show(caplog, changes, message):
    Match("logs/records/m0.jsonl").finish()
    write_metrics("logs", **changes)
    index = write()
    assert message in caplog.text and message in index.read_text()
    assert stems(linked(index)) == ["m0"]


def test_records_are_not_kept_in_memory(monkeypatch):
    for number in range(6):
        Match(f"logs/m{number}.jsonl", lineup="counted").finish()
    gc.collect()
    alive, save = [], pages.save

    def count_and_save(*arguments):
        alive.append(sum(type(thing) is Record and thing.setup.lineup == "counted" for thing in gc.get_objects()))
        return save(*arguments)

    monkeypatch.setattr(pages, "save", count_and_save)
    write()
    assert len(alive) == 8 and max(alive) <= 1


def test_a_ten_year_page_is_small():
    assert write(Match("m0.jsonl").bots(45).finish().path).stat().st_size < 150_000


def test_match_pages_link_home_and_only_those_older_than_their_records_are_written_again(caplog):
    paths = [Match(f"logs/m{number}.jsonl").bots(1).finish().path for number in range(2)]

    def write_them(home):
        return pages.write_match_pages([*paths, Path("gone.jsonl")], OUT, game="diplomacy", drawing=DRAWING, home=home)

    names = write_them("../first.html")
    assert list(names) == paths and "Cannot read gone.jsonl" in caplog.text
    os.utime(paths[0], (0, 0))
    os.utime(OUT / names[paths[1]], (0, 0))
    assert write_them("../second.html") == names
    assert [linked(OUT / name) for name in names.values()] == [["../first.html"], ["../second.html"]]


def evaluation(folder, model, score):
    Match(f"{folder}/records/m0.jsonl").finish(FRANCE=score)
    Path(folder, "evaluation.json").write_text(json.dumps({"policy": {"model_name": model}}))


def test_replays_into_one_folder_keep_their_links_and_name_their_evaluation_and_model():
    evaluation("evals/old", "step-100", 1)
    evaluation("evals/new", "step-200", 2)
    (page,) = (OUT / name for name in linked(write("evals/old")))
    before, (home,) = page.read_text(), linked(page)
    assert "step-100" in before and "old · m0" in before
    assert linked(write("evals/new"))[0] == home
    Match("evals/old/records/m1.jsonl", game="cards").finish()
    pages.write_pages(Path("evals/old"), OUT, game="cards", drawing=None)
    assert page.read_text() == before and linked(OUT / home) == [page.name]
    index = write("evals")
    assert [row[:3] for row in rows(index, "finished")] == [["m0", "new", "step-200"], ["m0", "old", "step-100"]]
    assert linked(index)[-1] == page.name


def test_a_page_keeps_its_name_as_its_record_grows_but_not_for_a_match_played_again_in_its_place():
    match = Match("m0.jsonl").add(call("S1901M", reply="First."))
    first = write(match.path)
    assert write(match.bots(1).add(call("F1901M")).finish().path) == first
    match.path.unlink()
    assert write(Match("m0.jsonl").add(call("S1901M", reply="Second.")).path) != first


def test_a_match_played_again_that_begins_as_the_old_one_did_leaves_the_old_page_alone():
    written = []
    for score in (1, 2, 3):
        Path("m0.jsonl").unlink(missing_ok=True)
        written.append(write(Match("m0.jsonl").add(call("S1901M")).bots(1).finish(FRANCE=score).path))
    assert [data(page)["seats"][2]["outcome"]["score"] for page in written] == [1, 2, 3]
    assert write("m0.jsonl") == written[-1]


@pytest.mark.parametrize(
    ("config", "model"),
    [
        ({"env": {"policy": "model"}, "openai": [{"model_name": "qwen"}]}, "qwen"),
        ({"env": {"policy": "search3"}}, "search3"),
        ({"env": {"policy": "model"}, "openai": []}, "policy"),
    ],
)
def test_a_training_match_names_its_model(config, model):
    Match("logs/m0.jsonl", config=config).finish()
    assert rows(write(), "finished")[0][1:3] == ["logs", model]


def test_a_damaged_record_is_on_the_index_with_its_reason():
    Match("logs/m0.jsonl").finish()
    damaged = Match("logs/m1.jsonl").bots(1).finish().path
    damaged.write_text(damaged.read_text().replace('"kind":"step"', '"kind":'))
    assert rows(write(), "unscored") == [
        ["m1.jsonl", "left out", "logs/m1.jsonl is damaged at line 3. Restore it, or leave it out."]
    ]


@pytest.mark.parametrize(
    ("matches", "low", "high", "shown"), [(2, 22, 22, 0), (2, 9, 35, 0), (9, 22, 22, 0), (3, 9, 35, 1)]
)
def test_an_interval_needs_three_matches_and_some_width(matches, low, high, shown):
    Match("logs/m0.jsonl").finish()
    write_metrics(
        "logs", results={"seat:FRANCE": {"num_completed": matches} | with_interval("avg_score", 22, low, high)}
    )
    index = write().read_text()
    assert ">22.00<" in index and index.count(f"{low}.00 to {high}.00") == index.count('class="span"') == shown


def first_differences(*plays):
    """For each match after the first: the turn in which it first differs from that, and its lines there."""
    for number, actions in enumerate(plays):
        match = Match(f"logs/m{number}.jsonl")
        for turn, action in enumerate(actions):
            move = Move(action=action, parts=2, faults=action.count("?"), rejected=())
            match.add(Step(turn=f"turn {turn}", moves={"FRANCE": move}, frame=match.record.start.frame))
        match.finish(FRANCE=-number)
    found = [next(iter(row["partings"]), None) for row in cohort(write("logs/m0.jsonl"))[1:]]
    return [each and (each["turn"], each["choices"]["FRANCE"]["lines"]) for each in found]


def test_matches_first_differ_where_their_play_or_their_faults_do_but_not_their_notes_or_the_order_of_lines():
    assert first_differences(
        ["<orders>\na\nb\n</orders>\n<notes>one</notes>", "<card>c</card>"],
        ["<orders>\na\nx\n</orders>", "<card>y</card>"],
        ["<orders>\nb\na\n</orders>\n<notes>two\nlines</notes>", "<card>y</card>"],
        ["<orders>\na\nb\n</orders>", "<card>c</card>\n<notes>?</notes>"],
        ["<orders>\na\nb\n</orders>", "<card>c</card>"],
    ) == [("turn 0", ["a", "x"]), ("turn 1", ["y"]), ("turn 1", ["c"]), None]


@pytest.mark.parametrize(
    ("setup", "end", "note"),
    [
        ({}, {}, "Nobody won outright."),
        ({"horizon": 2}, {"snapshot": {}}, "Its horizon of 2 turns ended this fork. The game was not over."),
        ({"horizon": 9}, {}, "Nobody won outright."),
        ({"draws": 4}, {"snapshot": {}}, "This fork is one decision, and its scores are the value of that decision."),
    ],
)
def test_an_ending_says_who_did_best_and_what_ended_the_match(setup, end, note):
    outcomes = Match().finish().record.outcomes
    ending = data(write(Match("m0.jsonl", **setup).add(End(status="finished", outcomes=outcomes, **end)).path))[
        "ending"
    ]
    assert (ending["headline"], ending["notes"][0]) == ("RUSSIA (dumbbot) scored most", note)
    assert ("since the fork began" in ending["notes"][-1]) == ("horizon" in setup)


def test_a_tournament_s_row_and_page_name_who_sat_where_and_who_did_best():
    players = {"FRANCE": "search3", "ITALY": "qwen"}
    Match("logs/m0.jsonl", policy_seats=(), players=players, lineup="", purpose="eval").finish(ITALY=9)
    assert rows(write(), "entrants") == [["m0", "logs", "FRANCE search3 ITALY qwen", "ITALY qwen", "9.00", "0"]]
    shown = data(page_of("m0"))
    assert shown["ending"]["headline"] == "ITALY (qwen) scored most"
    assert {seat["name"]: seat["player"] for seat in shown["seats"]} == players
    Match("logs/m1.jsonl", policy_seats=(), players=players, lineup="").add(End(status="void", reason="HTTP 500"))
    assert rows(write(), "unscored") == [["m1", "logs", "search3, qwen", "void", "HTTP 500"]]


def test_a_table_at_which_all_tie_names_no_best_seat():
    Match("logs/m0.jsonl", policy_seats=(), lineup="").finish(RUSSIA=3)
    assert rows(write(), "entrants")[0][3] == "all alike"
    assert data(page_of("m0"))["ending"]["headline"] == "All scored alike"


@pytest.mark.parametrize("name", ["record.jsonl", "evaluation/records/hold-9cc843-00000.jsonl"])
def test_a_record_of_the_first_release_draws(name):
    steps = data(write(Path(__file__).parents[1] / "stored/v1" / name))["steps"]
    assert steps[0]["caption"].startswith("Spring 1901") and steps[-1]["turn"] == "end"


def test_the_index_and_a_match_s_page_name_the_weights_that_played():
    for number, versions in enumerate([["step-1"], ["step-1", "step-1", "step-2"], ["default"]]):
        match = Match(f"logs/m{number}.jsonl")
        for version in versions:
            match.add(call("S1901M").model_copy(update={"weight_versions": [version]}))
        match.add(call("S1901M", "ITALY").model_copy(update={"weight_versions": ["rival"]})).finish(FRANCE=-number)
    assert re.findall('"weights">(.*?)<', write().read_text()) == ["step-1", "step-1, step-2", ""]
    in_headers = [re.findall('id="weights".*?>(.*?)<', page_of(f"m{number}").read_text()) for number in range(3)]
    assert in_headers == [["step-1"], ["step-1 to step-2"], []]
