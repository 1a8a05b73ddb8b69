"""How each kind of server reads a request and spells a sample, as its documentation or a capture shows."""

from collections.abc import Callable
from typing import NamedTuple

SGLANG_PARAMS = {
    *("max_new_tokens", "stop_token_ids", "temperature", "top_p", "top_k", "min_p", "sampling_seed"),
    *("repetition_penalty", "presence_penalty", "frequency_penalty", "regex", "json_schema"),
}
VLLM_PARAMS = SGLANG_PARAMS - {"max_new_tokens", "sampling_seed", "regex", "json_schema"} | {
    "max_tokens",
    "seed",
    "logprobs",
    "n",
}


class Route(NamedTuple):
    path: str
    # From a body to its prompt, reply limit and seed.
    read: Callable
    write: Callable


def _read_chat(body):
    limit = body.get("max_tokens") or body["max_completion_tokens"]
    return [message | {"content": message["content"] or ""} for message in body["messages"]], limit, body.get("seed")


def _write_chat(sample):
    return {
        "choices": [{"message": {"role": "assistant", "content": sample.text}, "finish_reason": sample.finish}],
        "usage": {"prompt_tokens": len(sample.prompt_ids), "completion_tokens": len(sample.ids)},
    }


def _spans(sample):
    return [{"version": sample.version, "start": 0, "end": len(sample.ids)}] if sample.version else None


def _write_vllm(sample):
    choice = {
        "text": sample.text,
        "finish_reason": sample.finish,
        "token_ids": sample.ids,
        "prompt_token_ids": sample.prompt_ids,
        "logprobs": {"token_logprobs": sample.logprobs},
        "weight_versions": _spans(sample),
    }
    return {"choices": [choice]}


def _read_sglang(body):
    params = body["sampling_params"]
    assert set(params) <= SGLANG_PARAMS and params["top_k"] != 0 and body["return_logprob"]
    return body["input_ids"], params["max_new_tokens"], params.get("sampling_seed")


def _write_sglang(sample):
    meta = {
        "finish_reason": {"type": sample.finish},
        "prompt_tokens": len(sample.prompt_ids),
        "output_token_logprobs": [[lp, token, None] for lp, token in zip(sample.logprobs, sample.ids, strict=False)],
        "weight_version": sample.version,
    }
    return {"text": sample.text, "output_ids": sample.ids, "meta_info": meta}


def _read_atropos(body):
    assert set(body) - {"prompt"} <= VLLM_PARAMS and body["logprobs"] == 0
    return body["prompt"]["prompt_token_ids"], body["max_tokens"], body.get("seed")


def _write_atropos(sample):
    return {
        "text": [sample.text],
        "finish_reasons": [sample.finish],
        "prompt_token_ids": sample.prompt_ids,
        "token_ids": [sample.ids],
        "logprobs": [[[{str(token): lp}] for token, lp in zip(sample.ids, sample.logprobs, strict=False)]],
    }


def _read_tinker(body):
    return body["input_ids"], body["sampling_params"]["max_new_tokens"], None


def _write_tinker(sample):
    scored = [[lp, token, "?"] for lp, token in zip(sample.logprobs, sample.ids, strict=False)]
    meta = {"finish_reason": "stop", "completion_tokens": len(sample.ids), "output_token_logprobs": scored}
    return {"text": sample.text, "meta_info": meta}


def _write_llamacpp(sample):
    return {
        "content": sample.text,
        "tokens": sample.ids,
        "stop_type": "eos" if sample.finish == "stop" else "limit",
        "tokens_evaluated": len(sample.prompt_ids),
        "completion_probabilities": [
            {"id": token, "logprob": lp} for token, lp in zip(sample.ids, sample.logprobs, strict=False)
        ],
    }


_CHAT = Route("/v1/chat/completions", _read_chat, _write_chat)
ROUTES = {
    "openai": [_CHAT],
    # Its `fault` must give every answer.
    "responses": [Route("/v1/responses", None, None)],
    "vllm": [_CHAT, Route("/v1/completions", lambda b: (b["prompt"], b["max_tokens"], b.get("seed")), _write_vllm)],
    "sglang": [_CHAT, Route("/generate", _read_sglang, _write_sglang)],
    "atropos": [Route("/generate", _read_atropos, _write_atropos)],
    "tinker": [Route("/generate", _read_tinker, _write_tinker)],
    "llamacpp": [_CHAT, Route("/completion", lambda b: (b["prompt"], b["n_predict"], b.get("seed")), _write_llamacpp)],
}
