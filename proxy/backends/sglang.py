"""SGLang's native /generate route."""

import json
import re
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from proxy.backends.self_hosted import SelfHostedBackend
from proxy.backends.text_replies import WeightLabels
from proxy.calls import Reply, Request, exact_reply
from proxy.errors import CallError

# Earlier versions of SGLang fail on a request with a seed.
_FIRST_WITH_SEEDS = (0, 5, 3)
# Before 0.5.5, `output_ids` begins with up to this many of the prompt's last ids.
_MOST_ECHOED_IDS = 5

_Scored = list[tuple[float | None, int, str | None]]


class _ServerInfo(BaseModel):
    """The server's version, and its scheduler's limits on a request's length."""

    version: str = ""
    max_req_len: int | None = None
    max_req_input_len: int | None = None


class _FinishReason(BaseModel):
    """Why sampling ended."""

    type: str


class _Meta(WeightLabels):
    """A reply's `meta_info`: why it ended, its logprobs, and the versions of the weights that sampled it."""

    finish_reason: _FinishReason
    prompt_tokens: int | None = None
    input_token_logprobs: _Scored = Field(default_factory=list)
    output_token_logprobs: _Scored = Field(default_factory=list)


class _Generated(BaseModel):
    """The reply from /generate."""

    text: str = ""
    output_ids: list[int] = Field(default_factory=list)
    meta_info: _Meta


class SglangBackend(SelfHostedBackend):
    """The backend for an SGLang server, which samples token ids through /generate."""

    kind = "sglang"
    pause_advice = "pause the server with mode retract or in_place, and relabel with abort_all_requests false"
    dies_of_unknown_ids = True
    _takes_seeds = True

    async def describe(self) -> None:
        await super().describe()
        # The scheduler's limits can be lower than the model's. Before 0.5.6 the route had the second name.
        for route in ("server_info", "get_server_info"):
            with suppress(CallError):
                info = await self.http.fetch(f"{self.http.root}/{route}", _ServerInfo)
                limits = (self.context_length, info.max_req_len, info.max_req_input_len)
                self.context_length = min(filter(None, limits), default=None)
                version = tuple(map(int, re.findall(r"\d{1,6}", info.version)[:3]))
                self._takes_seeds = not (0, 1) < version < _FIRST_WITH_SEEDS
                return

    async def tokenize(self, text: str) -> list[int]:
        """By the logprobs of a prompt, since older servers and routers have no /tokenize."""
        body = {"text": text, "return_logprob": True, "logprob_start_len": 0, "sampling_params": {"max_new_tokens": 1}}
        generated = await self.http.fetch(f"{self.http.root}/generate", _Generated, body)
        return [token for _, token, _ in generated.meta_info.input_token_logprobs]

    def own_fields(self, request: Request) -> dict[str, Any]:
        return self._lora() | super().own_fields(request)

    def _lora(self) -> dict[str, str]:
        return {"lora_path": self.adapter} if self.adapter else {}

    async def generate(self, request: Request) -> Reply:
        params = request.sampling.explicit(request.seed)
        if (seed := params.pop("seed", None)) is not None and self._takes_seeds:
            params["sampling_seed"] = seed
        if params.get("top_k") == 0:
            params["top_k"] = -1
        params |= {"max_new_tokens": request.max_tokens, "stop_token_ids": request.stop_ids}
        if request.schema:
            params["json_schema"] = json.dumps(request.schema)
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
        ids, echoed = generated.output_ids, len(generated.output_ids) - len(scored_ids)
        if 0 < echoed <= _MOST_ECHOED_IDS and ids[:echoed] == list(request.ids[-echoed:]):
            ids = ids[echoed:]
        return exact_reply(
            request,
            text=generated.text,
            finish=meta.finish_reason.type,
            ids=ids,
            logprobs=logprobs if scored_ids == ids else (),
            weight_versions=meta.versions(),
            # With --allow-auto-truncate the server cuts a prompt, and only this count shows it.
            echoed_prompt=None if meta.prompt_tokens in (None, len(request.ids)) else [],
        )
