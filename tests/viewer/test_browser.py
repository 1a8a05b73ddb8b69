"""The pages in Chromium, opened from disk."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from envs.core.drawing import Deed, Picture
from envs.core.record import End, Move, Review, Start, Step
from envs.core.recorder import Recorder
from envs.core.replies import Rejection
from envs.diplomacy.drawing import DRAWING
from envs.viewer.pages import write_pages
from tests.diplomacy.set_ups import set_up
from tests.support.servers import program
from tests.viewer.evaluations import RESULTS, write_metrics
from tests.viewer.made_records import Match, call, set_up_match
from turnhall import Arena

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = '</script></title><!-- <em id="parsed">\'&amp;</em> {{ 7 * 7 }}'


# Playwright runs an event loop in this thread, so it must be gone before another module's tests start.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser):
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
    Match("logs/m1.jsonl").bots(1).finish(FRANCE=7)
    page = visit("logs")
    page.get_by_role("link", name="m0").click()
    for text in ("Spring orders?", "Go east.", "cut off", "A PAR H default", "A PAR - MOS too far"):
        expect(page.locator("#decision")).to_contain_text(text, use_inner_text=True, ignore_case=True)
    expect(page.locator("#score td")).to_have_text(["centers", "4", "invalid", "-1", "total", "3"])
    expect(page.locator("#cohort .own td")).to_have_text(["m0", "2", "3.00", "-1.00"])
    page.keyboard.press("ArrowDown")
    expect(page.locator("#action")).to_contain_text("A MUN - BUR")
    expect(page.locator(".prompt")).to_have_count(0)
    page.get_by_role("tab", name="TURKEY").click()
    expect(page.locator("#action")).to_contain_text("No action")
    page.get_by_role("tab", name="FRANCE").click()
    page.get_by_role("link", name="m1").click()
    expect(page.locator("#cohort .own td")).to_have_text(["m1", "1", "7.00", "+1.00"])


def test_a_round_of_press_shows_its_messages(visit):
    match = Match("m0.jsonl").press(1, ("FRANCE", "ENGLAND", "Channel?"), ("ITALY", "ALL", "Peace.")).press(2).bots(1)
    page = visit(match.path)
    expect(page.locator(".message")).to_have_text(["FRANCE → ENGLANDChannel?", "ITALY → ALLPeace."])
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
    axis, span = score.locator(".axis").first.bounding_box(), score.locator(".span").bounding_box()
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
