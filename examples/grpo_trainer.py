"""A small GRPO trainer for a rollout server, ours or Atropos's, written to be read. It runs on a CPU.

It trains the model's last layers, and saves them where `server_type: local` picks them up.
"""

import argparse
import inspect
import json
import os
import random
import statistics
import time
import urllib.request
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM
from transformers.utils import logging as transformers_logging

Group = dict[str, Any]
Rows = list[list[int]]

MASKED = -100
CLIP = 0.2
# A row's loss is summed and divided by a constant. A mean over its own tokens would overweight short rows.
TOKENS_A_ROW = 64


def ask(url: str, body: dict[str, Any] | None = None) -> Any:
    """POSTs `body` as JSON, or GETs without one, and returns the JSON reply."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    if token := os.environ.get("TURNHALL_ROLLOUT_TOKEN", "").strip():
        request.add_header("Authorization", f"Bearer {token}")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
        return json.load(response)


def next_batch(server: str) -> list[Group]:
    while not (batch := ask(f"{server}/batch")["batch"]):
        time.sleep(0.2)
    return list(batch)


def advantages(group: Group) -> list[float]:
    """Each row's z-score within its group. A filler's score counts toward that, but its row is not trained."""
    scores = group["scores"]
    mean, spread = statistics.fmean(scores), statistics.pstdev(scores) or 1.0
    if (group.get("group_overrides") or {}).get("scale_advantages") is False:  # As under `credit: value`.
        spread = 1.0
    return [
        0.0 if override.get("set_advantage_to_zero") else (score - mean) / spread
        for score, override in zip(scores, group["overrides"], strict=True)
    ]


def group_logprobs(model: Any, tokens: Rows, masks: Rows, temperature: float) -> torch.Tensor:
    """The logprob of each unmasked token, row after row. The position before a token predicts it."""
    ids = pad_sequence([torch.tensor(row) for row in tokens], batch_first=True).to(model.device)
    sampled = pad_sequence([torch.tensor(row) != MASKED for row in masks], batch_first=True).to(model.device)
    # The rows of a group begin alike, often for a whole prompt, so that part is read once.
    shared = max(0, int(((ids != ids[0]) | sampled).any(dim=0).int().argmax()) - 1)
    # Its name depends on the version of transformers.
    cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    cache = None
    if shared:
        cache = getattr(model.model(input_ids=ids[:1, :shared], use_cache=True), cache_name)
        cache.batch_repeat_interleave(len(ids))
    # Padding is on the right, where no real token attends to it.
    states = model.model(input_ids=ids[:, shared:-1], **{cache_name: cache}).last_hidden_state
    logits = model.lm_head(states[sampled[:, shared + 1 :]])
    return torch.log_softmax(logits / temperature, dim=-1).gather(1, ids[sampled][:, None])[:, 0]


def sampled_logprobs(model: Any, tokens: list[int], masks: list[int], temperature: float) -> torch.Tensor:
    """`group_logprobs` for a single row."""
    return group_logprobs(model, [tokens], [masks], temperature)


def accumulate_gradients(model: Any, batch: list[Group]) -> float:
    """Backpropagates the batch's clipped policy-gradient loss.

    Returns the largest gap between our logprobs and the sampler's: near 0 if the weights are the same.
    """
    rows, gap = sum(len(group["tokens"]) for group in batch), 0.0
    for group in batch:
        new = group_logprobs(model, group["tokens"], group["masks"], group["generation_params"]["temperature"])
        by_token = [
            (logprob, own)
            for own, sent, masks in zip(advantages(group), group["inference_logprobs"], group["masks"], strict=True)
            for logprob, mask in zip(sent, masks, strict=True)
            if mask != MASKED
        ]
        old, advantage = new.new_tensor(by_token).T
        ratio = (new - old).exp()
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
        (-gain.sum() / (TOKENS_A_ROW * rows)).backward()
        gap = max(gap, float((new.detach() - old).abs().max()))
    return gap


def versions_in(batch: list[Group]) -> set[str]:
    return {version for group in batch for row in group["group_overrides"]["weight_versions"] for version in row}


def describe(batch: list[Group]) -> str:
    """A batch's figures for the log. They are means over matches, since a long match has many rows."""
    scores, invalid = {}, {}
    for group in batch:
        about = group["group_overrides"]
        for match, score, share in zip(about["match_ids"], about["match_scores"], about["invalid_shares"], strict=True):
            scores[match, about["seat"]], invalid[match, about["seat"]] = score, share
    return (
        f"mean score {statistics.fmean(scores.values()):+.2f}, "
        f"legal orders {1 - statistics.fmean(invalid.values()):.0%}, "
        f"sampled from {' and '.join(sorted(versions_in(batch))) or 'unlabelled weights'}"
    )


def save(weights: dict[str, torch.Tensor], path: Path) -> None:
    """Writes the weights, under another name first, so that the sampler never reads half a file."""
    partial = path.with_suffix(".partial")
    save_file({name: weight.detach().cpu() for name, weight in weights.items()}, partial)
    partial.rename(path)


def train(options: argparse.Namespace) -> None:
    transformers_logging.disable_progress_bar()
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model.to("cuda" if torch.cuda.is_available() else "cpu").requires_grad_(False)
    model.model.layers[-options.layers :].requires_grad_(True)
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), lr=options.lr, weight_decay=0)
    registration = {
        "wandb_group": "example",
        "wandb_project": "turnhall",
        "batch_size": options.batch_size,
        "max_token_len": options.max_token_len,
        "checkpoint_dir": str(options.weights_dir),
        "save_checkpoint_interval": 1,
        "starting_step": 0,
        # The server counts skipped batches as steps, so with --on-policy there is no telling the last.
        "num_steps": -1 if options.on_policy else options.steps,
    }
    ask(f"{options.server}/register", registration)
    version, shuffler = "base", random.Random(options.shuffle_scores)
    for step in range(1, options.steps + 1):
        batch = next_batch(options.server)
        while options.on_policy and versions_in(batch) - {version}:
            batch = next_batch(options.server)
        if options.shuffle_scores is not None:
            for group in batch:
                shuffler.shuffle(group["scores"])
        optimiser.zero_grad()
        gap = accumulate_gradients(model, batch)
        norm = torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
        optimiser.step()
        version = f"step-{step}"
        save(trained, options.weights_dir / f"{version}.safetensors")
        print(f"step {step}: {describe(batch)}, gradient norm {norm:.3g}, logprob gap {gap:.1e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--weights-dir", type=Path, required=True, help="a new folder; the policy's weights_dir")
    parser.add_argument("--server", default="http://127.0.0.1:8000", help="the rollout server")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="the policy's model_name")
    parser.add_argument("--steps", type=int, default=3, help="optimiser steps")
    parser.add_argument("--batch-size", type=int, default=8, help="rows a step")
    parser.add_argument("--max-token-len", type=int, default=2048, help="the longest row")
    parser.add_argument("--layers", type=int, default=4, help="how many of the last layers to train")
    parser.add_argument("--lr", type=float, default=5e-5, help="the learning rate")
    parser.add_argument("--on-policy", action="store_true", help="skip batches sampled from older weights")
    parser.add_argument("--shuffle-scores", type=int, metavar="SEED", help="a control: shuffle each group's scores")
    options = parser.parse_args()
    options.weights_dir.mkdir(parents=True, exist_ok=True)
    if any(options.weights_dir.glob("*.safetensors")):
        parser.error(
            f"{options.weights_dir} holds another run's weights. Remove it, or name a new one here and in serve."
        )
    try:
        train(options)
    except urllib.error.URLError as error:
        parser.exit(
            1,
            f"The rollout server at {options.server} failed ({error.reason}). Is `turnhall rollout-server` running?\n",
        )
    except KeyboardInterrupt:
        parser.exit(130)


if __name__ == "__main__":
    main()
