"""A model, and one seat's chat with it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple

from typing_extensions import TypeVar

from proxy.calls import Caller, Messages, Reply, Request, Sampler, Served
from proxy.endpoint import Sampling
from proxy.errors import GaveUp, PromptTooLong
from proxy.tokens.family import Family
from proxy.tokens.template import ChatTemplate, as_text, without_system_role
from proxy.tokens.thinking import after_thinking
from proxy.tokens.transcript import Prompt, Transcript

SomeSampler = TypeVar("SomeSampler", bound=Sampler, covariant=True, default=Sampler)


@dataclass(frozen=True)
class Model(Generic[SomeSampler]):
    """A language model: its sampler, and how it is prompted.

    With a `template`, its rows can grow, up to `token_limit`. It needs one to be sampled `by_ids`.
    """

    sampler: SomeSampler
    sampling: Sampling
    max_reply_tokens: int
    token_limit: int
    template: ChatTemplate | None
    family: Family
    by_ids: bool
    # Whether a row that grows keeps what the template would rewrite.
    appends: bool = False

    @property
    def room(self) -> int:
        """The most ids that a prompt may have, with the reply still to come."""
        return self.token_limit - self.max_reply_tokens

    def new_transcript(self, *, grow: bool) -> Transcript:
        assert self.template
        return Transcript(self.template, grow=grow, room=self.room, append=self.appends)

    def answer_in(self, reply: str, *, opened: bool, think_tags: bool = True) -> str:
        """A reply of this model's less its thinking. The arguments are those of `after_thinking`."""
        return after_thinking(reply, opened=opened, own=self.family.markers, think_tags=think_tags)


class Exchange(NamedTuple):
    """One call: the wording that fitted, and what came of it."""

    messages: Messages
    served: Served
    text: str
    # The reply begins inside a block of thinking that the template opened.
    thinking_opened: bool
    # Where it was sampled by ids: those of the prompt that were new to the row.
    prompt_ids: list[int] | None = None
    row: int = 0
    # How many fuller wordings did not fit.
    shed: int = 0


class Chat:
    """One seat's calls to a model. It picks the fullest wording that fits, and places each call in a row."""

    def __init__(self, model: Model, caller: Caller, *, grow: bool) -> None:
        self._model = model
        self._caller = caller
        self._transcript = model.new_transcript(grow=grow) if model.template else None
        self._calls = 0

    async def ask(self, wordings: Iterable[Messages], seed: int, turn: str = "") -> Exchange:
        """Sample a reply to the first of `wordings` that fits. Raises GaveUp if there is to be none."""
        cause = f"it exceeds {self._model.token_limit} tokens with its reply"
        for shed, messages in enumerate(wordings):
            for prompt in self._placings(messages):
                row = prompt.row if prompt else self._calls
                request = Request(self._model.max_reply_tokens, self._model.sampling, seed, turn=turn, row=row)
                try:
                    exchange = await sample(self._model, self._caller, request, messages, prompt)
                except PromptTooLong as error:
                    cause = str(error)
                    continue
                if prompt and self._transcript:
                    self._transcript.take(prompt, exchange.served.reply)
                self._calls += 1
                return exchange._replace(shed=shed, row=row)
        raise GaveUp(f"even the shortest prompt is too long for {self._model.sampler.name}: {cause}")

    def _placings(self, messages: Messages) -> Iterator[Prompt | None]:
        """The prompts to try for a wording: in the current row, then in a new one. With no template, None alone.

        A server's context may be smaller than we know, and a new row comes before a shorter wording.
        """
        if self._transcript is None:
            yield None
        elif prompt := self._transcript.prompt_for(messages):
            yield prompt
            if prompt.known and (prompt := self._transcript.new_row(messages)):
                yield prompt

    def recall(self, messages: Messages, reply: Reply, row: int) -> None:
        """Take up a call that an earlier run paid for, as if it had just been made."""
        self._calls += 1
        if self._transcript and (prompt := next((p for p in self._placings(messages) if p and p.row == row), None)):
            self._transcript.take(prompt, reply)


async def sample(model: Model, caller: Caller, request: Request, messages: Messages, prompt: Prompt | None) -> Exchange:
    """One call for `messages`, or for `prompt` where a transcript has placed them in a row."""
    if prompt and model.template and model.by_ids:
        request = request._replace(ids=prompt.ids, stop_ids=model.template.stop_ids, messages=prompt.messages)
        served = await model.sampler.call(request, caller)
        if not served.reply.ids:  # A user's callable may answer in text.
            return Exchange(messages, served, served.reply.text, thinking_opened=False)
        text, _ = model.template.split_reply(served.reply.ids, stopped=served.reply.finish == "stop")
        return Exchange(messages, served, text, model.family.starts_thinking, prompt.ids[prompt.reported :])
    family, chat = model.family, as_text(prompt.messages) if prompt else messages
    chat = chat if family.has_system_role else without_system_role(chat)
    served = await model.sampler.call(request._replace(messages=chat, template_kwargs=family.variables), caller)
    reply = served.reply
    # The server's template is out of sight. Where the model thinks and that did not come back
    # apart, a reply that was cut off may be nothing but thinking.
    thinks = family.starts_thinking or bool(family.variables.get("enable_thinking"))
    return Exchange(messages, served, reply.text, thinks and reply.reasoning is None and reply.finish == "length")
