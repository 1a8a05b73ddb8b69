"""First contact with a model's endpoints."""

import asyncio
from collections.abc import Iterable, Sequence

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from proxy.backends.detect import open_backend
from proxy.checkpoints import step_of, weights_in
from proxy.endpoint import Endpoint
from proxy.errors import (
    Aborted,
    CallError,
    Failed,
    Filtered,
    PromptTooLong,
    RateLimited,
    Refused,
    SetupError,
    TextOnly,
    TimedOut,
    Unreachable,
)
from proxy.routing.expected import Expected
from proxy.routing.pool import close_all
from proxy.routing.replica import Replica
from proxy.tokens.template import ChatTemplate


async def connect_replicas(
    name: str,
    endpoints: Sequence[Endpoint],
    *,
    wants_ids: bool,
    need_all: bool = False,
    expected: Expected | None = None,
) -> list[Replica]:
    """A replica for each endpoint, connected as by `connect`."""
    expected = expected or Expected()
    replicas = [Replica(endpoint, wants_ids=wants_ids, expected=expected) for endpoint in endpoints]
    return await connect(name, replicas, need_all=need_all)


async def connect(name: str, replicas: list[Replica], *, need_all: bool = False) -> list[Replica]:
    """Probe each replica. One that is down rests, unless `need_all`; one that is set up wrong is refused."""
    try:
        outcomes = await asyncio.gather(*map(first_contact, replicas))
        faults = {replica: fault for replica, fault in zip(replicas, outcomes, strict=True) if fault}
        wrong = {replica: fault for replica, fault in faults.items() if isinstance(fault, SetupError)}
        if faults and (wrong or need_all or len(faults) == len(replicas)):
            causes = "; ".join(f"{replica.label}: {fault}" for replica, fault in (wrong or faults).items())
            if wrong:
                text_only = any(isinstance(fault, TextOnly) for fault in wrong.values())
                raise (TextOnly if text_only else SetupError)(f"Cannot use {name}. {causes.rstrip('.')}.")
            state = "Every" if len(faults) == len(replicas) and not need_all else "A new"
            raise Unreachable(f"{state} replica of {name} is down. {causes}. Start it, or correct base_url.")
    except BaseException:
        await close_all(replicas)
        raise
    for replica, fault in faults.items():
        replica.rest(fault)
    return replicas


async def checkpoints_on(replicas: Sequence[Endpoint]) -> list[str]:
    """The names of the checkpoints that a model can sample from, by step. The first replica that answers tells."""
    problems = []
    for endpoint in replicas:
        try:
            steps = {name: step for name in await _weights_on(endpoint) if (step := step_of(name)) is not None}
            return sorted(steps, key=lambda name: (steps[name], name))
        except (CallError, SetupError) as error:
            problems.append(f"{endpoint.label}: {error}")
    raise SetupError(f"Cannot list the checkpoints on {problems[0]}. Check that server.")


async def _weights_on(endpoint: Endpoint) -> Iterable[str]:
    if endpoint.server_type == "local":
        return weights_in(endpoint.weights_dir)
    backend = await open_backend(endpoint)
    try:
        await backend.describe()
    finally:
        await backend.close()
    return backend.adapters


async def check_tokenizers(name: str, replicas: Sequence[Replica], template: ChatTemplate) -> None:
    """Hold a model's replicas to its tokenizer from now on. Raises SetupError if one has another."""

    async def check(replica: Replica) -> None:
        replica.expected.template = template
        try:
            if not replica.resting:
                await replica.check_tokenizer()
        except CallError as error:
            replica.rest(error)
        except SetupError as error:
            raise SetupError(f"Cannot use {name}. {replica.label}: {error}.") from None

    for outcome in await asyncio.gather(*map(check, replicas), return_exceptions=True):
        if outcome:
            raise outcome


async def first_contact(replica: Replica) -> CallError | SetupError | None:
    """Connect a replica, and give what keeps it from being used, if anything."""
    retrying = AsyncRetrying(
        retry=retry_if_exception(lambda error: isinstance(error, Failed) and not isinstance(error, TimedOut)),
        wait=wait_random_exponential(multiplier=0.1),
        stop=stop_after_attempt(4),
        reraise=True,
    )
    try:
        await retrying(replica.connect)
    except PromptTooLong as error:
        return SetupError(f"{error} (raise the server's own limit on a reply)")
    except (CallError, SetupError) as error:
        # A server that has told us its type is there, even if it is paused or busy just now.
        busy = isinstance(error, RateLimited | Aborted | Filtered) or getattr(error, "status", None) == 503
        # One that may yet be sent ids must first be checked against the tokenizer.
        if busy and replica.described and not replica.expected.template:
            return None
        if getattr(error, "status", None) == 402:
            return SetupError(str(error))
        if isinstance(error, Refused) or getattr(error, "status", None) in (401, 403, 404):
            return SetupError(f"{error} (check its base_url, model_name, server_type, sampling and reasoning_effort)")
        return error
    return None
