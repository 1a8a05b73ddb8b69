"""The real `vf-eval`, as the docs run it. Every hosted service's address is one of ours on loopback."""

import asyncio
import json
import os
import random
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.library.support import any_game
from tests.support.fake_endpoint import MODEL
from tests.support.runs import records


@pytest.fixture
async def hosted(monkeypatch):
    """The paths that were asked of Prime Intellect's services, by a user who is logged in to them."""
    asked = []

    async def refuse(request):
        asked.append(request.path)
        return web.json_response({"error": {"message": "no"}}, status=400)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", refuse)
    async with Server(app, host="127.0.0.1") as server:
        for name in ("PRIME_API_BASE_URL", "PRIME_TRACES_URL", "PRIME_FRONTEND_URL", "PRIME_INFERENCE_URL"):
            monkeypatch.setenv(name, str(server.make_url("/")))
        monkeypatch.setenv("PRIME_API_KEY", "made-up")
        monkeypatch.delenv("PRIME_RUNS_MODE", raising=False)
        yield asked


@pytest.fixture
async def endpoint():
    """The URL of a scripted chat model. verifiers wants more of a completion's fields than the fake endpoint has."""
    rng = random.Random(0)

    async def complete(request):
        prompt = "".join(
            f"<|im_start|>{each['role']}\n{each['content']}" for each in (await request.json())["messages"]
        )
        message = {"role": "assistant", "content": any_game(prompt, rng)}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        head = {"id": "1", "object": "chat.completion", "created": 0, "model": MODEL}
        return web.json_response(head | {"choices": choices})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    async with Server(app, host="127.0.0.1") as server:
        yield str(server.make_url("/v1"))


async def vf_eval(game, env, *flags):
    Path("game.yaml").write_text(json.dumps({"env": env | {"game_logs_dir": "logs"}}))
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("vf-eval"),
        *("turnhall-verifiers", "--env.game", game, "--env.config", "game.yaml", "-m", MODEL, "-n", "2", *flags),
        # Compiling verifiers afresh would take most of each run.
        env=os.environ | {"HOME": str(Path.cwd()), "PYTHONDONTWRITEBYTECODE": ""},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    lines = [line for path in Path("outputs").glob("*/traces.jsonl") for line in path.read_text().splitlines()]
    return process.returncode, output.decode(), [*map(json.loads, lines)]


@pytest.mark.parametrize(
    ("game", "env"), [("diplomacy", {"opponent_models": "dumbbot", "max_game_turns": 1}), ("hearts", {})]
)
async def test_it_scores_a_game_and_reaches_no_hosted_service(game, env, endpoint, hosted):
    status, output, episodes = await vf_eval(game, env, "--client.base-url", endpoint)
    assert (status, [episode["ok"] for episode in episodes], hosted) == (0, [True, True], []), output
    traces = [trace for episode in episodes for trace in episode["traces"] if trace["agent"]["trainable"]]
    assert {
        (each["info"]["match_id"], each["agent"]["name"], each["rewards"]["score"]["score"]) for each in traces
    } == {
        (record.setup.match_id, seat, record.outcomes[seat].score)
        for record in records("logs")
        for seat in record.setup.policy_seats
    }


async def test_the_default_endpoint_is_refused(hosted):
    _, output, episodes = await vf_eval("diplomacy", {}, "--no-rich")
    assert "Set client.base_url" in output and [episode["ok"] for episode in episodes] == [False, False] and not hosted


async def test_hosted_allows_the_endpoint_and_the_upload(hosted):
    await vf_eval("diplomacy", {}, "--env.hosted")
    assert {"chat", "environmentshub"} <= {part for path in hosted for part in path.split("/")}
