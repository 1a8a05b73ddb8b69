"""The drawn map against the adjudicator's, and what a picture holds."""

import random
import subprocess
import sys
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest

from envs.diplomacy.drawing import DRAWING
from envs.diplomacy.drawing.geography import HEIGHT, OFF_MAP, SWITZERLAND, WIDTH, borders, outlines, places, stand
from envs.diplomacy.rules.board import BORDERS, CENTERS, COASTS, LOCATIONS, NAMES, SEAS, neighbours, province_of
from tests.diplomacy.coordinated_play import coordinated_orders, crowded_position
from tests.diplomacy.set_ups import ordered, set_up
from tests.viewer.made_records import frame


def edges(lines):
    return [edge for line in lines for edge in pairwise(line)]


def side(start, end, point):
    return ((end - start).conjugate() * (point - start)).imag


def cross(one, other):
    return side(*one, other[0]) * side(*one, other[1]) < -1e-6 > side(*other, one[0]) * side(*other, one[1])


def regions_at(point, rings):
    ray = (point, point + 5000 + 1j)
    return [region for region, ring in rings.items() if sum(cross(ray, edge) for edge in edges(ring)) % 2]


def in_frame(point):
    return 0 < point.real < WIDTH and 0 < point.imag < HEIGHT


def test_provinces_share_a_visible_edge_exactly_when_they_are_adjacent():
    drawn = {
        frozenset(regions)
        for regions, line in borders()
        if sum(abs(end - start) for start, end in pairwise(line) if in_frame(start) or in_frame(end)) > 8
    }
    swiss = {frozenset((SWITZERLAND, other)) for other in ("BUR", "MAR", "PIE", "TYR", "MUN")}
    assert drawn == swiss | {frozenset((one, other)) for one in BORDERS for other in BORDERS[one]}


def test_the_regions_tile_the_frame():
    assert not [pair for pair in combinations(edges(line for _, line in borders()), 2) if cross(*pair)]
    rings = outlines()
    assert set(rings) == {*NAMES, SWITZERLAND}
    for x in range(0, WIDTH + 1, WIDTH // 10):
        for y in range(0, HEIGHT + 1, HEIGHT // 10):
            assert len(regions_at(complex(x, y), rings)) == 1, (x, y)
    assert not any(in_frame(point) for regions, line in borders() if OFF_MAP in regions for point in line)


def test_units_names_and_centres_lie_in_their_own_provinces():
    assert set(places("unit")) == LOCATIONS
    assert set(places("center")) == CENTERS
    rings = outlines()
    for kind in ("unit", "name", "center"):
        for name, (point,) in places(kind).items():
            assert in_frame(point) and regions_at(point, rings) == [province_of(name)], (kind, name)


def test_no_unit_hides_another():
    for one, other in combinations(sorted(LOCATIONS), 2):
        assert abs(stand(one) - stand(other)) > 26 or province_of(one) == province_of(other), (one, other)


@pytest.mark.parametrize("coast", [coast for both in COASTS.values() for coast in both])
def test_a_fleet_on_a_split_coast_stands_by_a_sea_that_it_can_enter(coast):
    shores = [
        (abs(point - stand(coast)), sea)
        for regions, line in borders()
        for sea in SEAS & {*regions}
        for point in line
        if province_of(coast) in regions
    ]
    assert min(shores)[1] in neighbours("F", coast)


def drawn(position, orders):
    picture = DRAWING.draw(frame(position), frame(*position.resolve(orders)))
    return ElementTree.fromstring(picture.markup), picture


def lines(board):
    return {path.findtext("title"): path.get("class").split()[1:] for path in board.iter("path")}


def marks(board, symbol):
    """The locations that are nearest to each use of a symbol."""
    points = [complex(int(use.get("x")), int(use.get("y"))) for use in board.findall(f"use[@href='#{symbol}']")]
    return sorted(min(LOCATIONS, key=lambda location: abs(stand(location) - point)) for point in points)


def test_each_kind_of_order_has_its_line_and_failures_are_marked():
    board, picture = drawn(
        *ordered(
            ENGLAND="A YOR - NWY VIA, F NTH C A YOR - NWY",
            FRANCE="A PAR - BUR, A MAR S A PAR - BUR, F SPA/SC H",
            GERMANY="A BUR S A MUN, A MUN - SIL",
            RUSSIA="A WAR - SIL",
        )
    )
    assert lines(board) == {
        "A YOR - NWY VIA": ["move"],
        "F NTH C A YOR - NWY": ["convoy"],
        "A PAR - BUR": ["move"],
        "A MAR S A PAR - BUR": ["support"],
        "A BUR S A MUN": ["support", "failed"],
        "A MUN - SIL": ["move", "failed"],
        "A WAR - SIL": ["move", "failed"],
    }
    assert (marks(board, "F"), marks(board, "dislodged")) == (["NTH", "SPA/SC"], ["BUR"])
    assert len(marks(board, "cross")) == 3
    assert [(deed.text, deed.remark, deed.failed) for deed in picture.deeds["RUSSIA"]] == [
        ("A WAR - SIL", "bounced by Germany's A MUN", True)
    ]
    assert picture.caption == "Spring 1901, movement"


def test_retreats_builds_and_disbands_are_drawn():
    retreating = set_up("F1901R", FRANCE="A BUR, A GAL", GERMANY="*A BUR", RUSSIA="*A GAL")
    board, _ = drawn(retreating, {"GERMANY": ["A BUR R RUH"]})
    assert lines(board) == {"A BUR R RUH": ["retreat"]}
    assert (marks(board, "dislodged"), marks(board, "disbanded")) == (["BUR", "GAL"], ["GAL"])
    winter = set_up("W1901A", {"RUSSIA": ["STP"]}, ITALY="A ROM")
    board, picture = drawn(winter, {"RUSSIA": ["F STP/NC B"]})
    assert (marks(board, "built"), marks(board, "F"), marks(board, "disbanded")) == (["STP/NC"], ["STP/NC"], ["ROM"])
    assert picture.deeds["ITALY"][0].remark == "default"


def test_centres_have_their_owner_s_colour_and_not_their_occupier_s():
    board, _ = drawn(set_up(centers={"FRANCE": ["PAR", "MUN"]}, ITALY="A MUN, A TUN"), {})
    owned = {use.get("href"): use.get("class") for use in board.iter("use") if "owned" in use.get("class", "")}
    assert owned == {"#MUN": "owned FRANCE", "#PAR": "owned FRANCE"}


def test_an_illegal_order_is_listed_and_never_drawn():
    board, picture = drawn(set_up(FRANCE="A PAR"), {"FRANCE": ["<b>A PAR - MOS"]})
    assert lines(board) == {} and "<b>" not in picture.markup
    assert [deed.remark for deed in picture.deeds["FRANCE"]] == ["default", "illegal"]


def test_every_order_of_crowded_play_gets_a_line():
    for seed in range(20):
        rng = random.Random(seed)
        position = crowded_position(rng)
        for _ in range(4):
            orders = coordinated_orders(position, rng)
            pointing = {str(order) for own in orders.values() for order in own if order.destination or order.target}
            assert set(lines(drawn(position, orders)[0])) == pointing
            position = position.adjudicate(orders)


def test_importing_the_drawing_reads_no_map():
    code = "from envs.diplomacy.drawing import geography as g; print(g.borders.cache_info().misses)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "0\n"


@pytest.mark.parametrize(
    ("orders", "remark"),
    [
        ({"FRANCE": "A PAR - BUR", "GERMANY": "A BUR H"}, "bounced by Germany's A BUR"),
        ({"FRANCE": "A PAR - BUR", "GERMANY": "A BUR - PAR"}, "bounced by Germany's A BUR"),
        ({"FRANCE": "A PAR - BUR", "GERMANY": "A BUR - RUH, A MUN - BUR"}, "bounced by Germany's A MUN"),
        (
            {"FRANCE": "A PAR - BUR", "GERMANY": "A MUN - BUR", "ITALY": "A MAR - BUR"},
            "bounced by Germany's A MUN and Italy's A MAR",
        ),
        (
            {"FRANCE": "A PAR - BUR", "GERMANY": "A MUN - BUR, A RUH S A MUN - BUR", "ITALY": "A MAR - BUR"},
            "bounced by Germany's A MUN",
        ),
        (
            {"FRANCE": "A PAR - BUR, A PIC S A PAR - BUR", "GERMANY": "A BUR H, A RUH S A BUR", "ITALY": "A MAR - BUR"},
            "bounced by Germany's A BUR",
        ),
        ({"FRANCE": "A PAR - BUR, A PIC S A PAR - BUR, A BUR H"}, "bounced by France's A BUR"),
        (
            {"FRANCE": "A PAR - BUR", "GERMANY": "A BUR - PAR, A PIC S A BUR - PAR"},
            "bounced by Germany's A BUR; dislodged by Germany's A BUR",
        ),
        (
            {"FRANCE": "A PAR S A MAR - BUR, A MAR - BUR", "GERMANY": "A BUR - PAR", "ENGLAND": "A PIC - PAR"},
            "cut by England's A PIC",
        ),
        ({"FRANCE": "A PAR S A MAR - BUR", "ITALY": "A MAR - SPA"}, "void: the order was A MAR - SPA"),
    ],
)
def test_a_failed_order_names_the_units_that_made_it_fail(orders, remark):
    _, picture = drawn(*ordered(**orders))
    assert [deed.remark for deed in picture.deeds["FRANCE"] if deed.text.startswith("A PAR")] == [remark]


def test_a_centre_that_changes_hands_is_named_with_both_powers():
    autumn = set_up("F1901M", {"FRANCE": ["PAR"], "GERMANY": ["MUN"]}, FRANCE="A BUR, A SPA")
    _, picture = drawn(autumn, {"FRANCE": ["A BUR - MUN"]})
    assert picture.events == ["France takes Munich (from Germany) and Spain", "Germany is out"]


def test_a_round_of_press_and_a_position_in_play_are_captioned_as_such():
    opening = frame(set_up(FRANCE="A PAR"))
    assert DRAWING.draw(opening, opening | {"press": []}).caption == "Spring 1901, press"
    assert DRAWING.draw(opening, None).caption == "Spring 1901"
