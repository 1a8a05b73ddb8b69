"""Supervised training on the chat examples that `process` writes when a bot is the policy.

It makes one pass, trains the model's last layers on the replies alone, and saves a whole model.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging as transformers_logging


def reply_loss(model: Any, tokenizer: Any, messages: list[dict[str, str]]) -> torch.Tensor:
    """The cross-entropy of the last reply and the token that ends it.

    With `transcript: fresh` an example has no other reply.
    """
    prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True)["input_ids"]
    reply = [*tokenizer.encode(messages[-1]["content"], add_special_tokens=False), tokenizer.eos_token_id]
    ids = torch.tensor(prompt + reply, device=model.device)
    logits = model(input_ids=ids[None, :-1], logits_to_keep=len(reply), use_cache=False).logits[0]
    return torch.nn.functional.cross_entropy(logits, ids[len(prompt) :])


def train(options: argparse.Namespace) -> None:
    transformers_logging.disable_progress_bar()
    chats = [json.loads(line)["messages"] for line in options.examples.read_text(encoding="utf-8").splitlines()]
    random.Random(0).shuffle(chats)
    batches = [chats[start : start + options.batch_size] for start in range(0, len(chats), options.batch_size)]
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model.to("cuda" if torch.cuda.is_available() else "cpu").requires_grad_(False)
    trained = list(model.model.layers[-options.layers :].requires_grad_(True).parameters())
    optimiser = torch.optim.AdamW(trained, lr=options.lr, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, len(batches))
    for step, batch in enumerate(batches, start=1):
        optimiser.zero_grad()
        total = 0.0
        for messages in batch:
            loss = reply_loss(model, tokenizer, messages) / len(batch)
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        schedule.step()
        print(f"step {step}: loss {total:.3f}", flush=True)
    tokenizer.save_pretrained(options.out)
    model.save_pretrained(options.out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("examples", type=Path, help="a JSONL file from `process`, with transcript: fresh")
    parser.add_argument("--out", type=Path, required=True, help="a folder, to be the policy's model_name")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="the model to start from")
    parser.add_argument("--batch-size", type=int, default=4, help="examples a step")
    parser.add_argument("--layers", type=int, default=4, help="how many of the last layers to train")
    parser.add_argument("--lr", type=float, default=1e-3, help="the first learning rate; it falls to 0")
    options = parser.parse_args()
    if not options.examples.is_file():
        parser.error(f"there is no file {options.examples}. `process` writes one when a bot is the policy.")
    train(options)


if __name__ == "__main__":
    main()
