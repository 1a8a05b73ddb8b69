"""Any OpenAI-compatible chat endpoint: text in, text out."""

import re
from typing import Any

from pydantic import BaseModel, Field

from proxy.backends.base import Backend
from proxy.backends.http import Http
from proxy.calls import Reply, Request, read_finish
from proxy.endpoint import UNNAMED_MODEL, Endpoint
from proxy.errors import Refused, SetupError
from proxy.tokens.template import escaped

_ADAPTER_STEP = re.compile(r"step[-_]?(\d+)$")


class _ModelMeta(BaseModel):
    """What llama.cpp adds to a listed model: its context length."""

    n_ctx: int | None = None


class ListedModel(BaseModel):
    """A model that a server lists. A LoRA adapter has its base model as `parent`."""

    id: str
    owned_by: str | None = None
    parent: str | None = None
    aliases: list[str] = Field(default_factory=list)
    max_model_len: int | None = None
    meta: _ModelMeta | None = None


class Listing(BaseModel):
    """The reply from /v1/models."""

    data: list[ListedModel]


class _ContentPart(BaseModel):
    """One part of a message whose content is a list."""

    type: str
    text: str = ""


class _ChatMessage(BaseModel):
    """The model's message in a reply. Servers give its reasoning under either of two names."""

    content: str | list[_ContentPart] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _ChatChoice(BaseModel):
    """One sample in a reply."""

    message: _ChatMessage
    finish_reason: str | None = None


class _TokenDetails(BaseModel):
    """How many of a reply's tokens were reasoning."""

    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    """The tokens that a call read and wrote."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    completion_tokens_details: _TokenDetails | None = None


class _Completion(BaseModel):
    """The reply from /v1/chat/completions."""

    choices: list[_ChatChoice] = Field(min_length=1)
    usage: _Usage | None = None


class OpenAiBackend(Backend):
    """The backend for any OpenAI-compatible chat endpoint. It gives text, and no token ids."""

    kind = "openai"
    takes_ids = False

    def __init__(self, endpoint: Endpoint, http: Http) -> None:
        super().__init__(endpoint)
        self.http = http
        self._limit_field = "max_tokens"

    async def chat(self, request: Request) -> Reply:
        limit_field = self._limit_field
        body = self.chat_body(request)
        url = f"{self.http.api}/chat/completions"
        try:
            completion = await self.http.fetch(url, _Completion, {limit_field: request.max_tokens} | body)
        except Refused as error:
            if limit_field != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
            self._limit_field = "max_completion_tokens"
            return await self.chat(request)
        choice, usage = completion.choices[0], completion.usage or _Usage()
        content = choice.message.content or ""
        if isinstance(content, list):
            content = "".join(part.text for part in content if part.type == "text")
        return Reply(
            text=content,
            finish=read_finish(choice.finish_reason),
            prompt_tokens=usage.prompt_tokens,
            reply_tokens=usage.completion_tokens,
            reasoning=choice.message.reasoning or choice.message.reasoning_content,
            reasoning_tokens=(usage.completion_tokens_details or _TokenDetails()).reasoning_tokens or 0,
        )

    def chat_body(self, request: Request) -> dict[str, Any]:
        body = {"model": self.adapter or self.model_name, "messages": escaped(request.messages)}
        body |= request.sampling.portable(request.seed)
        if self.endpoint.reasoning_effort:
            body["reasoning_effort"] = self.endpoint.reasoning_effort
        return {**body, **request.extra, **self.endpoint.extra_body}

    async def close(self) -> None:
        await self.http.close()


class SelfHostedBackend(OpenAiBackend):
    """The base of the backends whose server lists all that it serves, and has a token route beside the chat route."""

    takes_ids = True

    async def list_models(self) -> list[ListedModel]:
        return (await self.http.fetch(f"{self.http.api}/models", Listing)).data

    async def describe(self) -> None:
        models = await self.list_models()
        # An unnamed model keeps the name that it was first found under, so that no other can take its place.
        wanted = self.model_name if self.endpoint.model_name == UNNAMED_MODEL else self.endpoint.model_name
        found = next((model for model in models if wanted in (model.id, *model.aliases)), None)
        if found is None and wanted == UNNAMED_MODEL and models:
            found = models[0]
        if found is None:
            served = ", ".join(model.id for model in models) or "nothing"
            raise SetupError(f"no model is named {wanted!r}; set model_name to one that it serves: {served}")
        base = next((model for model in models if model.id == found.parent), found)
        if self.endpoint.adapter == "newest":
            steps = {int(step[1]): m for m in models if m.parent and (step := _ADAPTER_STEP.search(m.id))}
            found = steps[max(steps)] if steps else found
        self.model_name, self.adapter = base.id, found.id if found.parent else None
        self.context_length = base.max_model_len or (base.meta.n_ctx if base.meta else None)

    def chat_body(self, request: Request) -> dict[str, Any]:
        return {"chat_template_kwargs": dict(request.template_kwargs)} | super().chat_body(request)
