"""llama.cpp's native /completion route."""

from contextlib import suppress
from urllib.parse import urlencode

from pydantic import BaseModel, Field

from proxy.backends.self_hosted import SelfHostedBackend, Tokenized
from proxy.calls import Reply, Request, exact_reply
from proxy.errors import CallError

_FINISHES = {"limit": "length", "word": "stop"}


class _Settings(BaseModel):
    """The settings of one of the server's slots."""

    n_ctx: int


class _Properties(BaseModel):
    """The reply from /props."""

    default_generation_settings: _Settings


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

    async def describe(self) -> None:
        await super().describe()
        if self.context_length is None:  # A router lists no context, and loads a model when it is first asked of.
            with suppress(CallError):
                url = f"{self.http.root}/props?{urlencode({'model': self.model_name})}"
                self.context_length = (await self.http.fetch(url, _Properties)).default_generation_settings.n_ctx

    async def tokenize(self, text: str) -> list[int]:
        body = {"model": self.model_name, "content": text}
        return (await self.http.fetch(f"{self.http.root}/tokenize", Tokenized, body)).tokens

    async def generate(self, request: Request) -> Reply:
        sampling = request.sampling.explicit(request.seed)
        if "repetition_penalty" in sampling:
            sampling["repeat_penalty"] = sampling.pop("repetition_penalty")
        if sampling.get("top_k") == -1:
            sampling["top_k"] = 0
        body = {
            **self.endpoint.extra_body,
            **sampling,
            "model": self.model_name,
            **({"json_schema": request.schema} if request.schema else {}),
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
            finish=_FINISHES.get(completion.stop_type, completion.stop_type),
            ids=completion.tokens,
            logprobs=[entry.logprob for entry in scored] if aligned else (),
            echoed_prompt=None if completion.tokens_evaluated == len(request.ids) else [],
        )
