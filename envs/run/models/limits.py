"""Token limits: the least of ours, the trainer's and the servers', and whether the game fits in it."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from envs.core.config.parts import POLICY, PromptSettings
from envs.core.game import Decision
from proxy.calls import Messages
from proxy.errors import CallError, PromptTooLong, SetupError
from proxy.routing.pool import Pool
from proxy.tokens.chat import Model
from proxy.tokens.template import ChatTemplate

# The largest decision is largest in words, and a tokenizer may split a rival's words more finely.
SLACK = 1.05
_UNLIMITED = 2**31


class Limit(NamedTuple):
    """A limit on the tokens of a prompt and its reply, with what sets it, for error messages."""

    tokens: int
    source: str


def least_limit(env: PromptSettings, pool: Pool, trainer_limit: int = -1) -> Limit:
    limits = [Limit(env.max_token_length, "env.max_token_length")]
    if pool.name != POLICY:
        limits = [Limit(_UNLIMITED, "")]
    elif trainer_limit > 0:
        limits.append(Limit(trainer_limit, "the trainer's max_token_len"))
    for backend in pool.backends:
        if backend.context_length:
            limits.append(Limit(backend.context_length, f"the context length of {backend.endpoint.label}"))
    return min(limits, key=lambda limit: limit.tokens)


def barest_prompts(decisions: Iterable[Decision[Any]]) -> list[Messages]:
    """Each decision's shortest wording. Rendering them all also brings a broken template to light before any match."""
    return [list(decision.prompts())[-1] for decision in decisions]


def check_fit(name: str, template: ChatTemplate, reply: int, limit: Limit, barest: Iterable[Messages]) -> int:
    """Check that the game fits in `limit`, and give the tokens that it needs.

    Prompts grow as a seat wins, so a match that did not fit would be a won one.
    """
    needed = math.ceil(max(map(template.count, barest)) * SLACK) + reply
    if needed > limit.tokens:
        raise SetupError(
            f"The game does not fit {name}: {limit.source} is {limit.tokens}, but the largest bare "
            f"prompt takes {needed - reply} tokens and max_reply_tokens is {reply}. Raise {limit.source} to "
            f"{needed} or more, or lower max_reply_tokens."
        )
    return needed


async def check_text_fit(model: Model[Pool], limit: Limit, barest: Iterable[Messages]) -> int:
    """As `check_fit`, for a model whose tokenizer is out of sight, so that its server must count."""
    replica = next(replica for replica in model.sampler.replicas if not replica.resting)
    request = replica.probe_request()._replace(messages=max(barest, key=lambda messages: len(str(messages))))
    try:
        needed = (await replica.probe(request)).prompt_tokens + model.max_reply_tokens
        cause = f"{limit.source} is {limit.tokens}, and its largest bare prompt with a reply takes {needed}"
    except PromptTooLong as error:
        needed, cause = limit.tokens + 1, f"its largest bare prompt is refused ({error})"
    if needed > limit.tokens:
        raise SetupError(
            f"The game does not fit {model.sampler.name}: {cause}. Raise its context, or lower max_reply_tokens."
        )
    return needed


async def check_known_context(model: Model[Pool], limit: Limit, barest: Sequence[Messages]) -> None:
    """Run `check_text_fit`, but only where the server's context is in doubt: no token is shorter than a byte."""
    if max(len(str(messages).encode()) for messages in barest) + model.max_reply_tokens > limit.tokens:
        with suppress(CallError):
            await check_text_fit(model, limit, barest)
