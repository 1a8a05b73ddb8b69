"""Replies as models write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.papersseum.actions import Route
from envs.papersseum.reader import MAX_LIST, MAX_REJECTIONS, read_route, write_route
from envs.papersseum.waypoints import MAX_QUOTE

BOX = ((10, 20), (30, 40))


@pytest.mark.parametrize(
    "reply",
    [
        "<waypoints>(10,20) (30,40)</waypoints>",
        "I will go (1,2) later.\n<WAYPOINTS>\n(10, 20)\n(30, 40)\n</WAYPOINTS> Then (5,6).",
        "The form is <waypoints></waypoints>, so: <waypoints>[[10, 20], [30, 40]]</waypoints>",
        "<waypoints>10,20 30,40",
        "<waypoints>\n1. (10,20)\n2. (30,40)\n</waypoints>",
        "<waypoints>\n- 10, 20\n- 30, 40\n</waypoints>",
        "<waypoints>(10,20) -> (30,40), then home</waypoints>",
        "<waypoints>row 10, col 20; col 40, row 30</waypoints>",
        "<waypoints>(10.2, 19.8) (30.0, 40)</waypoints>",
        '```json\n{"waypoints": [[10, 20], [30, 40]]}\n```',
        '{"waypoints": [{"row": 10, "col": 20}, {"col": 40, "row": 30}]}',
        "**Waypoints**: (10,20), (30,40)",
        "<waypoints>(10,20) (30,40) away from p2 and p3</waypoints>",
        "<waypoints>10,20 30,40 away from p2 and p3</waypoints>",
        "<waypoints>\n(10,20) # 20 cells east, 2 seconds\n(30,40)</waypoints>",
        "<waypoints>(10,20) then guard the corner (30,40)</waypoints>",
        '{"waypoints": [[10, 20], [30, 40]], "reason": "a rival is at (100,20)"}',
        "Waypoints: (10,20) (30,40)\n\nThis keeps clear of the rival at (100,20).",
        "Waypoints: (10,20) (30,40). The rival is at (100,20).",
        "<waypoints>p1: (10,20) (30,40)</waypoints>",
        "Waypoints: (10,20). Then (30,40).",
        "Waypoints: (10,20)\nthen (30,40)",
        "<waypoints>col 20, row 10, row 30, col 40</waypoints>",
        "<waypoints>(c=20, r=10) (r=30, c=40)</waypoints>",
        "<waypoints>(10,20) # not near p2\n(30,40)</waypoints>",
        "<waypoints>(10,20) to avoid p2, then (30,40)</waypoints>",
        '{"waypoints": [\n  {\n    "row": 10,\n    "col": 20\n  },\n  [\n    30,\n    40\n  ]\n]}',
    ],
)
def test_the_usual_spellings_read_alike(reply):
    reading = read_route(reply, 8)
    assert (reading.action, reading.parts, reading.faults) == (Route(BOX), 2, 0)


@pytest.mark.parametrize(
    "guard",
    ["</waypoints><guard> 7 </guard>", "\n<guard>7", "\nGuard: 7", '], "guard": 7}', " guard 7</waypoints>"],
)
def test_a_guard_is_a_part_and_never_a_waypoint(guard):
    reading = read_route(f"<waypoints>(10,20) (30,40){guard}", 8)
    assert (reading.action, reading.parts, reading.faults) == (Route(BOX, 7), 3, 0)


def test_prose_does_not_replace_a_tagged_guard():
    reading = read_route("<waypoints>(10,20) (30,40)</waypoints><guard>7</guard> With guard = 0 I would die.", 8)
    assert (reading.action, reading.faults) == (Route(BOX, 7), 0)


@pytest.mark.parametrize("block", ["", " none ", "[]"])
def test_an_empty_list_is_legal(block):
    reading = read_route(f"<waypoints>{block}</waypoints>", 8)
    assert (reading.action, reading.parts, reading.faults) == (Route(), 1, 0)


@pytest.mark.parametrize(
    ("reply", "kept", "parts", "reason"),
    [
        ("", (), 1, "no <waypoints> block"),
        ("(10,20) (30,40)", (), 1, "no <waypoints> block"),
        ("<waypoints>(row,column)</waypoints>", (), 1, "is (row,column)"),
        ('{"waypoints": [{"x": 10, "y": 90}]}', (), 1, "is (row,column)"),
        ("<waypoints>(10,20) (120,3) (30,40)</waypoints>", BOX, 3, "0 to 119"),
        ("<waypoints>(10,20) (-1,3) (30,40)</waypoints>", BOX, 3, "0 to 119"),
        (f"<waypoints>(10,20) ({'9' * 3000},3) (30,40)</waypoints>", BOX, 3, "0 to 119"),
        ("<waypoints>(10,20) (1,2,3) (30,40)</waypoints>", BOX, 3, "is (row,column)"),
        ("<waypoints>(10,20) (30,40) (50", BOX, 3, "is (row,column)"),
        ("<waypoints>(10,20) (30,40) (50,6", BOX, 3, "is (row,column)"),
        ("<waypoints>(10,20) (\N{MINUS SIGN}1,3) (30,40)</waypoints>", BOX, 3, "0 to 119"),
        ("<waypoints>(10,20) then 5,6 then (30,40)</waypoints>", BOX, 3, "is (row,column)"),
        ("<waypoints>(10,20) (ten,six) (30,40)</waypoints>", BOX, 3, "is (row,column)"),
        ("<waypoints>north 10 then east 20</waypoints>", (), 1, "is (row,column)"),
        ("<waypoints>(10,20) (30,40), not (5,6)</waypoints>", BOX, 3, "speak against"),
        ("<waypoints>10,20 30,40 but never 5,6</waypoints>", BOX, 3, "speak against"),
        ("<waypoints>(10,20) avoiding (5,6) then (30,40)</waypoints>", BOX, 3, "speak against"),
        ("<waypoints>(10,20) (5,6) no, (30,40)</waypoints>", BOX, 3, "speak against"),
        ("<waypoints>(10,20) # p2 is at (5,6)\n(30,40)</waypoints>", BOX, 3, "speak against"),
        ("<waypoints>(10,20) (30,40)\nAvoid:\n(5,6)</waypoints>", BOX, 3, "speak against"),
        ("I won't use <waypoints>(10,20)</waypoints>", (), 1, "speak against"),
        ("<waypoints>(10,20) (30,40) (50,60)</waypoints>", BOX, 3, "only 2"),
        ("<waypoints>(10,20) (30,40)</waypoints><guard>far</guard>", BOX, 3, "whole number"),
        ("<waypoints>(10,20) (30,40)</waypoints><guard>121</guard>", BOX, 3, "whole number"),
    ],
    ids=lambda value: value[:60] if isinstance(value, str) else "",
)
def test_a_faulty_part_is_named_and_the_rest_stands(reply, kept, parts, reason):
    reading = read_route(reply, 2)
    assert (reading.action.waypoints, reading.action.guard, reading.parts, reading.faults) == (kept, 0, parts, 1)
    assert reason in reading.rejected[0].reason


def test_a_guard_inside_the_block_hides_no_waypoint():
    assert read_route("<waypoints>(10,20) <guard>7</guard> (30,40)</waypoints>", 8).action == Route(BOX, 7)


@pytest.mark.parametrize(
    ("reply", "guard", "text"),
    [
        ("<waypoints>(1,1)</waypoints> No: {}", 0, "(1,1)"),
        ("<guard>3</guard> {} <guard>7</guard>", 7, "<guard>3</guard>"),
        ("{} Do not use <guard>7</guard>", 0, "<guard>7</guard>"),
        ("{} With guard = 7 I would be slow.", 0, "guard = 7"),
    ],
)
def test_what_is_passed_over_is_named_but_is_no_fault(reply, guard, text):
    reading = read_route(reply.format(write_route(Route(BOX))), 8)
    assert (reading.action.waypoints, reading.action.guard, reading.faults) == (BOX, guard, 0)
    assert [each.text for each in reading.rejected] == [text]


@pytest.mark.parametrize(
    ("reply", "kept", "faults", "rejections"),
    [
        ("<waypoints>(10,20) (30,40)</waypoints> Now p2 is at (5,", BOX, 0, 0),
        ("<waypoints>(10,20) (30,40)</waypoints> Or <waypoints>(5,6)", BOX, 0, 1),
        ("<waypoints>(10,20) (30,40)</waypoints> Perhaps guard: 1", BOX, 0, 1),
        ("<waypoints>(10,20) (30,40)</waypoints><guard>1", BOX, 1, 1),
        ("<waypoints>10,20 30,40 50,6", BOX, 1, 1),
        ("<waypoints>(10,20) (30,40)", BOX, 1, 1),
        ("I must use <waypoints> tags. My head is at (10,20), and", (), 1, 1),
        ("One idea for waypoints: (10,20) (30,40)", (), 1, 1),
    ],
)
def test_a_cut_plays_neither_half_a_number_nor_deliberation(reply, kept, faults, rejections):
    reading = read_route(reply, 8, cut_off=True)
    assert (reading.action.waypoints, reading.action.guard, reading.faults) == (kept, 0, faults)
    assert ["cut off" in each.reason for each in reading.rejected] == [True] * rejections


@pytest.mark.parametrize("form", ["({},{})", "{},{}", "[{}, {}],", "row {}, col {};", "{}, {}\n"])
def test_wherever_a_reply_is_cut_only_what_it_would_have_said_is_played(form):
    route = ((101, 112), (13, 114), (115, 16))
    reply = f"<waypoints>{' '.join(form.format(*cell) for cell in route)}</waypoints><guard>117</guard>"
    actions = [read_route(reply[:end], 8, cut_off=True).action for end in range(len(reply) + 1)]
    assert all(each.waypoints == route[: len(each.waypoints)] and each.guard in (0, 117) for each in actions)
    assert actions[-1] == Route(route, 117)


def test_a_list_is_read_up_to_the_limit_and_refused_past_it():
    prose = "Hm. " * 20_000
    at, past = (read_route(f"{prose}<waypoints>{'(1,2)':{MAX_LIST + n}}</waypoints>{prose}", 8) for n in (0, 1))
    assert (at.action, past.action.waypoints, past.faults) == (Route(((1, 2),)), (), 1)
    assert "at most 4,000 characters" in past.rejected[0].reason


def test_every_rejection_is_counted_though_few_are_shown():
    reading = read_route(f"<waypoints>{'(200,1)' * 30}</waypoints>", 8)
    assert (reading.faults, len(reading.rejected), len(reading.action.rejected)) == (30, 30, MAX_REJECTIONS)


PIECES = st.sampled_from(["<waypoints>", "</waypoints>", "<guard>", "(", ")", ",", "\n", "7", "300", "-", "[", "٣"])


@given(st.lists(PIECES | st.text(max_size=5), max_size=40).map("".join), st.booleans())
def test_any_reply_reads_as_a_legal_route(reply, cut_off):
    reading = read_route(reply, 8, cut_off=cut_off)
    assert 0 <= reading.faults <= min(reading.parts, len(reading.rejected))
    assert all(len(each.text) <= MAX_QUOTE and each.text.isprintable() for each in reading.rejected)
    assert read_route(write_route(reading.action), 8).faults == 0


@given(st.lists(st.tuples(st.integers(0, 119), st.integers(0, 119)), max_size=8), st.integers(0, 120))
def test_a_route_survives_being_written_and_read(waypoints, guard):
    route = Route(tuple(waypoints), guard)
    assert read_route(write_route(route), 8).action == route
