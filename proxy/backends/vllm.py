"""vLLM's /v1/completions route, with token ids in and out."""

from pydantic import BaseModel, Field

from proxy.backends.self_hosted import SelfHostedBackend, Tokenized
from proxy.backends.text_replies import WeightLabels
from proxy.calls import Reply, Request, exact_reply, read_finish
from proxy.endpoint import Endpoint
from proxy.errors import Refused

TEMPERATURE_FIX = "start vLLM with --logprobs-mode processed_logprobs"


def salted(request: Request, endpoint: Endpoint) -> dict[str, str]:
    """The field that keeps a request from the cache of older weights. vLLM's prefix cache knows nothing of updates."""
    return (
        {"cache_salt": f"{endpoint.extra_body.get('cache_salt', '')}{request.cache_salt}"} if request.cache_salt else {}
    )


class _Logprobs(BaseModel):
    """The logprob of each sampled token."""

    token_logprobs: list[float | None] = Field(default_factory=list)


class _Choice(WeightLabels):
    """One sample in a reply."""

    text: str = ""
    finish_reason: str
    token_ids: list[int] | None = None
    prompt_token_ids: list[int] | None = None
    logprobs: _Logprobs | None = None


class _Completion(BaseModel):
    """The reply from /v1/completions."""

    choices: list[_Choice] = Field(min_length=1)


class VllmBackend(SelfHostedBackend):
    """The backend for vLLM's OpenAI-compatible server, which samples token ids through /v1/completions."""

    kind = "vllm"
    temperature_fix = TEMPERATURE_FIX
    pause_advice = "pause the server with mode keep or wait"

    async def tokenize(self, text: str) -> list[int]:
        body = {"model": self.model_name, "prompt": text, "add_special_tokens": False}
        return (await self.http.fetch(f"{self.http.root}/tokenize", Tokenized, body)).tokens

    async def generate(self, request: Request) -> Reply:
        body = {
            **self.endpoint.extra_body,
            **request.sampling.explicit(request.seed),
            "model": self.adapter or self.model_name,
            **({"response_format": request.extra["response_format"]} if request.schema else {}),
            "prompt": request.ids,
            "max_tokens": request.max_tokens,
            "stop_token_ids": request.stop_ids,
            **salted(request, self.endpoint),
            "logprobs": 0,
            "return_token_ids": True,
            "return_weight_versions": True,
        }
        choice = (await self.http.fetch(f"{self.http.api}/completions", _Completion, body)).choices[0]
        if choice.token_ids is None:
            read_finish(choice.finish_reason)
            raise Refused("the reply has no token_ids; this needs a vLLM that knows return_token_ids")
        return exact_reply(
            request,
            text=choice.text,
            finish=choice.finish_reason,
            ids=choice.token_ids,
            logprobs=choice.logprobs.token_logprobs if choice.logprobs else (),
            weight_versions=choice.versions(),
            echoed_prompt=choice.prompt_token_ids,
        )
