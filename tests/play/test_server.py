"""The command and its routes, with no browser."""

import asyncio
import json
import re
import signal
from argparse import Namespace
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import aiohttp
import pytest

from envs.cli import play as command
from envs.core.recorder import Recorder
from envs.core.tasks import cancel_all
from envs.diplomacy.spec import SPEC
from envs.run.person.seating import left_unfinished, new_setup
from tests.play.commands import DIPLOMACY, FRANCE_HOLDS, KUHN, NO_ORDERS, QUIET, england_is, refusal_of
from tests.support.runs import load, records, until
from tests.support.servers import dead_url


def test_a_reply_that_is_refused_says_why_and_leaves_the_turn_open(play):
    match = play(DIPLOMACY, *QUIET)
    state = match.asked()
    match.call("sit", {"tab": "one"})
    sound = match.reply_to(state, FRANCE_HOLDS)
    for change, status, words in [
        ({"reply": "<orders>A PAR - MOS</orders>", "accept_defaults": True}, 422, "A PAR - MOS"),
        ({"reply": "<orders>A PAR H</orders>"}, 422, "lacks 2 of its 3"),
        ({"turn": "F1901M"}, 409, "it is now S1901M"),
        ({"match_id": "play-earlier"}, 409, "another match"),
        ({"tab": "two"}, 409, "another tab"),
        ({"reply": None}, 400, "reply"),
        ({"reply": "x" * 70_000}, 413, "Write less"),
    ]:
        code, text = match.call("answer", sound | change)
        assert code == status and words in json.loads(text)["error"]
    assert match.asked()["question"] == state["question"] and not records()[0].calls
    assert [match.call("answer", sound)[0] for _ in range(2)] == [200, 409]


def test_only_its_own_page_is_answered(play):
    match = play(KUHN)
    bet = match.reply_to(match.asked(), "bet")
    assert match.url.startswith("http://127.0.0.1:")
    foreign_host = f"site.example:{match.port}"
    for headers in (
        {"Origin": "https://site.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{match.port + 1}"},
        {"Host": foreign_host},
        {"Host": foreign_host, "Origin": f"http://{foreign_host}"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        calls = [("state", None), ("sit", bet), ("read", bet), ("answer", bet)]
        assert [match.call(*each, **headers)[0] for each in calls] == [403] * 4, headers
    assert match.call("answer", bet, **{"Content-Type": "text/plain"})[0] == 415
    assert match.asked()["held"] == "nowhere" and not records()[0].calls
    assert match.call("answer", bet, Origin=match.url.rstrip("/"))[0] == 200


def test_others_press_notes_and_reasoning_and_the_seed_stay_on_the_server(play, fake):
    reply = (
        "<think>hush-thought</think><press>\nTURKEY: hush-letter [OFFER WE AVOID SYR 3]\nALL: for-everyone\n</press>"
        "<orders></orders><notes>hush-note</notes>"
    )
    model = fake("openai", reply=lambda prompt, rng: reply)
    match = play(DIPLOMACY, *england_is(model), "--env.negotiation_rounds", 1, "--env.max_game_turns", 1)
    got = [match.call("")[1]]
    while (state := match.asked())["status"] == "asked":
        nothing = "<press></press>" if "press" in state["question"]["turn"] else NO_ORDERS
        replay_status, replay = match.call("replay")
        assert replay_status == 409
        got += [json.dumps(state), match.call("read", match.reply_to(state, nothing))[1], replay]
        match.answer(nothing)
    (path,) = Path("game_logs").glob("*.jsonl")
    assert "for-everyone" in "".join(got) and "hush-key" not in "".join(got)
    for secret in ("hush-thought", "hush-letter", "hush-note", "AVOID SYR", str(records()[0].setup.seed)):
        assert secret in path.read_text() and secret not in "".join(got)


def test_the_cards_of_other_hands_stay_on_the_server(play):
    match = play(["-m", "envs.hearts"], "--env.seed", 1)
    state = match.asked()
    (record,) = records()
    hands = [record.start.frame, *(step.frame for step in record.steps)][-1]["hands"]
    del state["question"]["rules"]
    # The view lists the unseen cards all together, which tells nothing of who holds them.
    lines = [line for line in json.dumps(state).split("\\n") if not line.startswith("Still in the other hands")]
    words = set(re.findall(r"\w+", " ".join(lines)))
    assert {seat for seat, hand in hands.items() if words & set(hand)} == {state["seat"]}


def stopped_after_spring(model, match):
    """Leaves the person's autumn orders sent, and the model down before it has given its own."""
    model.fault = lambda body: "hang" if "Autumn 1901" in json.dumps(body["messages"][-1]) else None
    match.answer(NO_ORDERS)
    match.answer("<orders>A PAR - PIC</orders>")
    model.stop()
    model.fault = lambda body: None


def test_a_match_waits_for_a_model_that_is_down(play, fake):
    model = fake("openai")
    match = play(DIPLOMACY, *england_is(model))
    stopped_after_spring(model, match)
    state = match.state_when(lambda state: state["silent"])
    assert state["status"] == "waiting" and state["silent"] == [state["players"]["ENGLAND"]]
    assert state["question"]["preview"]["orders"] == ["A PAR - PIC"]
    model.start()
    assert match.state_when(lambda state: state["question"]["turn"] != "F1901M" and not state["silent"])


async def test_the_page_hears_that_the_match_broke_off(monkeypatch, capsys):
    """In process, so that `play` waits for the test however busy the machine is."""
    may_fail = asyncio.Event()

    @asynccontextmanager
    async def failing_game(*arguments):
        await may_fail.wait()
        raise RuntimeError("no board")
        yield

    monkeypatch.setattr(command, "_LAST_WORD_SECONDS", 600)
    flags, config = Namespace(seat=None, port=0, new=False, no_browser=True), load((), opponent_models=["hold"]).config
    playing, printed = asyncio.create_task(command.play(replace(SPEC, open=failing_game), config, flags)), []
    await until(lambda: printed.extend(re.findall(r"http://\S+", capsys.readouterr().out)) or printed)
    async with aiohttp.ClientSession(printed[0]) as page:
        before = await (await page.get("/state")).json()
        may_fail.set()
        after = await (await page.get("/state", params={"after": before["version"]})).json()
    assert (before["status"], after["status"]) == ("waiting", "broken") and after["version"] != before["version"]
    assert not playing.done()
    await cancel_all([playing])


def test_a_match_that_a_model_broke_off_goes_on_with_the_orders_that_were_sent(play, fake):
    model = fake("openai")
    match = play(DIPLOMACY, *england_is(model), "--env.endpoint_patience", 1, "--env.max_game_turns", 1)
    stopped_after_spring(model, match)
    assert match.process.wait(60) == 1 and "run this again" in match.log
    match.stop()
    model.start()
    match.start().state_when(lambda state: state["status"] == "over")
    (record,) = records()
    assert [step.moves["FRANCE"].action for step in record.steps if step.turn == "F1901M"] == [
        "<orders>\nA PAR - PIC\n</orders>"
    ]


def test_a_model_that_is_down_at_the_start_is_named():
    url = dead_url()
    assert url.split("/")[2] in refusal_of(KUHN, "--openai.base_url", url, "--openai.model_name", "rival")
    assert records() == []


def test_a_second_play_gets_neither_the_match_nor_the_port_of_the_first(play):
    first = play(KUHN)
    state = first.asked()
    assert f"Another `play` has {state['match_id']} open" in refusal_of(KUHN)
    assert "Name another with --port" in refusal_of(KUHN, "--new", "--port", first.port)
    assert len(records()) == 1
    assert play(KUHN, "--new").asked()["match_id"] != state["match_id"]
    assert first.answer("bet")["question"] == state["question"]


def test_ctrl_c_keeps_a_match_for_the_same_settings_and_a_finished_one_is_not_taken_up(play):
    match = play(KUHN)
    left = match.asked()["match_id"]
    match.process.send_signal(signal.SIGINT)
    assert match.process.wait(60) == 0
    match.stop()
    assert play(KUHN, "--env.opponent_models", "random").asked()["match_id"] != left
    assert match.start().answer("bet")["match_id"] == left
    assert match.asked()["status"] == "over"
    match.stop()
    assert match.start().asked()["match_id"] != left


@pytest.mark.parametrize("name", ["policy", "rival"])
def test_a_match_is_taken_up_only_against_the_same_bot_or_model(name):
    def seated(bot="model", **changes):
        entry = {"base_url": "http://127.0.0.1:1/v1", "model_name": "a"} | changes
        config = load(entry, models={"rival": entry}, policy=bot, opponent_models=[name]).config
        return config.env, new_setup(SPEC, config, "FRANCE", "")

    def goes_on(**changes):
        return left_unfinished(SPEC, *seated(**changes), Path("logs")) is not None

    setup = seated()[1]
    Recorder(setup, Path("logs", f"{setup.match_id}.jsonl"))
    assert goes_on() and goes_on(base_url="http://127.0.0.1:2/v1", max_reply_tokens=99)
    assert not goes_on(model_name="b") and not goes_on(adapter="step_5")
    assert goes_on(bot="hold") == (name == "rival")
