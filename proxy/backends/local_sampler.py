"""Sampling a batch from a transformers model, with a seed of its own for each request.

`generate` is not used: it draws a whole batch from the global generator, and mixes in the
model's own generation config.
"""

import inspect
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from proxy.calls import Finish, Request
from proxy.endpoint import Sampling


@dataclass
class Draft:
    """One request's sample as it grows: its token ids, their logprobs, and why it ended."""

    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    finish: Finish = "length"


@torch.inference_mode()
def sample_batch(model: Any, requests: Sequence[Request], closing: threading.Event) -> list[Draft]:
    model_stops = model.generation_config.eos_token_id
    stop_ids = set(model_stops if isinstance(model_stops, list) else [model_stops])
    generators = [torch.Generator().manual_seed(request.seed) for request in requests]
    drafts = [Draft() for _ in requests]

    # The matches of a cohort begin with one prompt, which is read once.
    prompts = list(dict.fromkeys(tuple(request.ids) for request in requests))
    width = max(map(len, prompts))
    ids = torch.tensor([[0] * (width - len(prompt)) + list(prompt) for prompt in prompts])
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    # transformers renamed this argument. Older versions silently ignore `cache`; `past_key_values` is to go in 5.40.
    cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    cache = None
    # For each unfinished request, its place in the batch that the model last saw.
    places = {index: prompts.index(tuple(request.ids)) for index, request in enumerate(requests)}
    while places and not closing.is_set():
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = model(
            input_ids=ids.to(model.device),
            attention_mask=mask.to(model.device),
            position_ids=positions.to(model.device),
            use_cache=True,
            logits_to_keep=1,
            **{cache_name: cache},
        )
        logits = output.logits[:, -1].float().cpu()
        for index, place in list(places.items()):
            request, draft = requests[index], drafts[index]
            token, logprob = _draw(logits[place], request.sampling, generators[index])
            draft.ids.append(token)
            draft.logprobs.append(logprob)
            if token in stop_ids or token in request.stop_ids:
                draft.finish = "stop"
            if draft.finish == "stop" or len(draft.ids) == request.max_tokens:
                del places[index]
        cache, kept = getattr(output, cache_name), list(places.values())
        if kept and kept != list(range(len(mask))):
            cache.batch_select_indices(torch.tensor(kept, device=model.device))
        mask = torch.nn.functional.pad(mask[kept], (0, 1), value=1)
        ids = torch.tensor([drafts[index].ids[-1:] for index in places])
        places = {index: place for place, index in enumerate(places)}
    return drafts


def _draw(logits: torch.Tensor, sampling: Sampling, generator: torch.Generator) -> tuple[int, float]:
    """A token, and its logprob as a trainer computes it: after the temperature, before any cut."""
    logprobs = torch.log_softmax(logits / (sampling.temperature or 1.0), dim=-1)
    if sampling.temperature == 0:
        token = int(logprobs.argmax())
        return token, float(logprobs[token])
    weights = logprobs.exp()
    if sampling.reshaped_by():
        ranked, order = weights.sort(descending=True)
        cut = (ranked.cumsum(dim=0) - ranked >= (sampling.top_p or 1)) | (ranked < ranked[0] * (sampling.min_p or 0))
        if sampling.top_k and sampling.top_k > 0:
            cut[sampling.top_k :] = True
        weights[order[cut]] = 0
    token = int(torch.multinomial(weights, 1, generator=generator))
    return token, float(logprobs[token])
