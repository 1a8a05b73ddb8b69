"""`remote`, against a real server's frames and loopback servers of our own."""

import asyncio
import base64
import errno
import json
import shutil
import sys
import time
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from envs import SetupError
from envs.cli.main import main
from envs.core.table import Table
from envs.evaluation.folder import EvaluationFolder
from envs.hearts.bots import duck
from envs.hearts.cards import DECK, SEATS, Play, winning_play
from envs.hearts.drawing import DRAWING
from envs.hearts.remote import wire
from envs.hearts.remote.command import remote
from envs.hearts.remote.deal import RemoteDeal
from envs.hearts.remote.memory import TrickMemory
from envs.hearts.remote.messages import read_last_plays, read_metadata, read_tick
from envs.hearts.remote.visit import Options
from envs.hearts.spec import SPEC
from envs.hearts.view import View
from tests.hearts.gym_server import METADATA, Deal, Dealer, Loopback, frame, raw_frame
from tests.hearts.support import cards, legal_in, new_game, play_a_legal_card
from tests.support.runs import load, records, until, wandb_run
from tests.support.servers import free_port

CAPTURE = [json.loads(line) for line in Path(__file__).with_name("hearts-capture.jsonl").read_text().splitlines()]
FOLDER = Path("evals/hearts-remote")
POSITION = next(each["data"][0] for each in CAPTURE if each["kind"] == "batch" and each["data"])


def captured(direction):
    return [base64.b64decode(each["raw_b64"]) for each in CAPTURE if each["dir"] == direction and each["kind"] != "eof"]


async def visit(server, endpoint=(), *, reply_seconds=60, silence_seconds=60, deals=None, **env):
    config = load(endpoint, spec=SPEC, **({} if endpoint else {"policy": "duck"}) | env).config
    return await remote(SPEC, config, Options("127.0.0.1", server.port, "probe", reply_seconds, silence_seconds, deals))


def metrics():
    return json.loads((FOLDER / "metrics.json").read_text())


def overall(*names):
    return [metrics()["results"]["all"][name] for name in names]


def played():
    return records(FOLDER / "records")


def whole(server):
    for message in captured("s2c"):
        server.socket.sendall(message)
        server.hear()


def split(server):
    for number, message in enumerate(captured("s2c")):
        cut = 1 + number % 6  # In the count, at the semicolon, or in the body.
        server.socket.sendall(message[:cut])
        time.sleep(0.002)
        server.socket.sendall(message[cut:])
        server.hear()


def joined(server):
    server.socket.sendall(b"".join(captured("s2c")))
    for _ in captured("s2c"):
        server.hear()


@pytest.mark.parametrize("script", [whole, split, joined])
async def test_every_captured_frame_gets_the_right_kind_of_reply(script, caplog, capsys):
    server = Loopback(script)
    assert await visit(server) == 0
    server.join()
    asked = [None, *(each for each in CAPTURE if each["dir"] == "s2c" and each["kind"] != "eof")]
    for question, ours, theirs in zip(asked, server.heard, captured("c2s"), strict=True):
        if question and question["kind"] == "batch" and question["data"]:
            positions = [int(position) for position in ours.partition(b";")[2].split(b",")]
            assert all(entry[1]["0"]["action_mask"][at] for entry, at in zip(question["data"], positions, strict=True))
        else:
            assert ours == theirs
    infos = [entry[4]["0"] for each in CAPTURE if each["kind"] == "final" for entry in each["data"]]
    for record, info in zip(played(), infos, strict=True):
        assert [-record.outcomes[seat].score for seat in SEATS] == info["final_penalties"]
        assert [record.outcomes[seat].stats["place"] for seat in SEATS] == info["final_rankings"]
    # As in the table that the server sent last.
    assert overall("total_penalty", "num_place_1", "num_place_4", "policy_share") == [15, 3, 1, 1]
    assert metrics()["complete"] and "server: 4/4 players connected!" in caplog.text
    assert "THE POLICY ITSELF PLAYED 100.0%" in capsys.readouterr().out


def test_the_captured_positions_read_alike_with_no_mask_and_agree_with_the_server_s_own_remarks():
    metadata, entries = read_metadata(METADATA), [e for f in CAPTURE if f["kind"] == "batch" for e in f["data"]]
    for index, observation, *rest in entries:
        view = read_tick([[index, observation]], metadata)[index]
        assert read_tick([[index, {"0": observation["0"]["obs"]}]], metadata)[index] == view
        assert view.heart_played == observation["0"]["obs"]["leading_hearts_allowed"]
        if rest and view.trick:
            info = rest[2]["0"]
            assert view.trick[0].seat == SEATS[info["leading_player_index"]]
            assert view.trick[-1] == (SEATS[info["prev_active_player_index"]], tuple(info["card"]))
            assert read_last_plays([[index, observation, *rest]], metadata) == {index: view.trick[-1]}
    assert len(entries) > 48


async def test_a_seat_sees_the_same_at_our_table_as_at_a_server():
    for seed in range(8):
        deal = Deal(seed)
        deck = [f"{'23456789TJQKA'[a // 4]}{'CDHS'[a % 4]}".replace("T", "10") for a in deal.state.history()[1:53]]
        game = new_game(start={"deck": deck, "played": []})
        while not deal.state.is_terminal():
            card = deal.legal[0]
            if len(deal.legal) > 1:
                seat = deal.state.current_player()
                metadata = read_metadata(METADATA | {"player_index": seat})
                view = read_tick([[0, deal.observation(seat, masked=seed % 2)]], metadata)[0]
                assert view == replace(game.decisions()[SEATS[seat]].view, past=())
                await game.apply({view.seat: (choice := deal.rng.choice(view.legal))})
                card = 13 * choice.suit + choice.rank
            deal.play(card)
        assert list(game.frame()["penalties"].values()) == deal.penalties


async def test_past_tricks_at_a_server_hold_all_that_we_saw_and_nothing_false(monkeypatch):
    deals, shown, play, show = {}, {}, Deal.play, RemoteDeal.show

    def noting_play(deal, card):
        deals.setdefault(deal, {})[DECK[card]] = SEATS[deal.state.current_player()]
        play(deal, card)

    def noting_show(deal, decision):
        shown.setdefault(deal, []).append(decision)
        return show(deal, decision)

    monkeypatch.setattr(Deal, "play", noting_play)
    monkeypatch.setattr(RemoteDeal, "show", noting_show)
    assert await visit(Loopback(Dealer(num_parallel_games=12, player_index=1)), prompt_style="full") == 0
    prompts = []
    for *_, decision, _ending in shown.values():
        view = decision.view
        (players,) = [
            one
            for one in deals.values()
            if all(one[card] == view.seat for card in view.hand)
            and all(one[card] == seat for trick in view.past for seat, card in trick.plays)
        ]
        truth = [Play(seat, card) for card, seat in players.items()]
        assert len(view.past) == view.trick_number - 1
        for number, trick in enumerate(view.past):
            true = truth[4 * number : 4 * number + 4]
            seen = 1 + [seat for seat, _ in true].index(view.seat)
            assert [*trick.plays[:seen]] == true[:seen] and winning_play(true) in trick.plays
            assert trick.winner == winning_play(true).seat and len(trick.unplaced) != 1
            assert {*trick.unplaced} == {play.card for play in true if play not in trick.plays}
        prompts.append(next(decision.prompts())[-1]["content"])
    assert any("in unknown order" in text for text in prompts) and any("1. EAST 2C" in text for text in prompts)


def test_the_last_card_of_a_trick_is_placed_if_the_server_tells_of_it():
    memory = TrickMemory("NORTH")
    piles = dict.fromkeys(SEATS, ()) | {"EAST": cards("2C 5C 9C KC")}
    (trick,) = memory.recall(View("NORTH", (), (), piles, ()), Play("WEST", *cards("5C"))).past
    assert trick.plays == tuple(zip(SEATS, cards("2C KC 9C 5C"), strict=True)) and not trick.unplaced


async def test_a_model_plays_parallel_deals_at_once_into_evaluate_s_files_and_keys(fake):
    policy, dealer = fake(reply=play_a_legal_card), Dealer(player_index=2, num_parallel_games=6, mask_actions=False)
    policy.delay = lambda: 0.02
    assert await visit(Loopback(dealer), policy.entry(), use_wandb=True) == 0
    assert dealer.illegal == 0 and policy.most_in_flight > 1
    assert all(len(legal_in(sample.prompt)) > 1 for sample in policy.decisions)
    samples = [json.loads(line) for line in (FOLDER / "samples.jsonl").read_text().splitlines()]
    assert [(s["seat"], -s["score"]) for s in samples] == [("SOUTH", deal[2]) for deal in dealer.penalties]
    assert overall("num_chosen_cards", "policy_share") == [len(policy.decisions), 1]
    (row,) = wandb_run()[2]
    names = ("avg_score", "win_rate", "num_completed", "policy_share")
    assert [row[f"hearts_eval/{name}"] for name in names] == overall(*names)
    record = played()[0]
    assert [call.reply for call in record.calls] == [step.moves["SOUTH"].action for step in record.steps]
    assert DRAWING.draw(record.start.frame, record.steps[0].frame).markup.count('class="back"') > 30


async def test_a_late_reply_gets_duck_s_card_and_the_share_says_so(fake, capsys):
    ducked = Dealer(num_parallel_games=1)
    await visit(Loopback(ducked), data_dir_to_save_evals="duck")
    policy, dealer = fake(reply=play_a_legal_card), Dealer(num_parallel_games=1)
    policy.fault = lambda body: "hang" if len(body["prompt"]) > 100 else None
    await visit(Loopback(dealer), policy.entry(), reply_seconds=0.05)
    assert dealer.penalties == ducked.penalties
    assert [s.moves["NORTH"].action for s in played()[0].steps] == [
        s.moves["NORTH"].action for s in records("duck/records")[0].steps
    ]
    assert overall("policy_share", "num_late_cards", "invalid_share") == [0, len(played()[0].steps), 0]
    assert "THE POLICY ITSELF PLAYED 0.0%" in capsys.readouterr().out


async def test_search_chooses_every_card_at_a_server():
    assert await visit(Loopback(Dealer()), policy="search") == 0
    assert metrics()["complete"] and overall("policy_share") == [1]


async def test_one_late_deal_leaves_the_others_their_own_cards(monkeypatch):
    async def ask(table, seat, turn, decision):
        if turn == "T2-NORTH" and not held:
            held.append(decision.view)
            await asyncio.Event().wait()
        return await original(table, seat, turn, decision)

    held, original = [], Table.ask
    monkeypatch.setattr(Table, "ask", ask)
    await visit(Loopback(Dealer(num_parallel_games=8)), policy="random", reply_seconds=1)
    cards = [card for record in played() for step in record.steps for card in step.frame["played"]]
    assert [card["card"] for card in cards if card["cause"] == "late"] == [str(duck(held[0]))]
    chosen = sum(card["cause"] == "chosen" for card in cards)
    assert overall("policy_share") == [chosen / (chosen + 1)]


async def test_invalid_replies_and_a_spent_budget_are_not_counted_as_the_policy_s_play(fake, caplog):
    policy = fake("openai", reply=lambda prompt, rng: "pass", model="big")
    dealer = Dealer(rounds=3, num_parallel_games=1)
    await visit(Loopback(dealer), policy.entry(input_price_per_million=1e6), max_cost=1)
    assert overall("num_completed", "policy_share", "num_invalid_cards", "invalid_share") == [1, 0, 1, 1]
    assert overall("num_failed_cards") == [len(played()[0].steps) - 1]
    assert not metrics()["complete"] and "max_cost is reached" in caplog.text and dealer.illegal == 0


def sending(data):
    return lambda server: (server.socket.sendall(data), server.keep_silent())


def with_cards(states):
    return frame([[0, {"0": {"cards": states, "leading_hearts_allowed": False}}]])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda server: None, "closed the connection mid-deal"),
        (lambda server: server.socket.sendall(frame([])[:5]), "closed the connection mid-deal"),
        (sending(b"999999999;"), "oversized frame, of 999,999,999 bytes"),
        (sending(raw_frame(zlib.compress(b" " * 2**21))), "oversized frame, of over 1 MiB once inflated"),
        (sending(b"1" * 20), "corrupt frame"),
        (sending(b"-1;"), "corrupt frame"),
        (sending(b"5;hello"), "corrupt frame"),
        (sending(raw_frame(zlib.compress(b"[]")[:-2])), "corrupt frame"),
        (sending(raw_frame(zlib.compress(b"[" * 10**5))), "corrupt frame"),
        (sending(frame([[0, {"3": {}}]])), "no position"),
        (sending(frame([POSITION, POSITION])), "no position"),
        (sending(frame([[7, POSITION[1]]])), "no position"),
        (sending(with_cards([0] * 52)), "no position"),
        (sending(with_cards([10] * 52)), "no position"),
        (sending(frame([[0, {}, {}, {"__all__": True}, {}]])), "in place of the deals' results"),
        (sending(frame(7)), "no place in hearts-gym's protocol"),
    ],
)
async def test_a_fault_mid_deal_is_named_and_the_finished_deals_are_kept(fault, message, monkeypatch):
    monkeypatch.setattr(wire, "MAX_FRAME_BYTES", 2**20)
    dealer = Dealer(2, lambda server, *moment: moment == (1, 20) and [fault(server)], num_parallel_games=1)
    with pytest.raises(SetupError, match=rf"{message}.* The 1 finished deal\(s\) are kept"):
        await visit(Loopback(dealer))
    assert overall("num_completed", "num_void", "total_penalty") == [1, 1, dealer.penalties[0][0]]
    assert [record.end.status for record in played()] == ["finished", "void"] and not metrics()["complete"]


@pytest.mark.parametrize(("tick", "advice"), [(20, "--silence_seconds"), (51, "crash before they send the results")])
async def test_silence_ends_the_visit(tick, advice):
    dealer = Dealer(1, lambda server, *moment: moment == (0, tick) and [server.keep_silent()])
    with pytest.raises(SetupError, match=f"was silent for 1 s.*{advice}"):
        await visit(Loopback(dealer), silence_seconds=1)
    assert overall("num_completed", "num_void") == [0, 2]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda server: server.socket.sendall(frame("No\x1b[2J room.")), 'table is full. It said: "No \\[2J room."'),
        (Dealer(deck_size=32), "deals 32 cards to 4 players, and we play only 52"),
        (Dealer(num_players=5), "deals 52 cards to 5 players"),
        (Dealer(player_index=4), "gave us seat 4"),
        (lambda server: server.ask({"version": 2}), "metadata that is not hearts-gym's"),
        (sending(b"HTTP/1.1 400 Bad Request\r\n"), "Check that it is a hearts-gym server"),
    ],
)
async def test_a_table_that_we_cannot_join_leaves_no_evaluation(script, message):
    with pytest.raises(SetupError, match=message):
        await visit(Loopback(script))
    assert not (FOLDER / "evaluation.json").exists()


async def test_a_later_visit_adds_to_the_folder_and_a_refused_one_leaves_it_alone():
    server = Loopback(Dealer())
    await visit(server)
    server.join()
    before = metrics()
    with pytest.raises(SetupError, match=f"Cannot connect to 127.0.0.1:{server.port}: connection refused"):
        await visit(server)
    with pytest.raises(SetupError, match="holds a different evaluation"):
        await visit(server, policy="random")
    assert metrics() == before
    await visit(Loopback(Dealer(), server.port))
    assert overall("num_completed") == [4] and metrics()["complete"]
    seeds = [record.setup.seed for record in played()]
    assert seeds[:2] == seeds[2:] and seeds[0] != seeds[1]


async def test_an_endless_server_is_left_between_rounds():
    assert await visit(Loopback(Dealer(rounds=3, max_num_games=None)), deals=3) == 0
    assert overall("num_completed", "num_void") == [4, 0] and metrics()["complete"]


def test_a_seat_that_an_endless_server_drops_between_rounds_is_no_success(capsys):
    flags = ["--port", str(Loopback(Dealer(max_num_games=None)).port), "--env.policy", "duck"]
    with pytest.raises(SystemExit, match="2"):
        main(SPEC, ["remote", *flags, "--env.use_wandb", "false"])
    assert "dropped our seat" in capsys.readouterr().err
    assert overall("num_completed") == [2] and not metrics()["complete"]


@pytest.fixture
def events(monkeypatch):
    """In order: `A` for an acknowledgement, `c` for an answer with cards or none, and `w` for a deal written up."""

    def send(connection, message):
        seen.append("A" if message == wire.ACKNOWLEDGEMENT else "c")
        real_send(connection, message)

    async def finish(deal, ending):
        seen.append("w")
        return await real_finish(deal, ending)

    seen, real_send, real_finish = [], wire.Connection.send, RemoteDeal.finish
    monkeypatch.setattr(wire.Connection, "send", send)
    monkeypatch.setattr(RemoteDeal, "finish", finish)
    return seen


@pytest.mark.parametrize(
    ("reply_seconds", "second_round"), [(600, "wwww" + "c" * 51), (1e-9, "wc" * 4 + "c" * 47)], ids=["idle", "pressed"]
)
async def test_a_round_s_end_is_acknowledged_before_any_deal_is_written_up(events, reply_seconds, second_round):
    await visit(Loopback(Dealer(rounds=2, num_parallel_games=4)), reply_seconds=reply_seconds)
    assert "".join(events) == f"cAAA{'c' * 51}AA{second_round}AAwwww"
    assert overall("num_completed") == [8]


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    "owner", ["envs.core.disk", "envs.evaluation.folder", None], ids=["records", "samples", "deleted"]
)
async def test_a_write_that_fails_loses_no_result(owner, monkeypatch, caplog):
    def fail(server, *moment):
        if moment == (1, 20):
            monkeypatch.setattr(f"{owner}.append_whole", full_disk) if owner else shutil.rmtree(FOLDER)

    dealer = Dealer(2, fail)
    assert await visit(Loopback(dealer)) == 0
    assert [-sample.score for sample in EvaluationFolder(FOLDER).samples()] == [deal[0] for deal in dealer.penalties]
    assert EvaluationFolder(FOLDER).is_complete() and EvaluationFolder(FOLDER).identity()
    assert not owner or (str(FOLDER) in caplog.text and "No space left" in caplog.text)


async def test_results_that_cannot_be_saved_are_printed(monkeypatch, capsys):
    def fail(server, *moment):
        if moment == (0, 20):
            monkeypatch.setattr(Path, "write_text", full_disk)

    with pytest.raises(SetupError, match=f"Cannot write {FOLDER}: No space left.*printed above"):
        await visit(Loopback(Dealer(1, fail)))
    assert "total penalty" in capsys.readouterr().out


async def test_a_later_visit_reuses_no_number_of_a_deal_whose_record_is_gone():
    server = Loopback(Dealer())
    await visit(server)
    server.join()
    shutil.rmtree(FOLDER / "records")
    await visit(Loopback(Dealer(), server.port))
    assert len({sample.match_id for sample in EvaluationFolder(FOLDER).samples()}) == 4


async def test_a_server_that_ends_early_is_reported():
    with pytest.raises(SetupError, match="after 2 of 6 deals"):
        await visit(Loopback(Dealer(max_num_games=6)))
    assert (metrics()["complete"], metrics()["num_scheduled"]) == (False, 6)


async def test_ctrl_c_keeps_the_finished_deals():
    waiting = []
    dealer = Dealer(2, lambda server, *moment: moment == (1, 20) and [waiting.append(True), server.keep_silent()])
    task = asyncio.create_task(visit(Loopback(dealer)))
    await until(lambda: waiting)
    task.cancel()
    assert await task == 130 and overall("num_completed", "num_void") == [2, 0] and not metrics()["complete"]
    assert [record.end.status for record in played()] == ["finished"] * 2 + ["stopped"] * 2


def test_the_command_needs_no_engine(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    server = Loopback(whole)
    flags = ["--server_address", "127.0.0.1", "--port", str(server.port), "--name", "Zoë"]
    with pytest.raises(SystemExit, match="0"):
        main(SPEC, ["remote", *flags, "--env.policy", "duck", "--env.use_wandb", "false"])
    assert server.heard[0] == "4;Zoë".encode() and overall("num_completed") == [4]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--name", "__RAND"], "1 to 64 bytes"),
        (["--name", "é" * 33], "1 to 64 bytes"),
        (["--port", "70000"], "from 1 to 65535"),
        (["--reply_seconds", "nan"], "seconds above 0"),
        (["--env.qs_breaks_hearts"], "does not play by that rule"),
        ([], "No endpoint is given for the policy"),
    ],
)
def test_bad_flags_are_refused(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(SPEC, ["remote", "--port", str(free_port()), *flags])
    assert message in capsys.readouterr().err


async def test_a_judge_holds_up_no_reply(monkeypatch):
    async def judge(record, seat):
        while len(dealer.penalties) < 4:
            await asyncio.sleep(0.01)
        return 7

    dealer = Dealer(rounds=2, num_parallel_games=2)
    monkeypatch.setattr(wire, "judge", judge, raising=False)
    async with asyncio.timeout(300):
        await visit(Loopback(dealer), scoring=f"{wire.__name__}:judge")
    assert overall("num_completed", "avg_score") == [4, 7]
