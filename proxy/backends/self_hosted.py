"""What vLLM, SGLang and llama.cpp share: a list of models, and a chat route beside the token route."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from proxy.backends.chat import ChatBackend
from proxy.backends.http import Http
from proxy.backends.text_replies import ChatCompletion, TextReply
from proxy.calls import Request
from proxy.endpoint import UNNAMED_MODEL, Endpoint
from proxy.errors import SetupError


class _ModelMeta(BaseModel):
    """What llama.cpp adds to a listed model."""

    n_ctx: int | None = None
    n_params: int | None = None


class ListedModel(BaseModel):
    """A model that a server lists. A LoRA adapter has its base model as `parent`."""

    id: str
    owned_by: str | None = None
    parent: str | None = None
    # What it was loaded from.
    root: str | None = None
    aliases: list[str] = Field(default_factory=list)
    max_model_len: int | None = None
    meta: _ModelMeta | None = None


class Listing(BaseModel):
    """The reply from /v1/models. SGLang's older routers list bare names."""

    data: list[
        Annotated[ListedModel, BeforeValidator(lambda m: {"id": m, "owned_by": "local"} if isinstance(m, str) else m)]
    ]


class Tokenized(BaseModel):
    """The reply from /tokenize."""

    tokens: list[int]


class SelfHostedBackend(ChatBackend):
    """The base of the backends whose server lists all that it serves, and has a token route beside the chat route."""

    def __init__(self, endpoint: Endpoint, http: Http) -> None:
        super().__init__(endpoint)
        self.http = http

    async def describe(self) -> None:
        models = (await self.http.fetch(f"{self.http.api}/models", Listing)).data
        # An unnamed model keeps the name that it was first found under, so that no other can take its place.
        wanted = self.model_name if self.endpoint.model_name == UNNAMED_MODEL else self.endpoint.model_name
        found = next((model for model in models if wanted in (model.id, *model.aliases)), None)
        if found is None and wanted == UNNAMED_MODEL and models:
            found = models[0]
        if found is None:
            served = ", ".join(model.id for model in models)[:300] or "nothing"
            raise SetupError(f"no model is named {wanted!r}; set model_name to one that it serves: {served}")
        base = next((model for model in models if model.id == found.parent), found)
        meta = base.meta or _ModelMeta()
        self.model_name, self.default_adapter = base.id, found.id if found.parent else None
        self.adapters = [model.id for model in models if model.parent]
        self.origin = base.root or (f"a model of {meta.n_params:,} parameters" if meta.n_params else None)
        self.context_length = base.max_model_len or meta.n_ctx

    async def post_chat(self, body: dict[str, Any]) -> TextReply:
        return await self.http.fetch(f"{self.http.api}/chat/completions", ChatCompletion, body)

    def own_fields(self, request: Request) -> dict[str, Any]:
        return {"chat_template_kwargs": dict(request.template_kwargs)}

    async def close(self) -> None:
        await self.http.close()
