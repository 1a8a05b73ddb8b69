"""llama.cpp's native /completion route."""

from pydantic import BaseModel, Field

from proxy.backends.openai import SelfHostedBackend
from proxy.calls import Reply, Request, exact_reply


class _Probability(BaseModel):
    """A sampled token and its logprob."""

    id: int
    logprob: float | None


class _Completion(BaseModel):
    """The reply from /completion."""

    content: str
    tokens: list[int]
    stop_type: str
    tokens_evaluated: int
    completion_probabilities: list[_Probability] = Field(default_factory=list)


class LlamaCppBackend(SelfHostedBackend):
    """The backend for llama.cpp's server, which samples token ids through /completion."""

    kind = "llamacpp"
    temperature_fix = "use temperature 1, since llama.cpp has no flag for it"

    async def generate(self, request: Request) -> Reply:
        sampling = request.sampling.explicit(request.seed)
        if "repetition_penalty" in sampling:
            sampling["repeat_penalty"] = sampling.pop("repetition_penalty")
        if sampling.get("top_k") == -1:
            sampling["top_k"] = 0
        body = {
            **self.endpoint.extra_body,
            **sampling,
            "prompt": request.ids,
            "n_predict": request.max_tokens,
            "n_probs": 1,
            "return_tokens": True,
        }
        completion = await self.http.fetch(f"{self.http.root}/completion", _Completion, body)
        # The server gives no logprob for a token that ends inside a character, so the lists can differ.
        scored = completion.completion_probabilities
        aligned = [entry.id for entry in scored] == completion.tokens
        return exact_reply(
            request,
            text=completion.content,
            finish="length" if completion.stop_type == "limit" else "stop",
            ids=completion.tokens,
            logprobs=[entry.logprob for entry in scored] if aligned else (),
            echoed_prompt=None if completion.tokens_evaluated == len(request.ids) else [],
        )
