"""The /generate route of tinker-atropos, whose trainer is also the only sampler that has its new weights."""

from pydantic import BaseModel

from proxy.backends.base import Backend
from proxy.backends.http import Http
from proxy.calls import Reply, Request, exact_reply
from proxy.endpoint import Endpoint
from proxy.errors import SetupError


class _Meta(BaseModel):
    """A reply's `meta_info`. Its finish reason is always "stop", and so is not read."""

    completion_tokens: int | None = None
    output_token_logprobs: list[tuple[float | None, int, str | None]]


class _Generated(BaseModel):
    """The reply from /generate."""

    text: str = ""
    meta_info: _Meta


class TinkerAtroposBackend(Backend):
    """The backend for tinker-atropos, which takes only token ids, a temperature and no seed."""

    kind = "tinker-atropos"
    takes_text = False

    def __init__(self, endpoint: Endpoint, http: Http) -> None:
        super().__init__(endpoint)
        self.http = http

    async def describe(self) -> None:
        if ignored := self.endpoint.sampling.reshaped_by():
            raise SetupError(f"tinker-atropos has no {ignored[0]}; take it out of sampling")

    async def generate(self, request: Request) -> Reply:
        params = {"max_new_tokens": request.max_tokens, "stop": request.stop_ids, "n": 1}
        params |= request.sampling.model_dump(include={"temperature"}, exclude_none=True)
        body = {**self.endpoint.extra_body, "input_ids": request.ids, "sampling_params": params}
        generated = await self.http.fetch(f"{self.http.root}/generate", _Generated, body)
        scored = generated.meta_info.output_token_logprobs
        ids = [token for _, token, _ in scored]
        is_whole = generated.meta_info.completion_tokens in (None, len(ids))
        return exact_reply(
            request,
            text=generated.text,
            finish="length" if len(ids) == request.max_tokens else "stop",
            ids=ids,
            logprobs=[logprob for logprob, _, _ in scored] if is_whole else (),
        )

    async def close(self) -> None:
        await self.http.close()
