"""Diplomacy in Chromium."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.diplomacy.set_ups import set_up
from tests.play import from_position
from tests.play.commands import DIPLOMACY, FRANCE_HOLDS, QUIET, england_is
from tests.play.pages import PHONE, assert_fits, click, expect_orders, expect_replay, wait_for_turn
from tests.support.runs import records
from tests.support.screen import boxes

MARKUP = '<img src=x id="parsed"> &amp; hello'
# Presses every button that the page offers, in every order, and gives the orders that result.
EVERY_ORDER = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const walk = (path) => {
    for (const click of path) document.querySelector(`#next [data-click="${click}"]`).click();
    const orders = all("#given [data-order]").map((row) => row.dataset.order);
    const next = all("#next [data-click]").map((button) => button.dataset.click);
    document.querySelector("#cancel, #given .remove")?.click();
    return orders.length ? orders : next.flatMap((click) => walk([...path, click]));
  };
  return walk([]);
}"""


def starting_at(position):
    Path("start.json").write_text(json.dumps(position.to_state()))
    return [from_position.__file__]


def played(seat):
    """By turn, the lines of each of the seat's moves. None may have a fault."""
    (record,) = records()
    moves = {step.turn: step.moves[seat] for step in record.steps if seat in step.moves}
    assert not any(move.faults or move.rejected for move in moves.values())
    return {turn: sorted(move.action.splitlines()[1:-1]) for turn, move in moves.items()}


def say_nothing(page, phase):
    wait_for_turn(page, f"{phase} press 1")
    click(page, "Say nothing this round")
    wait_for_turn(page, phase)


def test_two_years_by_clicks_alone(play, visit):
    page = visit(play(DIPLOMACY, *QUIET, "--seat", "england", "--env.max_game_turns", 2, "--env.negotiation_rounds", 1))
    wait_for_turn(page, "S1901M press 1")
    click(page, "France")
    page.locator("#message").fill("The Channel stays empty")
    page.locator("#term").select_option(label="Offer: We both stay out of")
    page.locator("#subject").select_option("ENG")
    click(page, "Add term")
    expect(page.locator("#writing .terms")).to_have_text("OFFER WE AVOID ENG 1")
    page.reload()
    expect(page.locator("#message")).to_have_value("The Channel stays empty")
    assert_fits(page)
    click(page, "Send 1 message")

    wait_for_turn(page, "S1901M")
    expect(page.locator("#letters")).to_contain_text("England to France: The Channel stays empty")
    expect(page.locator("#letters .terms")).to_contain_text("AVOID ENG")
    click(page, "LON", "ENG", "LON", "NTH", "LVP", "YOR", "EDI", "NWG", "Send orders")

    say_nothing(page, "F1901M")
    expect(page.locator("#results")).to_contain_text("F LON - NTH")
    click(page, "YOR", "NWY", "NTH", "Convoy", "YOR", "NWY")
    page.reload()
    expect_orders(page, "F NTH C A YOR - NWY", "A YOR - NWY VIA")
    click(page, "NWG", "Support", "YOR", "NWY")
    expect(page.locator("#picture .order.support")).to_have_count(1)
    assert_fits(page)
    click(page, "Send orders")

    wait_for_turn(page, "W1901A")
    click(page, "LON", "Build fleet", "Send orders")

    say_nothing(page, "S1902M")
    click(page, "NWY", "SWE", "NTH", "DEN", "LON", "Hold", "Send orders")
    expect(page.locator("#refusal")).to_contain_text("1 unit without an order will hold")
    click(page, "Send anyway")

    say_nothing(page, "F1902M")
    click(page, "SWE", "Support", "DEN", "DEN", "DEN", "Hold", "NWG", "NWY", "LON", "NTH", "Send orders")
    expect_replay(page)
    assert {turn: lines for turn, lines in played("ENGLAND").items() if "press" not in turn} == {
        "S1901M": ["A LVP - YOR", "F EDI - NWG", "F LON - NTH"],
        "F1901M": ["A YOR - NWY VIA", "F NTH C A YOR - NWY", "F NWG S A YOR - NWY"],
        "W1901A": ["F LON B"],
        "S1902M": ["A NWY - SWE", "F LON H", "F NTH - DEN", "F NWG H"],
        "F1902M": ["A SWE S F DEN", "F DEN H", "F LON - NTH", "F NWG - NWY"],
    }
    assert len(records()[0].steps[-1].frame["state"]["centers"]["ENGLAND"]) == 6


@pytest.mark.parametrize(
    ("position", "clicks", "order"),
    [
        (set_up(FRANCE="F MAO, A GAS, A BRE", ITALY="F WES"), ["MAO", "SPA", "South coast"], "F MAO - SPA/SC"),
        (
            set_up(
                "S1901R", retreats={"FRANCE": {"F MAO": ["POR", "SPA/NC", "SPA/SC"]}}, FRANCE="*F MAO", ITALY="F MAO"
            ),
            ["MAO", "SPA", "North coast"],
            "F MAO R SPA/NC",
        ),
        (set_up("W1901A", RUSSIA="A MOS, A UKR, A FIN"), ["STP", "Build fleet, north coast"], "F STP/NC B"),
        (set_up("W1901A", FRANCE="A PAR, A BUR, A GAS, F MAO"), ["GAS", "Disband"], "A GAS D"),
    ],
    ids=["coasts", "retreat", "build", "disband"],
)
def test_a_phone_offers_just_the_legal_orders_and_takes_them_by_touch(play, visit, position, clicks, order):
    power = "RUSSIA" if position.units["RUSSIA"] else "FRANCE"
    match = play(starting_at(position), *QUIET, "--seat", power)
    page = visit(match, PHONE)
    wait_for_turn(page, position.name)
    assert sorted(page.evaluate(EVERY_ORDER)) == sorted(set(position.legal_orders(power)) - {"WAIVE"})
    click(page, *clicks, by_touch=True)
    expect_orders(page, order)
    assert_fits(page)
    click(page, "Send orders", by_touch=True)
    if position.orders_owed(power) > 1:
        click(page, "Send anyway")
    match.state_when(lambda state: state["question"]["turn"] != position.name)
    assert order in played(power)[position.name]


def test_a_dislodged_unit_takes_a_click_beside_its_province_and_many_units_leave_send_in_view(play, visit):
    others = "A PAR, A GAS, A MAR, A PIE, A MUN, A LON, F ENG, F NTH, F MAO, F WES, F LYO, F TYS, F ION"
    position = set_up("S1901R", retreats={"FRANCE": {"A BEL": ["PIC"]}}, FRANCE=f"*A BEL, {others}", ITALY="A BEL")
    page = visit(play(starting_at(position), *QUIET))
    wait_for_turn(page, "S1901R")
    (ring,) = boxes(page, '#picture [href="#dislodged"]')
    page.mouse.click(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
    click(page, "PIC")
    expect_orders(page, "A BEL R PIC")
    click(page, "Send orders")
    wait_for_turn(page, "F1901M")
    click(page, "LON", "Send orders")
    expect(page.get_by_role("button", name="Send anyway")).to_be_in_viewport(ratio=1)
    assert_fits(page)


def test_an_illegal_order_a_second_tab_and_a_late_order_are_explained_and_lose_nothing(play, visit):
    match = play(DIPLOMACY, *QUIET)
    first = visit(match)
    wait_for_turn(first, "S1901M")
    click(first, "BRE", "MAO")
    first.locator("#typed").fill("A PAR - MOS")
    click(first, "Send orders")
    expect(first.locator("#refusal")).to_contain_text("A PAR - MOS: ")
    first.locator("#typed").fill("paris to burgundy; A MAR - SPA")
    first.keyboard.press("Enter")
    expect_orders(first, "F BRE - MAO", "A MAR - SPA", "A PAR - BUR")

    second = visit(match)
    expect(second.locator("#notice")).to_contain_text("being played in another tab")
    expect(second.locator("#send")).to_be_disabled()
    click(second, "Play here")
    expect(first.locator("#notice")).to_contain_text("being played in another tab")
    wait_for_turn(second, "S1901M")

    # The order is held up on its way, and meanwhile the turn passes.
    held = []
    second.route("**/answer", lambda route: held.append(route))
    with second.expect_request("**/answer") as sending:
        click(second, "Send orders")
    assert match.call("answer", sending.value.post_data_json)[0] == 200
    wait_for_turn(second, "F1901M")
    held[0].continue_()
    expect(second.locator("#refusal")).to_contain_text("that was for another turn, and it is now F1901M")
    assert played("FRANCE") == {"S1901M": ["A MAR - SPA", "A PAR - BUR", "F BRE - MAO"]}


def test_the_page_and_its_draft_outlast_a_server_that_is_killed(play, visit):
    match = play(DIPLOMACY, "--env.seed", 1)
    match.answer(FRANCE_HOLDS)
    match.answer(FRANCE_HOLDS)
    before = match.asked()
    page = visit(match)
    wait_for_turn(page, "S1902M")
    click(page, "BRE", "Hold", "PAR", "Hold", "MAR", "Hold")
    match.stop()
    expect(page.locator("#notice")).to_contain_text("Run the same play command again")
    click(page, "Send orders")
    expect(page.locator("#refusal")).to_contain_text("Your draft is kept")

    assert match.start().asked()["question"] == before["question"]
    expect(page.locator("#notice")).to_be_hidden()
    wait_for_turn(page, "S1902M")
    click(page, "Send orders")
    match.state_when(lambda state: state["question"]["turn"] != "S1902M")
    assert played("FRANCE")["S1902M"] == ["A MAR H", "A PAR H", "F BRE H"]


def test_a_model_s_offer_is_shown_as_text_and_accepted_and_its_reasoning_waits_for_the_replay(play, visit, fake):
    reply = f"<think>Lull them.</think><press>FRANCE: {MARKUP} [OFFER PEACE 2]</press><orders></orders>"
    model = fake("openai", reply=lambda prompt, rng: reply)
    match = play(DIPLOMACY, *england_is(model), "--env.negotiation_rounds", 2, "--env.max_game_turns", 1)
    page = visit(match)
    wait_for_turn(page, "S1901M press 1")
    click(page, "Say nothing this round")
    expect(page.locator("#letters")).to_contain_text(f"England to France: {MARKUP}")
    expect(page.locator("#parsed")).to_have_count(0)
    click(page, "Accept", "Send 1 message")
    expect(page.locator("#deals")).to_contain_text("In force with England")
    assert "Lull" not in page.content()
    for turn in ("S1901M", "F1901M press 1", "F1901M press 2", "F1901M"):
        wait_for_turn(page, turn)
        click(page, *["Say nothing this round"] if "press" in turn else ["Send orders", "Send anyway"])
    expect_replay(page)
    page.goto(f"{match.url}replay#turn=S1901M&seat=ENGLAND")
    expect(page.locator("#decision")).to_contain_text("Lull them.")
