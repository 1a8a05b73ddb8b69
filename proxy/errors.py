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


class CallError(Exception):
    """One attempt at a call failed."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Failed(CallError):
    """The server broke. This spends an attempt, and counts against the replica."""


class TimedOut(Failed):
    """The server gave no answer in time."""


class Misaligned(Failed):
    """A reply's ids and logprobs do not line up.

    This spends an attempt but does not count against the replica, and the call is sampled again with a new seed.
    """


class Refused(CallError):
    """The server rejected the request. This spends an attempt."""


class Down(CallError):
    """The replica is unreachable, paused or locked. It rests, and the call waits."""


class RateLimited(CallError):
    """The replica asks for a pause, and the call waits."""


class Aborted(CallError):
    """The server dropped the request, as for a weight update. The call is sampled again."""


class PromptTooLong(Exception):
    """The prompt does not fit, and must shed something. No retry would help."""


class CapReached(Exception):
    """The spending cap allows no new call. The match stops, and can go on later."""


class GaveUp(Exception):
    """Attempts or patience ran out, which makes the match void."""


class CallableFailed(GaveUp):
    """A user's callable raised, or gave an answer that cannot be used."""


class Unreachable(SetupError):
    """A model's replicas are down when they are first needed."""
