"""The pages in Chromium, opened from disk."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pytest
from playwright.sync_api import expect

from envs.core.drawing import Deed, Picture
from envs.core.record import End, Move, Outcome, Review, Start, Step
from envs.core.recorder import Recorder
from envs.core.replies import Rejection
from envs.diplomacy.drawing import DRAWING
from envs.diplomacy.rules.board import POWERS
from envs.viewer.pages import write_pages
from envs.viewer.text_view import TextView
from tests.diplomacy.set_ups import set_up
from tests.support.screen import boxes, browser  # noqa: F401 - a fixture
from tests.viewer.evaluations import RESULTS, write_metrics
from tests.viewer.made_records import Match, call, set_up_match
from turnhall import Arena

MARKUP = '</script></title><!-- <em id="parsed">\'&amp;</em> {{ 7 * 7 }}'


@pytest.fixture
def visit(browser):  # noqa: F811 - the fixture
    """Writes pages and opens the first. No page may log an error, or ask for anything but a page."""
    page, complaints = browser.new_page(viewport={"width": 1440, "height": 860}, offline=True), []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or complaints.append(request.url))

    def write_and_open(path, address="", game="diplomacy", drawing=DRAWING):
        page.goto(write_pages(Path(path), Path("out"), game=game, drawing=drawing).resolve().as_uri() + address)
        return page

    yield write_and_open
    page.close()
    assert complaints == []


def other_game(path, frames, seats=("north", "south"), **setup):
    players = dict.fromkeys(seats, "bot")
    recorder = Recorder(set_up_match(game="cards", players=players, policy_seats=seats[:1], **setup), Path(path))
    recorder.add(Start(frame=frames[0]))
    for number, frame in enumerate(frames[1:]):
        move = Move(action=f"card {number}", parts=1, faults=0, rejected=())
        recorder.add(Step(turn=f"trick {number}", moves={seats[0]: move}, frame=frame))
    return path


def test_keys_slider_buttons_and_chart_step_through_a_match(visit):
    match = Match("m0.jsonl").bots(8).finish()
    turns = [step.turn for step in match.record.steps] + ["end"]
    page = visit(match.path)
    turn = page.locator("#turn")
    expect(page.locator("#caption")).to_have_text("Spring 1901, movement")
    expect(page.locator(".board .unit")).to_have_count(22)
    for key, index in [("ArrowLeft", 0), ("ArrowRight", 1), ("End", 8), ("ArrowRight", 8), ("ArrowLeft", 7)]:
        page.keyboard.press(key)
        expect(turn).to_contain_text(turns[index])
    page.locator("#slider").fill("3")
    page.keyboard.press("ArrowRight")
    expect(turn).to_contain_text(turns[4])
    page.get_by_label("Previous step").click()
    expect(page.locator("#slider")).to_have_value("3")
    page.locator(".chart").click()
    expect(turn).to_contain_text(turns[4])
    centers = match.record.steps[3].frame["state"]["centers"]
    expect(page.locator("#seats b")).to_contain_text([str(len(own)) for own in centers.values()])
    expect(page.locator(".chart .line")).to_have_count(7)
    page.wait_for_url(f"**#turn={turns[4]}&seat=FRANCE")
    page.reload()
    expect(turn).to_contain_text(turns[4])
    assert page.evaluate("document.documentElement.scrollHeight") == 860


def test_a_seat_s_prompt_reply_faults_and_score_stand_beside_the_board(visit):
    match = Match("logs/m0.jsonl", set_up("S1905M", FRANCE="A PAR", GERMANY="A MUN"))
    match.add(call("S1905M", prompt="Spring orders?", reply="A PAR - MOS", reasoning="Go east.", finish="length"))
    match.order({"FRANCE": [], "GERMANY": ["A MUN - BUR"]}, rejected=[Rejection("A PAR - MOS", "too far")])
    match.finish(FRANCE=4)
    page = visit("logs")
    page.get_by_role("link", name="m0").click()
    for text in ("Spring orders?", "Go east.", "cut off", "A PAR H default", "A PAR - MOS too far"):
        expect(page.locator("#decision")).to_contain_text(text, use_inner_text=True, ignore_case=True)
    page.keyboard.press("ArrowDown")
    expect(page.locator("#action")).to_contain_text("A MUN - BUR")
    expect(page.locator(".prompt")).to_have_count(0)
    page.get_by_role("tab", name="TURKEY").click()
    expect(page.locator("#action")).to_contain_text("No action")
    page.get_by_role("tab", name="FRANCE").click()
    page.locator("#result").click()
    expect(page.locator("#score td")).to_have_text(["centers", "4", "invalid", "-1", "total", "3"])


def test_a_round_of_press_shows_its_messages(visit):
    match = Match("m0.jsonl").press(1, ("FRANCE", "ENGLAND", "Channel?"), ("ITALY", "ALL", "Peace.")).press(2).bots(1)
    page = visit(match.path)
    expect(page.locator(".message")).to_have_text(["FRANCE → ENGLANDChannel?", "ITALY → ALLPeace."])
    page.get_by_role("tab", name="ITALY").click()
    expect(page.locator(".message:visible")).to_have_text(["ITALY → ALLPeace."])
    expect(page.locator("#press summary")).to_have_text("1 that ITALY cannot see")
    expect(page.locator(".board .order")).to_have_count(0)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#press")).to_contain_text("Nobody wrote")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#press")).to_have_count(0)


def test_a_void_match_gives_its_reason_and_its_last_calls(visit):
    match = Match("m0.jsonl").bots(1).add(call("F1901M", reply="Too late.")).add(End(status="void", reason="HTTP 500"))
    page = visit(match.path, "#turn=end")
    expect(page.locator("#status")).to_have_text("Void, and not scored. HTTP 500")
    expect(page.locator(".reply")).to_have_text("Too late.")
    expect(page.locator("#score")).to_have_count(0)


def test_a_record_with_only_its_setup_opens(visit):
    Recorder(set_up_match(), Path("m0.jsonl"))
    expect(visit("m0.jsonl").locator("#caption")).to_contain_text("before the match began")


def test_the_index_charts_an_evaluation_and_lists_unscored_matches_apart(visit):
    Match("run/records/low.jsonl").finish(FRANCE=1)
    Match("run/records/high.jsonl").finish(FRANCE=2)
    Match("run/records/a.jsonl").add(End(status="void", reason="HTTP 500"))
    Match("run/records/b.jsonl").add(End(status="stopped"))
    Match("run/records/c.jsonl")
    write_metrics("run", complete=False, steps=[3, 5])
    page = visit("run")
    expect(page.locator("#finished a")).to_have_text(["high", "low"])
    expect(page.locator("#unscored tbody tr")).to_contain_text(["HTTP 500", "run ended", "has no end"])
    for text in ("checkpoint-7", "20 completed, 1 void", "steps 3 to 5", "Incomplete"):
        expect(page.locator(".evaluation")).to_contain_text(text)
    expect(page.locator("figure h2")).to_have_text(["Score", "Wins", "Avg bluffs"])
    score = page.locator("figure").first
    expect(score.locator(".value")).to_have_text(["2.00", "-1.00", "–"])
    expect(score.locator(".ends span")).to_have_text(["-1", "3"])
    expect(page.locator("#to-matches")).to_have_attribute("href", "#finished")
    axis, span = boxes(page, "figure .axis")[0], boxes(page, "figure .span")[0]
    assert [span["x"] - axis["x"], span["width"]] == pytest.approx([axis["width"] / 2] * 2, abs=2)


def test_what_models_and_users_wrote_stays_text(visit):
    match = Match("run/m0.jsonl", match_id=MARKUP, lineup=MARKUP, players={"FRANCE": MARKUP, MARKUP: "bot"})
    match.add(call("S1901M press 1", prompt=MARKUP, reply=MARKUP, reasoning=MARKUP)).press(1, (MARKUP,) * 3)
    match.order({"FRANCE": [MARKUP]}, rejected=[Rejection(MARKUP, MARKUP)]).add(End(status="void", reason=MARKUP))
    write_metrics("run", config_general={"model_name": MARKUP}, results=RESULTS | {f"lineup:{MARKUP}": {MARKUP: 1}})
    page = visit("run")
    expect(page.locator(".evaluation h3")).to_contain_text(MARKUP)
    expect(page.locator("em")).to_have_count(0)
    page.locator("#unscored a").click()
    expect(page.locator("#decision pre")).to_have_text([MARKUP] * 3)
    expect(page.locator(".message")).to_have_text(f"{MARKUP} → {MARKUP}{MARKUP}")
    expect(page.locator("em")).to_have_count(0)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".rejected")).to_contain_text(f"{MARKUP} {MARKUP}")
    expect(page.locator("em")).to_have_count(0)
    assert page.title() == f"{MARKUP} · Diplomacy"


def test_a_game_with_no_drawing_gets_a_text_view(visit):
    page = visit(other_game("m0.jsonl", [{"text": MARKUP}, {"hand": ["Q♠"]}]), game="cards", drawing=None)
    expect(page.locator("#picture pre")).to_have_count(2)
    assert page.locator("#picture pre").all_text_contents() == [MARKUP, '{\n  "hand": [\n    "Q♠"\n  ]\n}']
    expect(page.locator("#action pre")).to_have_text("card 0")
    expect(page.locator("#charts")).to_be_hidden()


def test_another_game_s_drawing_may_have_several_charts_with_gaps(visit):
    class Cards:
        def __init__(self):
            self.colours = {"north": "rgb(1, 2, 3)"}

        def shared_markup(self):
            return ""

        def draw(self, before, after):
            return Picture(f"<p>{before['points']} points</p>", deeds={"north": [Deed("Q♠", "took the trick")]})

        def series(self, frame):
            return {"Points": {"north": frame["points"]}, "Odds": {"south": 0.25} if frame["points"] else {}}

    page = visit(other_game("m0.jsonl", [{"points": 0}, {"points": -13}]), game="cards", drawing=Cards())
    expect(page.locator("#picture")).to_have_text("0 points")
    expect(page.locator("#charts h2")).to_have_text(["Points", "Odds"])
    expect(page.locator(".line.chosen")).to_have_css("stroke", "rgb(1, 2, 3)")
    expect(page.locator(".deeds")).to_have_text("Q♠ took the trick")


def test_the_worst_decisions_are_listed_and_each_shows_the_better_orders(visit):
    match = Match("m0.jsonl").bots(4)
    turns = [step.turn for step in match.record.steps]
    losses = {turns[0]: -0.1, turns[1]: 0.75, turns[3]: 0.25}
    match.finish([Review(turn=turn, seat="FRANCE", loss=loss, better=MARKUP) for turn, loss in losses.items()])
    page = visit(match.path)
    expect(page.locator("#review")).to_contain_text("found nothing better")
    expect(page.locator("#worst a")).to_have_text([turns[1], turns[3]])
    page.locator("#worst a").first.click()
    expect(page.locator("#turn")).to_contain_text(turns[1])
    expect(page.locator("#review")).to_contain_text("0.75 better")
    expect(page.locator("#review pre")).to_have_text(MARKUP)


def test_a_deal_is_shown_and_its_betrayal_is_marked_on_the_timeline_and_the_board(visit):
    settings = {"negotiation_rounds": 1, "max_game_turns": 1, "eval_episodes": 1, "use_wandb": False}

    async def played():
        async with Arena("diplomacy", {"env": settings}) as arena:
            await arena.evaluate(treacherous, "eval")

    async def treacherous(ask):
        return "<press>GERMANY: Trust me. [PROMISE I AVOID BUR]</press><orders>A PAR - BUR</orders>"

    with ThreadPoolExecutor() as thread:  # Playwright's loop is in this one.
        thread.submit(asyncio.run, played()).result()
    page = visit(next(Path("eval/records").iterdir()))
    expect(page.locator("#press")).to_contain_text("Trust me. [PROMISE FRANCE AVOID BUR 1]")
    expect(page.locator("#deals")).to_contain_text("FRANCE → GERMANY promised")
    expect(page.locator('.board [href="#betrayal"]')).to_have_count(0)
    page.get_by_label("S1901M: FRANCE broke its word to GERMANY").click()
    expect(page.locator("#deals")).to_contain_text("broken")
    expect(page.locator('.board [href="#betrayal"]')).to_have_count(1)


def test_tools_their_calls_and_their_results_are_shown_as_text(visit):
    made = {"id": "1", "name": "add", "arguments": {"a": MARKUP}}
    messages = [
        {"role": "assistant", "content": "", "tool_calls": [made]},
        {"role": "tool", "name": "add", "content": "3"},
    ]
    with_tools = call("S1901M").model_copy(
        update={"messages": messages, "tool_calls": [made], "tools": [{"name": "add"}]}
    )
    page = visit(Match("m0.jsonl").add(with_tools).bots(1).finish().path)
    expect(page.locator(".calls")).to_contain_text('add({"a":"</script>')
    expect(page.locator(".prompt summary")).to_have_text(["tools", "1. assistant", "2. tool add"])


def cohort_of_eight():
    """Eight matches, of which the first is the worst, the last plays as that does, and the rest part from it."""
    openings = ["BUR", "PIC", "GAS", "PIC", "GAS", "PIC", "BUR", "BUR"]
    for number, opening in enumerate(openings):
        match = Match(f"logs/20260101-120000-abcd-c000000-m{number}.jsonl")
        match.add(call("S1901M", reply="A long reply.\n" * 60)).order({"FRANCE": [f"A PAR - {opening}", "F BRE H"]})
        match.order({"FRANCE": ["A MAR - SPA" if number == 6 else "A MAR H"]}).finish(FRANCE=number)
    return "logs"


def test_a_cohort_shows_where_each_match_first_differs_with_the_actions_side_by_side(visit):
    page = visit(cohort_of_eight())
    page.get_by_role("link", name="m0").click()
    expect(page.locator(".parting .choice b")).to_have_text(["this match", "m5", "m4", "m3", "m2", "m1"])
    expect(page.locator(".choice mark")).to_have_text([f"A PAR - {to}" for to in ("BUR", *("PIC", "GAS") * 2, "PIC")])
    page.get_by_role("tab", name="Cohort: 8 of 8, advantage -1.53").click()
    differing = ["played alike", "F1901M", *["S1901M"] * 5, "this match"]
    expect(page.locator("#cohort td:last-child")).to_have_text(differing)
    _, other = page.locator(".parting").last.locator(".choice").all()
    assert len({box["y"] for box in boxes(page, ".parting .choice")[-2:]}) == 1
    expect(other).to_have_text("m6 +1.09A MAR - SPA")
    other.get_by_role("link").click()
    expect(page.locator("#turn")).to_contain_text("F1901M")
    expect(page.locator("#action")).to_contain_text("A MAR - SPA")


def test_matches_that_first_differ_in_talk_also_show_where_their_moves_do(visit):
    for number, (words, opening) in enumerate([("Peace.", "BUR"), ("War.", "PIC"), ("Maybe.", "BUR")]):
        match = Match(f"logs/m{number}.jsonl")
        for name in ("S1901M press 1", "S1901M press 2"):
            said = Move(action=f"ALL: {words}", parts=1, faults=0, rejected=(), talk=True)
            moves = {"FRANCE": said, "ITALY": Move(action="", parts=0, faults=0, rejected=())}
            match.add(Step(turn=name, moves=moves, frame=match.record.start.frame | {"press": []}))
        match.order({"FRANCE": [f"A PAR - {opening}"]}).finish(FRANCE=-number)
    page = visit("logs/m0.jsonl", "#view=cohort")
    differing = ["this match", "S1901M press 1, moves S1901M", "S1901M press 1"]
    expect(page.locator("#cohort td:last-child")).to_have_text(differing)
    expect(page.locator(".parting h2")).to_contain_text(["Where they first differ", "Where their moves first differ"])
    expect(page.locator(".parting").last.locator("mark")).to_have_text(["A PAR - BUR", "A PAR - PIC"])


def test_a_link_to_a_step_that_the_match_lacks_says_so(visit):
    page = visit(Match("m0.jsonl").bots(1).finish().path, "#turn=F1905R")
    expect(page.locator("#notice")).to_have_text("This match has no step F1905R, so this is its first.")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_link_followed_just_after_a_step_is_not_undone(visit):
    page = visit(Match("m0.jsonl").bots(2).finish().path)
    expect(page.locator("#turn")).to_contain_text("S1901M")
    page.evaluate("""() => {
        let remember;
        window.setTimeout = (later) => { remember = later; };
        document.getElementById("forward").click();
        location.hash = "turn=end";
        remember();
    }""")
    expect(page.locator("#turn")).to_have_text("end · 3/3")


def test_any_game_ends_with_its_winner_and_standings_by_score_whatever_its_chart_shows(visit):
    outcomes = {
        seat: Outcome(score=score, parts={"land": score}, won=score > 0, stats={}, invalid_share=0)
        for seat, score in {"north": -0.001, "south": 2}.items()
    }

    class Land(TextView):
        def series(self, frame):
            return {"Land": {"north": 9, "south": 1}}

    path = Path(other_game("logs/m0.jsonl", [{}, {}]))
    path.write_text(path.read_text() + End(status="finished", outcomes=outcomes).model_dump_json())
    page = visit("logs", game="cards", drawing=Land())
    expect(page.locator("#finished b")).to_have_text("0.00")
    page.get_by_role("link", name="m0").click()
    expect(page.locator("#seats b")).to_have_text(["9 ★", "1"])
    page.get_by_role("button", name="south (bot) won").click()
    expect(page.locator("#ending td")).to_have_text(["1", "south won", "bot", "2.00", "2", "north", "bot", "0.00"])
    expect(page.locator("#seats b")).to_have_text(["0.00 ★", "2.00"])


def test_the_prompt_of_a_grown_row_has_its_earlier_turns(visit):
    match = Match("m0.jsonl")
    for number, row in enumerate([0, 0, 1]):
        messages = [{"role": "system", "content": "Rules."}, {"role": "user", "content": f"Ask {number}."}]
        asked = call(match.position.name, reply=f"Reply {number}.")
        match.add(asked.model_copy(update={"messages": messages, "row": row, "prompt_tokens": 50})).bots(1)
    page = visit(match.path, "#turn=F1901M")
    expect(page.locator(".prompt h2")).to_have_text("Prompt 50 tokens, with the earlier turns")
    page.get_by_text("1 earlier turn of this row").click()
    expect(page.locator(".prompt pre:visible")).to_have_text(["Rules.", "Ask 0.", "Reply 0.", "Ask 1."])
    page.keyboard.press("ArrowRight")
    expect(page.locator(".prompt pre")).to_have_text(["Rules.", "Ask 2."])


def test_a_person_s_match_shows_the_models_replies_beside_the_person_s_orders(visit):
    match = Match(
        "m0.jsonl", players=dict.fromkeys(POWERS, "dumbbot") | {"FRANCE": "person", "ITALY": "qwen"}, lineup=""
    )
    match.add(call("S1901M", "ITALY", reply="A VEN - PIE", reasoning="Go west.").model_copy(update={"model": "qwen"}))
    page = visit(match.order({"FRANCE": ["A MAR - PIE"], "ITALY": ["A VEN - PIE"]}).finish().path)
    expect(page.locator("#who")).to_have_text("person as FRANCE against dumbbot, qwen")
    expect(page.locator("#action")).to_contain_text("A MAR - PIE bounced by Italy's A VEN")
    expect(page.locator("#decision h2")).to_have_text(["FRANCE person", "Reply of ITALY qwen"])
    expect(page.locator("#decision pre:visible")).to_have_text(["Go west.", "A VEN - PIE"])


SCROLLERS = """[...document.querySelectorAll("body *")]
    .filter((each) => getComputedStyle(each).overflowY === "auto" && each.scrollHeight > each.clientHeight + 1)
    .map((each) => each.tagName)"""


def test_a_laptop_has_one_tall_scroller_and_shows_all_of_a_cohort_of_eight(visit):
    page = visit(cohort_of_eight())
    page.set_viewport_size({"width": 1366, "height": 657})
    page.get_by_role("link", name="m0").click()
    expect(page.locator(".board")).to_be_in_viewport(ratio=1)
    assert page.evaluate(SCROLLERS) == ["ASIDE"]
    assert boxes(page, "aside")[0]["height"] - boxes(page, "#controls")[0]["height"] > 480
    page.get_by_role("tab", name="Cohort").click()
    expect(page.locator("#cohort tr.own")).to_be_in_viewport(ratio=1)


def test_a_phone_scrolls_only_down_and_cuts_no_name(visit):
    page = visit(cohort_of_eight())
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert all(cell["height"] < 25 for cell in boxes(page, "#finished tr:last-child td"))
    page.get_by_role("link", name="m0").click()
    for tab in ("This step", "Cohort"):
        page.get_by_role("tab", name=tab).click()
        assert (page.evaluate("document.documentElement.scrollWidth"), page.evaluate(SCROLLERS)) == (390, [])
    for name in page.locator(".when, #seats span, #cohort td").all():
        assert name.evaluate("each => each.scrollWidth <= each.clientWidth && each.clientHeight < 30")


def test_long_names_of_weights_fit_a_phone(visit):
    versions = [f"qwen3-8b-diplomacy-grpo-with-press-step_{step}" for step in (100, 101)]
    Match("m.jsonl").add(call("S1901M").model_copy(update={"weight_versions": versions})).finish(FRANCE=1)
    page = visit("m.jsonl")
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("#weights")).to_have_text(" to ".join(versions))
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("width", [390, 1366])
def test_a_chart_s_labels_stay_apart_with_press(visit, width):
    match = Match("m0.jsonl")
    for _ in range(8):
        match.press(1).press(2).bots(1)
    page = visit(match.path)
    page.set_viewport_size({"width": width, "height": 657})
    page.reload()
    expect(page.locator(".chart .step").first).to_have_text("S1901M")
    labels = boxes(page, ".chart .step")
    assert len(labels) > 2 and all(one["right"] < other["left"] for one, other in pairwise(labels))
