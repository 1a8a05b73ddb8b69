"""Errors, named by what the caller should do about them."""

from pydantic import ValidationError


def first_problem(error: ValidationError) -> str:
    """A validation's first problem: where it is and what it is, but never the value, which may be a key."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))[:80]}: {first['msg']}".lstrip(": ")


class SetupError(Exception):
    """The user must change something. The message names the cause and the fix."""


class TextOnly(SetupError):
    """Token ids were wanted of an endpoint that has none."""


class NoTokenizer(SetupError):
    """A tokenizer cannot be loaded, or is no chat model's."""


class TemplateRefused(SetupError):
    """The model's chat template will not render these messages."""


class Billed(Exception):
    """The base of the errors that a host may have charged for."""

    cost = 0.0


class CallError(Billed):
    """One attempt at a call failed."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Failed(CallError):
    """The server broke. This spends an attempt, and counts against the replica."""


class TimedOut(Failed):
    """The server gave no answer in time."""


class Unreadable(Failed):
    """A reply has not the shape of its route."""


class Misaligned(Failed):
    """A reply's ids and logprobs do not line up.

    This spends an attempt, and the call is sampled again with a new seed.
    """


class Refused(CallError):
    """The server rejected the request. This spends an attempt."""


class Filtered(CallError):
    """A host's filter stopped this prompt or its reply, or the model refused. The replica is as good as before."""


class WrongModel(Failed):
    """A reply shows that the replica has another tokenizer than ours. It rests at once."""


class Down(CallError):
    """The replica is unreachable, paused or locked. It rests, and the call waits."""


class LacksAdapter(Down):
    """The replica is up, but without the adapter that should be sampled from."""


class RateLimited(CallError):
    """The replica asks for a pause, and the call waits."""


class Aborted(CallError):
    """The server dropped the request, as for a weight update. The call is sampled again."""


class PromptTooLong(Billed):
    """The prompt does not fit, and must shed something. No retry would help."""


class LimitLowered(PromptTooLong):
    """The server cut a reply off below our limit, as it does where the prompt leaves no room for more."""

    def __init__(self, prompt_tokens: int, sampled: int) -> None:
        super().__init__(f"the server had room for only {sampled} tokens of the reply")
        self.prompt_tokens, self.sampled = prompt_tokens, sampled


class CapReached(Exception):
    """The spending cap allows no new call. The match stops, and can go on later."""


class NoTools(SetupError):
    """A request has tools, and the model's chat template cannot take them."""


class GaveUp(Billed):
    """Attempts or patience ran out, which makes the match void."""

    # How many of the attempts a filter stopped.
    filtered = 0


class CallableFailed(GaveUp):
    """A user's callable raised, or gave an answer that cannot be used."""


class Unreachable(SetupError):
    """A model's replicas are down when they are first needed."""
