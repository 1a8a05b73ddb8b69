"""The in-process model, against a fresh forward pass and against Atropos's own trainer."""

import asyncio
from pathlib import Path

import pytest
import torch
from example_trainer.data import pad_data_to_good_offset
from example_trainer.training import compute_grpo_loss
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

from examples.grpo_trainer import sampled_logprobs
from proxy.backends import local
from proxy.calls import Caller, Request
from proxy.endpoint import Sampling
from proxy.errors import SetupError
from tests.support.fake_endpoint import MODEL
from tests.support.runs import play
from tests.support.shared import ROOT

LOCAL = {"server_type": "local", "model_name": MODEL}


@pytest.fixture
def model():
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)


def gap(model, tokens, masks, logprobs, temperature=1.0):
    sent = torch.tensor([logprob for logprob, mask in zip(logprobs, masks, strict=True) if mask != -100])
    return float((sampled_logprobs(model, tokens, masks, temperature) - sent).abs().max())


def reply_gap(model, request, reply):
    padding = [-100] * len(request.ids)
    return gap(model, request.ids + reply.ids, padding + reply.ids, padding + reply.logprobs)


async def test_a_fresh_forward_pass_gives_the_logprobs_that_were_sent(model):
    policy = LOCAL | {"sampling": {"temperature": 0.8}}
    prompts = str(ROOT / "examples" / "demo_prompts")
    (group,) = await play(policy, prompts_dir=prompts, max_reply_tokens=20, group_size=3)
    rows = zip(group["tokens"], group["masks"], group["inference_logprobs"], strict=True)
    gaps = [gap(model, *row, group["generation_params"]["temperature"]) for row in rows]
    print(f"largest gap: {max(gaps):.1e}")
    assert len(gaps) == 3 and max(gaps) < 1e-3

    # Atropos's example trainer lines the same group up with its own forward pass.
    tokens, labels, advantages, temperatures, logprobs = pad_data_to_good_offset({"batch": [group]}, 3)
    _, metrics = compute_grpo_loss(model, tokens[0], labels[0], advantages[0], temperatures[0], 1, logprobs[0])
    assert float(metrics["mean_ratio"]) == pytest.approx(1, abs=1e-3)


async def test_requests_that_wait_are_one_batch_and_padding_changes_nothing(pool_of, model, monkeypatch):
    pool, sizes, sample_batch = await pool_of(LOCAL), [], local.sample_batch
    monkeypatch.setattr(local, "sample_batch", lambda *given: sizes.append(len(given[1])) or sample_batch(*given))
    prompts = [list(range(500, 500 + length)) for length in (3, 17, 17, 40)]
    requests = [Request(2 + 2 * seed, Sampling(), seed, ids=ids) for seed, ids in enumerate(prompts)]
    together = await asyncio.gather(*(pool.call(request, Caller()) for request in requests))
    alone = await pool.call(requests[1], Caller())
    assert sizes == [4, 1] and alone.reply.ids == together[1].reply.ids
    assert max(reply_gap(model, r, served.reply) for r, served in zip(requests, together, strict=True)) < 1e-3


async def test_the_newest_weights_are_loaded_and_named(pool_of, model):
    pool = await pool_of(LOCAL | {"weights_dir": "weights"})
    request = Request(3, Sampling(), 0, ids=[500, 501])
    assert (await pool.call(request, Caller())).reply.weight_versions == ("base",)
    Path("weights").mkdir()
    for step in (9, 10):
        model.model.norm.weight.mul_(0.9)
        save_file({"model.norm.weight": model.model.norm.weight}, f"weights/step-{step}.safetensors")
    reply = (await pool.call(request, Caller())).reply
    assert reply.weight_versions == ("step-10",) and reply_gap(model, request, reply) < 1e-3

    for adapter, version in [("step_9", "step-9"), ("base", "base")]:
        pinned = await pool_of(LOCAL | {"weights_dir": "weights", "adapter": adapter})
        older = (await pinned.call(request, Caller())).reply
        assert older.weight_versions == (version,) and older.logprobs != reply.logprobs

    Path("weights/step-11.safetensors").write_bytes(b"half a file")
    assert (await pool.call(request, Caller())).reply.weight_versions == ("step-10",)
    save_file({"other.weight": torch.zeros(1)}, "weights/step-12.safetensors")
    with pytest.raises(SetupError, match="does not fit"):
        await pool.call(request, Caller())
