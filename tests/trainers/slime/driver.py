"""The adapter, called as slime's source calls it, against a mock of SGLang's /generate. None of slime runs here."""

import asyncio
import copy
import json
from argparse import Namespace
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from tests.support.fake_endpoint import MODEL
from tests.trainers.conformance import GROUP_SIZE, MAX_REPLY_TOKENS, Trained
from tests.trainers.slime.stand_in import Sample

# isort: split
from turnhall import slime, tasks

TAKES_SEVERAL_SEATS = True
FLAGS = {
    "hf_checkpoint": MODEL,
    "custom_reward_post_process_path": "turnhall.slime.advantages",
    "advantage_estimator": "grpo",
    "grpo_std_normalization": True,
    "use_dynamic_batch_size": True,
    "n_samples_per_prompt": 2,
    "rollout_max_response_len": 128,
    "rollout_max_context_len": None,
    "apply_chat_template_kwargs": {},
    "save": None,
    "sglang_router_ip": "127.0.0.1",
}


def write_tasks(game, config, count=1):
    Path("config.yaml").write_text(json.dumps(config))
    tasks.main([game, "tasks.jsonl", "--config", "config.yaml", "--count", str(count)])
    return [*map(json.loads, Path("tasks.jsonl").read_text().splitlines())]


def meta_info(body, sampled):
    scored = [[logprob, token, None] for logprob, token in zip(sampled.logprobs, sampled.ids, strict=True)]
    counts = {"prompt_tokens": len(body["input_ids"]), "weight_version": "7"}
    return {"finish_reason": {"type": sampled.finish}, "output_token_logprobs": scored, **counts}


@asynccontextmanager
async def _router(answer):
    async def handle(request):
        body = await request.json()
        assert body["return_logprob"] is True
        return web.json_response({"meta_info": answer(body)})

    app = web.Application()
    app.router.add_post("/generate", handle)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield runner.addresses[0][1]
    finally:
        await tasks.close_arenas()
        await runner.cleanup()


def roll_out(lines, answer, params=None, *, evaluation=False, **flags):
    """A batch's samples, and what the hook gives for them. `answer` makes a request's meta_info."""
    args = Namespace(**FLAGS | flags)
    size = args.n_samples_per_prompt
    prompts = [
        Sample(line["prompt"], copy.deepcopy(line["metadata"]), group, group * size + member)
        for group, line in enumerate(lines)
        for member in range(size)
    ]

    async def generate():
        async with _router(answer) as args.sglang_router_port:
            return await asyncio.gather(*(slime.generate(args, each, params or {}, evaluation) for each in prompts))

    samples = []
    for prompt, own in zip(prompts, asyncio.run(generate()), strict=True):
        assert {sample.rollout_id for sample in own} == {prompt.index}
        samples += own
    for sample in samples:
        assert len(sample.tokens) > sample.response_length == len(sample.loss_mask) == len(sample.rollout_log_probs) > 0
    return samples, None if evaluation else slime.advantages(args, samples)


def trained(sample, advantage):
    prompt = [0] * (len(sample.tokens) - sample.response_length)
    mask = [0 if sample.remove_sample else bit for bit in sample.loss_mask]
    return Trained(sample.tokens, prompt + mask, prompt + sample.rollout_log_probs, advantage)


def train(scenario):
    samples, (_, advantages) = roll_out(
        write_tasks(scenario.game, scenario.config),
        lambda body: meta_info(body, scenario.sample(body["input_ids"])),
        n_samples_per_prompt=GROUP_SIZE,
        rollout_max_response_len=MAX_REPLY_TOKENS,
    )
    return [*map(trained, samples, advantages)]
