"""The replies of the chat and Responses APIs, and what each says of its text, its end and its bill."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from pydantic import AliasChoices, BaseModel, Field, JsonValue, model_validator

from proxy.backends.statuses import MayHoldError, error_inside, one_line
from proxy.calls import Finish, Reply, read_finish
from proxy.endpoint import Endpoint
from proxy.errors import Billed, Failed, Filtered


class WeightSpan(BaseModel):
    """A stretch of a reply that one version of the weights sampled. Only the version is read."""

    version: str | int


class WeightLabels(BaseModel):
    """The versions of the weights that sampled a reply, as vLLM and SGLang give them."""

    weight_version: str | int | None = None
    weight_versions: list[WeightSpan] | None = None

    def versions(self) -> tuple[str, ...]:
        labels = [span.version for span in self.weight_versions or ()]
        if not labels and self.weight_version is not None:
            labels = [self.weight_version]
        return tuple(dict.fromkeys(map(str, labels)))


class _Details(BaseModel):
    """How many of a prompt's tokens were cached, or of a reply's were reasoning."""

    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    """The tokens that a call read and wrote, under the names of either API."""

    prompt: int | None = Field(None, validation_alias=AliasChoices("prompt_tokens", "input_tokens"))
    completion: int | None = Field(None, validation_alias=AliasChoices("completion_tokens", "output_tokens"))
    total_tokens: int | None = None
    of_prompt: _Details | None = Field(
        None, validation_alias=AliasChoices("prompt_tokens_details", "input_tokens_details")
    )
    of_completion: _Details | None = Field(
        None, validation_alias=AliasChoices("completion_tokens_details", "output_tokens_details")
    )
    # DeepSeek's name for the cached tokens, and SGLang's for those of reasoning.
    prompt_cache_hit_tokens: int | None = None
    reasoning_tokens: int | None = None

    @property
    def read(self) -> int:
        return max(self.prompt or 0, 0)

    @property
    def cached(self) -> int:
        cached = (self.of_prompt and self.of_prompt.cached_tokens) or self.prompt_cache_hit_tokens or 0
        return min(max(cached, 0), self.read)

    @property
    def reasoning(self) -> int:
        named = (self.of_completion and self.of_completion.reasoning_tokens) or self.reasoning_tokens or 0
        return max(named, self._beyond_completion, 0)

    @property
    def written(self) -> int:
        """Every billed token of the reply. xAI and Gemini count reasoning only in the total."""
        completion = max(self.completion or 0, 0) + self._beyond_completion
        return completion + self.reasoning if self.reasoning > completion else completion

    @property
    def _beyond_completion(self) -> int:
        if not (self.total_tokens and self.prompt):
            return 0
        return max(self.total_tokens - self.prompt - (self.completion or 0), 0)


class TextReply(MayHoldError):
    """The base of both APIs' replies."""

    usage: _Usage | None = None

    @contextmanager
    def billing(self, endpoint: Endpoint) -> Iterator[None]:
        """Put the reply's cost on any error that it turns out to be: a host bills those too."""
        try:
            yield
        except Billed as error:
            usage = self.usage or _Usage()
            error.cost = endpoint.price_of(usage.read, usage.cached, usage.written)
            raise

    def as_reply(self, limit: int | None) -> Reply:
        """Raises a CallError for whatever is not known to be the model's own doing. `limit`: see `read_finish`."""
        raise NotImplementedError

    def _reply(self, text: str, reasoning: str | None, finish: Finish, versions: tuple[str, ...] = ()) -> Reply:
        usage = self.usage or _Usage()
        return Reply(
            text=text,
            finish=finish,
            prompt_tokens=usage.read,
            reply_tokens=usage.written,
            cached_tokens=usage.cached,
            reasoning=reasoning,
            reasoning_tokens=usage.reasoning,
            weight_versions=versions,
        )


class _Part(BaseModel):
    """One part of a message whose content is a list."""

    type: str
    text: str | None = None
    refusal: str | None = None


def _text_of(parts: list[_Part] | None, *kinds: str) -> str:
    if refusal := next((part for part in parts or () if part.type == "refusal"), None):
        raise Filtered(f"the model refused: {one_line(refusal.refusal or '')}")
    return "".join(part.text or "" for part in parts or () if part.type in kinds)


class _Function(BaseModel):
    """What a tool call names and passes. Its arguments are JSON, though some servers give the object itself."""

    name: str = ""
    arguments: JsonValue = None

    def written(self) -> tuple[str, str]:
        return self.name, self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments or {})


class _ToolCall(BaseModel):
    """A tool call in a chat reply."""

    function: _Function = _Function()


class _ChatMessage(BaseModel):
    """The model's message in a reply. Servers give its reasoning under either of two names."""

    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_ToolCall] | None = None
    refusal: str | None = None


class _ChatChoice(MayHoldError, WeightLabels):
    """One sample in a reply."""

    message: _ChatMessage | None = None
    finish_reason: str | None = None


class ChatCompletion(TextReply):
    """The reply from /chat/completions."""

    choices: list[_ChatChoice] | None = None
    metadata: WeightLabels | JsonValue = Field(None, union_mode="left_to_right")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.choices or self.error or self.usage):
            raise ValueError("it has no choices")
        return self

    def as_reply(self, limit: int | None) -> Reply:
        choice = self.choices[0] if self.choices else _ChatChoice()
        if error := self.error or choice.error:
            raise error_inside(error)
        message = choice.message or _ChatMessage()
        if message.refusal:
            raise Filtered(f"the model refused: {one_line(message.refusal)}")
        text = message.content if isinstance(message.content, str) else _text_of(message.content, "text")
        # Some servers name no reason. With a text, that is the end of a turn.
        reason = choice.finish_reason or ("stop" if text or message.tool_calls else None)
        usage = self.usage or _Usage()
        finish = read_finish(reason, limit, usage.read, usage.written)
        if choice.message is None and finish == "stop":
            raise Failed("the reply has no message")
        labels = self.metadata if isinstance(self.metadata, WeightLabels) else choice
        reply = self._reply(text, message.reasoning or message.reasoning_content, finish, labels.versions())
        return (
            reply._replace(tool_calls=[call.function.written() for call in message.tool_calls])
            if message.tool_calls
            else reply
        )


class _OutputItem(_Function):
    """A message, a tool call or a stretch of reasoning, in a reply from the Responses API."""

    type: str
    content: list[_Part] | None = None
    summary: list[_Part] | None = None


class _Incomplete(BaseModel):
    """Why a reply from the Responses API is not whole."""

    reason: str | None = None


class Response(TextReply):
    """The reply from /responses."""

    status: str
    output: list[_OutputItem] | None = None
    incomplete_details: _Incomplete | None = None

    def as_reply(self, limit: int | None) -> Reply:
        if self.error:
            raise error_inside(self.error)
        reason = (self.incomplete_details and self.incomplete_details.reason) or self.status
        finish, items = read_finish(reason), self.output or []
        text = "".join(_text_of(item.content, "output_text") for item in items if item.type == "message")
        thoughts = [
            _text_of(item.content or item.summary, "reasoning_text", "summary_text")
            for item in items
            if item.type == "reasoning"
        ]
        calls = tuple(item.written() for item in items if item.type == "function_call")
        return self._reply(text, "\n".join(filter(None, thoughts)) or None, finish)._replace(tool_calls=calls)
