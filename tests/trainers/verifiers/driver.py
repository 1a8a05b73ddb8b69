"""verifiers' real environment server, wire and token client, as prime-rl drives them, before a scripted engine.

prime-rl needs GPUs, so `grpo` and `rows_of` stand for its last steps.
"""

import asyncio
import statistics
from contextlib import asynccontextmanager

import verifiers.v1 as vf
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from pydantic import ValidationError
from verifiers.v1.serve import EnvClient, EnvServer

from tests.support.fake_endpoint import MODEL
from tests.trainers.conformance import GROUP_SIZE, MAX_REPLY_TOKENS, Trained

# Only under prime-rl's `rae`, whose running baseline is not ours.
TAKES_SEVERAL_SEATS = False


def env_config(game, config, **block):
    """A run's `env` block. A refusal comes as the SetupError that is behind pydantic's report."""
    try:
        return vf.resolve_env_config({"taskset": {"id": "turnhall-verifiers"}, "game": game, "config": config, **block})
    except ValidationError as error:
        raise error.errors()[0]["ctx"]["error"].__cause__ from None


@asynccontextmanager
async def engine(sample):
    """The URL of vLLM's route for ids. `sample(ids, params)` gives a Sampled, or an HTTP status to fail with."""

    async def generate(request):
        body = await request.json()
        drawn = sample(body["token_ids"], body["sampling_params"])
        if isinstance(drawn, int):
            return web.json_response({"error": {"message": "the engine is unwell"}}, status=drawn)
        pairs = zip(drawn.ids, drawn.logprobs, strict=True)
        content = [{"token": f"token_id:{token}", "logprob": logprob} for token, logprob in pairs]
        choice = {"token_ids": drawn.ids, "logprobs": {"content": content}, "finish_reason": drawn.finish}
        return web.json_response({"request_id": "1", "choices": [choice]})

    app = web.Application()
    app.router.add_post("/inference/v1/generate", generate)
    async with Server(app, host="127.0.0.1") as server:
        yield str(server.make_url("/v1"))


async def play(config, sample, *, size=1, number=0, max_tokens=None, **client):
    """`size` episodes of one task, as they reach an orchestrator."""
    server = EnvServer(config, "tcp://127.0.0.1:0")
    serving, orchestrator = asyncio.create_task(server.run()), EnvClient(server.address)
    (task,) = vf.load_taskset(config.taskset).skip(number).take(1)
    try:
        async with engine(sample) as url:
            client = {"base_url": url, "api_key_var": "NO_KEY", "renderer_model_name": MODEL} | client
            request = vf.TrainClientConfig(**client), "adapter", vf.SamplingConfig(max_tokens=max_tokens)
            return await asyncio.gather(*(orchestrator.run(*request, task.data.model_dump()) for _ in range(size)))
    finally:
        await orchestrator.close()
        serving.cancel()
        await serving


def rows_of(trace, advantage=0.0):
    """A row for each branch. A reply that several branches share is trained only in the first, as in prime-rl."""
    rows, seen = [], set()
    for branch in trace.branches:
        mask = [flag and id(node) not in seen for node in branch.nodes for flag in node.mask]
        seen.update(map(id, branch.nodes))
        logprobs = [logprob * flag for logprob, flag in zip(branch.logprobs, mask, strict=True)]
        rows.append(Trained(branch.token_ids, mask, logprobs, advantage))
    return rows


def grpo(episodes):
    """One baseline for all of a group's sound, trainable traces. It trusts each trace's flags, not its episode's."""
    traces = [trace for episode in episodes for trace in episode.traces if trace.ok and trace.agent.trainable]
    baseline = statistics.fmean(trace.reward for trace in traces)
    return [row for trace in traces for row in rows_of(trace, trace.reward - baseline)]


def train(scenario, **client):
    config, sizes = env_config(scenario.game, scenario.config), {"size": GROUP_SIZE, "max_tokens": MAX_REPLY_TOKENS}
    return grpo(asyncio.run(play(config, lambda ids, _: scenario.sample(ids), **sizes, **client)))
