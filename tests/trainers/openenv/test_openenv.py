"""OpenEnv's real server on loopback, played by its real clients."""

import asyncio
import json
import random
import re
import signal
import socket
import sys
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import httpx
import pytest
import uvicorn

import turnhall.openenv
from tests.library.support import QUIET, any_game
from tests.support.runs import records, until
from tests.trainers.conformance import SPEC as FRAGILE
from turnhall import Arena, SetupError

# After our module, which switches Gradio's analytics off.
from openenv.core import GenericEnvClient  # isort: skip

LOGGED = QUIET | {"game_logs_dir": "game_logs"}


@asynccontextmanager
async def serving(env, game="diplomacy", **options):
    app = turnhall.openenv.create_app(Arena(game, {"env": env}), **options)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            await until(lambda: server.started or task.done())
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task


def reply_to(messages):
    prompt = "".join(f"<|im_start|>{each['role']}\n{each['content']}" for each in messages)
    return any_game(prompt, random.Random(prompt))


async def finish(client, result, reply=reply_to):
    """The last result, and every ask on the way to it."""
    seen = []
    while not result.done:
        asks = result.observation["asks"]
        seen += asks.items()
        assert result.reward is None
        result = await client.step({"replies": {seat: reply(ask["messages"]) for seat, ask in asks.items()}})
    return result, seen


async def play(url, seed=None, reply=reply_to):
    async with GenericEnvClient(url) as client:
        return await finish(client, await client.reset(seed=seed), reply)


@pytest.mark.parametrize(
    ("game", "env"),
    [("diplomacy", {"opponent_models": "dumbbot", "max_game_turns": 1}), ("hearts", {"opponent_models": "duck"})],
)
async def test_clients_at_once_get_the_chats_and_scores_of_the_library(game, env):
    seeds = [0, 1, 0, 2]
    async with serving(env, game) as url:
        played = await asyncio.gather(*(play(url, seed) for seed in seeds))
    async with Arena(game, {"env": env}) as arena:
        for seed, (result, seen) in zip(seeds, played, strict=True):
            chats = []
            episode = await arena.play(
                arena.task(seed), lambda ask, to=chats: to.append(ask.messages) or reply_to(to[-1])
            )
            assert [ask["messages"] for _, ask in seen] == chats
            assert result.observation["scores"] == episode.scores and [result.reward] == [*episode.scores.values()]
    assert played[0][1] != played[1][1]


async def test_a_reset_with_no_seed_draws_one_that_can_be_played_again():
    async with serving({"opponent_models": "duck"}, "hearts") as url, GenericEnvClient(url) as client:
        first, second = [(await client.reset()).observation for _ in range(2)]
        assert first["asks"] != second["asks"]
        assert (await client.reset(seed=first["seed"])).observation == first


async def test_seats_are_answered_singly_and_scored_apart_and_an_opponent_s_is_marked():
    env = QUIET | {"training_seats": ["FRANCE", "ITALY"], "opponent_models": "policy"}
    async with serving(env, by_seat=True) as url, GenericEnvClient(url) as client:
        due = (await client.reset(seed=0)).observation["asks"]
        assert len(due) == 7 and {seat for seat, ask in due.items() if ask["trained"]} == {"FRANCE", "ITALY"}
        result = await client.step({"replies": {"FRANCE": ""}})
        assert result.observation["asks"].keys() == due.keys() - {"FRANCE"}
        result, _ = await finish(client, result)
    assert result.reward is None and result.observation["scores"].keys() == {"FRANCE", "ITALY"}


async def test_a_bad_action_or_seed_changes_nothing():
    async with serving(LOGGED) as url, GenericEnvClient(url) as client:
        with pytest.raises(RuntimeError, match="Call reset first"):
            await client.step({"replies": {"FRANCE": ""}})
        first = await client.reset(seed=3, episode_id="mine")
        for action, message in [
            ({"replies": {"FRANCE": "Too soon.", "NARNIA": ""}}, "seats that are due: FRANCE"),
            ({"replies": {}}, "seats that are due: FRANCE"),
            ({"replies": {"FRANCE": 7}}, "VALIDATION_ERROR"),
            ({"reply": ""}, "VALIDATION_ERROR"),
        ]:
            with pytest.raises(RuntimeError, match=message):
                await client.step(action)
        for seed in (-1, "3", 0.5):
            with pytest.raises(RuntimeError, match="whole number"):
                await client.reset(seed=seed)
        assert await client.state() == {"episode_id": "mine", "step_count": 0}
        assert await finish(client, first) == await play(url, 3)
        with pytest.raises(RuntimeError, match="Call reset first"):
            await client.step({"replies": {"FRANCE": ""}})
    mine, fresh = ([call.reply for call in record.calls] for record in records())
    assert mine == fresh


async def test_an_abandoned_match_is_stopped_and_frees_its_place():
    def ends():
        return sorted(record.end.status for record in records() if record.end)

    async with serving(LOGGED, clients=1) as url:
        await play(url)
        tasks = len(asyncio.all_tasks())
        await asyncio.sleep(0.2)
        client = await GenericEnvClient(url).connect()
        await client.reset()
        await client.reset()
        await until(lambda: ends() == ["finished", "stopped"], 20)
        client._ws.transport.abort()  # As if its process had died.
        await until(lambda: ends() == ["finished", "stopped", "stopped"], 20)
        assert (await play(url))[0].reward is not None
        await until(lambda: len(asyncio.all_tasks()) <= tasks, 20)


@pytest.mark.parametrize(
    ("reply", "message"), [("<orders></orders><notes>the engine fails now</notes>", "were void"), ("Hm.", "tied")]
)
async def test_matches_that_teach_nothing_are_named(reply, message, monkeypatch, caplog):
    monkeypatch.setattr(turnhall, "GradientWatch", partial(turnhall.GradientWatch, matches=3))
    async with serving(QUIET, FRAGILE) as url:
        (result, _), *_ = await asyncio.gather(*(play(url, 0, lambda _: reply) for _ in range(3)))
    (warning,) = [record.message for record in caplog.records if record.name == "turnhall.openenv"]
    assert message in warning
    if message == "were void":
        assert result.reward is None and "the engine fails now" in result.observation["void"]


async def test_http_says_that_it_keeps_no_match_and_there_is_no_web_page(monkeypatch):
    monkeypatch.setenv("ENABLE_WEB_INTERFACE", "true")
    async with serving(QUIET) as url, httpx.AsyncClient(base_url=url, trust_env=False) as http:
        assert "FRANCE" in (await http.post("/reset", json={"seed": 0})).json()["observation"]["asks"]
        step = await http.post("/step", json={"action": {"replies": {"FRANCE": ""}}})
        assert step.status_code == 400 and "WebSocket" in step.text
        assert "replies" in (await http.get("/schema")).json()["action"]["properties"]
        assert (await http.get("/web")).status_code == 404


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"training_seats": "all"}, "training_seats"),
        ({"credit": "to_go"}, "credit: to_go"),
        ({"horizon": 1}, "start_positions"),
        ({"opponent_pool": [{"opponents": ["hold"]}], "pool_sampling": "hardest"}, "pool_sampling"),
        ({"workers": 2}, "workers"),
    ],
)
def test_what_it_cannot_carry_is_refused(env, message):
    with pytest.raises(SetupError, match=message):
        turnhall.openenv.create_app(Arena("diplomacy", {"env": env}))


def test_the_command_names_a_bad_setting_without_a_traceback(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "diplomacy", "--clients", "0"])
    with pytest.raises(SystemExit, match="2"):
        turnhall.openenv.main()
    assert capsys.readouterr().err == "clients is 0. Give 1 or more.\n"


async def test_the_command_serves_on_loopback_and_ends_its_matches_when_stopped():
    Path("game.yaml").write_text(json.dumps({"env": LOGGED}))
    command = [sys.executable, "-m", "turnhall.openenv", "diplomacy", "--config", "game.yaml", "--port", "0"]
    with Path("log").open("w") as log:
        # A shell has what it starts in the background ignore Ctrl-C.
        heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        server = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log, preexec_fn=heed_ctrl_c)
    try:
        url = (await until(lambda: re.search(r"running on (\S+)", Path("log").read_text())))[1]
        assert url.startswith("http://127.0.0.1:")
        assert (await play(url))[0].reward is not None
        async with GenericEnvClient(url) as client:
            await client.reset()
            server.send_signal(signal.SIGINT)
            assert await asyncio.wait_for(server.wait(), 30) == 130
    finally:
        if server.returncode is None:
            server.kill()
            await server.wait()
    assert sorted(record.end.status for record in records()) == ["finished", "stopped"]
    assert "Traceback" not in Path("log").read_text()
