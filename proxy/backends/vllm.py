"""vLLM's /v1/completions route, with token ids in and out."""

from pydantic import BaseModel, Field

from proxy.backends.openai import SelfHostedBackend
from proxy.calls import Reply, Request, exact_reply, read_finish
from proxy.errors import Refused

TEMPERATURE_FIX = "start vLLM with --logprobs-mode processed_logprobs"


class WeightSpan(BaseModel):
    """A stretch of a reply that one version of the weights sampled. Only the version is read."""

    version: str | int


class _Logprobs(BaseModel):
    """The logprob of each sampled token."""

    token_logprobs: list[float | None] = Field(default_factory=list)


class _Choice(BaseModel):
    """One sample in a reply."""

    text: str = ""
    finish_reason: str
    token_ids: list[int] | None = None
    prompt_token_ids: list[int] | None = None
    logprobs: _Logprobs | None = None
    weight_versions: list[WeightSpan] | None = None


class _Completion(BaseModel):
    """The reply from /v1/completions."""

    choices: list[_Choice] = Field(min_length=1)


class VllmBackend(SelfHostedBackend):
    """The backend for vLLM's OpenAI-compatible server, which samples token ids through /v1/completions."""

    kind = "vllm"
    temperature_fix = TEMPERATURE_FIX

    async def generate(self, request: Request) -> Reply:
        body = {
            **self.endpoint.extra_body,
            **request.sampling.explicit(request.seed),
            "model": self.adapter or self.model_name,
            "prompt": request.ids,
            "max_tokens": request.max_tokens,
            "stop_token_ids": request.stop_ids,
            "logprobs": 0,
            "return_token_ids": True,
            "return_weight_versions": True,
        }
        choice = (await self.http.fetch(f"{self.http.api}/completions", _Completion, body)).choices[0]
        finish = read_finish(choice.finish_reason)
        if choice.token_ids is None:
            raise Refused("the reply has no token_ids; this needs a vLLM that knows return_token_ids")
        return exact_reply(
            request,
            text=choice.text,
            finish=finish,
            ids=choice.token_ids,
            logprobs=choice.logprobs.token_logprobs if choice.logprobs else (),
            weight_versions=[str(span.version) for span in choice.weight_versions or ()],
            echoed_prompt=choice.prompt_token_ids,
        )
