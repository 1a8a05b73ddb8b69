"""The /generate route of Atropos's example vLLM server, which has no /v1 routes."""

from pathlib import PurePath

from pydantic import BaseModel, Field

from proxy.backends.base import Backend
from proxy.backends.http import Http
from proxy.backends.vllm import TEMPERATURE_FIX, salted
from proxy.calls import Reply, Request, exact_reply
from proxy.endpoint import Endpoint
from proxy.errors import Down


class _Generated(BaseModel):
    """The reply from /generate. Every list but the prompt's has one item a sample."""

    text: list[str] = Field(min_length=1)
    finish_reasons: list[str] = Field(min_length=1)
    token_ids: list[list[int]] = Field(min_length=1)
    logprobs: list[list[list[dict[int, float | None]]]] = Field(min_length=1)
    prompt_token_ids: list[int] | None = None


class _LoraStatus(BaseModel):
    """The reply from /lora/status."""

    active_adapter_name: str | None = None
    active_adapter_path: str | None = None


class AtroposVllmBackend(Backend):
    """The backend for Atropos's example vLLM server, which takes only token ids."""

    kind = "vllm /generate"
    takes_text = False
    temperature_fix = TEMPERATURE_FIX
    has_global_adapter = True

    def __init__(self, endpoint: Endpoint, http: Http) -> None:
        super().__init__(endpoint)
        self.http = http

    async def describe(self) -> None:
        try:
            status = await self.http.fetch(f"{self.http.root}/lora/status", _LoraStatus)
        except Down as error:
            if error.status != 404:
                raise
            status = _LoraStatus()
        # The trainer's `lora_restart` gives every adapter one name, and only the folder holds the step.
        name, folder = status.active_adapter_name, PurePath(status.active_adapter_path or "").name
        self.default_adapter = name if name and name[-1].isdigit() else folder or name

    async def generate(self, request: Request) -> Reply:
        # Every key but the prompt goes to vLLM's SamplingParams, which refuses those it does not know.
        body = {
            **self.endpoint.extra_body,
            **request.sampling.explicit(request.seed),
            "prompt": {"prompt_token_ids": request.ids, **salted(request, self.endpoint)},
            "max_tokens": request.max_tokens,
            "stop_token_ids": request.stop_ids,
            "logprobs": 0,
            "n": 1,
        }
        generated = await self.http.fetch(f"{self.http.root}/generate", _Generated, body)
        ids, positions = generated.token_ids[0], generated.logprobs[0]
        logprobs = [
            next((entry[token] for entry in entries if token in entry), None)
            for token, entries in zip(ids, positions, strict=False)
        ]
        return exact_reply(
            request,
            text=generated.text[0],
            finish=generated.finish_reasons[0],
            ids=ids,
            logprobs=logprobs if len(ids) == len(positions) else (),
            echoed_prompt=generated.prompt_token_ids,
        )

    async def close(self) -> None:
        await self.http.close()
