"""Errors, named by what the caller should do about them.

SetupError          the user must change something; the message names the cause and the fix
    TextOnly        token ids were wanted of an endpoint that has none
    NoTokenizer     a tokenizer cannot be loaded, or is no chat model's
    TemplateRefused the model's chat template will not render these messages
CallError           one attempt at a call failed
    Failed          the server broke: spends an attempt, and counts against the replica
        TimedOut    it gave no answer in time
        Misaligned  its ids and logprobs do not line up: as Failed, but sampled with a new seed
    Refused         the server rejected the request: spends an attempt
    Down            the replica is unreachable, paused or locked: it rests, and the call waits
    RateLimited     the replica asks for a pause, and the call waits
    Aborted         the server dropped the request, as for a weight update: sampled again
PromptTooLong       the prompt must shed something; no retry would help
GaveUp              attempts or patience ran out: the match is void
    CallableFailed  a user's callable raised, or gave an answer that cannot be used
CapReached          the spending cap allows no new call: the match stops, and can go on later
"""

from pydantic import ValidationError


def first_problem(error: ValidationError) -> str:
    """Where it is and what it is, but never the value, which may be a key."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))[:80]}: {first['msg']}".lstrip(": ")


class SetupError(Exception):
    pass


class TextOnly(SetupError):
    pass


class NoTokenizer(SetupError):
    pass


class TemplateRefused(SetupError):
    pass


class CallError(Exception):
    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Failed(CallError):
    pass


class TimedOut(Failed):
    pass


class Misaligned(Failed):
    pass


class Refused(CallError):
    pass


class Down(CallError):
    pass


class RateLimited(CallError):
    pass


class Aborted(CallError):
    pass


class PromptTooLong(Exception):
    pass


class CapReached(Exception):
    pass


class GaveUp(Exception):
    pass


class CallableFailed(GaveUp):
    pass
