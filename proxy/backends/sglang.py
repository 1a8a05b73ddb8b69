"""SGLang's native /generate route."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from proxy.backends.openai import SelfHostedBackend
from proxy.backends.vllm import WeightSpan
from proxy.calls import Reply, Request, exact_reply, read_finish
from proxy.errors import CallError


class _ServerInfo(BaseModel):
    """The scheduler's limits on a request's length, from /server_info."""

    max_req_len: int | None = None
    max_req_input_len: int | None = None


class _FinishReason(BaseModel):
    """Why sampling ended."""

    type: str


class _Meta(BaseModel):
    """A reply's `meta_info`: why it ended, its logprobs, and the versions of the weights that sampled it."""

    finish_reason: _FinishReason
    prompt_tokens: int | None = None
    output_token_logprobs: list[tuple[float | None, int, str | None]] = Field(default_factory=list)
    weight_version: str | int | None = None
    weight_versions: list[WeightSpan] | None = None


class _Generated(BaseModel):
    """The reply from /generate."""

    text: str = ""
    output_ids: list[int] = Field(default_factory=list)
    meta_info: _Meta


class SglangBackend(SelfHostedBackend):
    """The backend for an SGLang server, which samples token ids through /generate."""

    kind = "sglang"

    async def describe(self) -> None:
        await super().describe()
        # The scheduler's limits can be lower than the model's. A router in front may not tell them.
        with suppress(CallError):
            info = await self.http.fetch(f"{self.http.root}/server_info", _ServerInfo)
            limits = (self.context_length, info.max_req_len, info.max_req_input_len)
            self.context_length = min(filter(None, limits), default=None)

    def chat_body(self, request: Request) -> dict[str, Any]:
        return self._lora() | super().chat_body(request)

    def _lora(self) -> dict[str, str]:
        return {"lora_path": self.adapter} if self.adapter else {}

    async def generate(self, request: Request) -> Reply:
        params = request.sampling.explicit(request.seed)
        if "seed" in params:
            params["sampling_seed"] = params.pop("seed")
        if params.get("top_k") == 0:
            params["top_k"] = -1
        params |= {"max_new_tokens": request.max_tokens, "stop_token_ids": request.stop_ids}
        extra_params = self.endpoint.extra_body.get("sampling_params")
        body = {
            **self.endpoint.extra_body,
            **self._lora(),
            "input_ids": request.ids,
            "return_logprob": True,
            "sampling_params": (extra_params if isinstance(extra_params, dict) else {}) | params,
        }
        generated = await self.http.fetch(f"{self.http.root}/generate", _Generated, body)
        meta = generated.meta_info
        scored_ids = [token for _, token, _ in meta.output_token_logprobs]
        logprobs = [logprob for logprob, _, _ in meta.output_token_logprobs]
        versions: list[str | int | None] = [span.version for span in meta.weight_versions or ()]
        return exact_reply(
            request,
            text=generated.text,
            finish=read_finish(meta.finish_reason.type),
            ids=generated.output_ids,
            logprobs=logprobs if scored_ids == generated.output_ids else (),
            weight_versions=[str(version) for version in versions or [meta.weight_version] if version is not None],
            # With --allow-auto-truncate the server cuts a prompt, and only this count shows it.
            echoed_prompt=None if meta.prompt_tokens in (None, len(request.ids)) else [],
        )
