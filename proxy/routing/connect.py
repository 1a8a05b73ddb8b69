"""First contact with a model's endpoints."""

import asyncio
from collections.abc import Sequence

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from proxy.endpoint import Endpoint
from proxy.errors import Aborted, CallError, Failed, RateLimited, Refused, SetupError, TextOnly, TimedOut, Unreachable
from proxy.routing.pool import close_all
from proxy.routing.replica import Replica


async def connect_replicas(
    name: str,
    endpoints: Sequence[Endpoint],
    *,
    wants_ids: bool,
    need_all: bool = False,
    context_needed: int = 0,
) -> list[Replica]:
    """Probe each endpoint. One that is down rests, unless `need_all`; one that is set up wrong is refused."""
    replicas = [Replica(endpoint, wants_ids=wants_ids, context_needed=context_needed) for endpoint in endpoints]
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
    except (CallError, SetupError) as error:
        # A server that has told us its type is there, even if it is paused or busy just now.
        busy = isinstance(error, RateLimited | Aborted) or getattr(error, "status", None) == 503
        if busy and replica.described:
            return None
        if isinstance(error, Refused) or getattr(error, "status", None) in (401, 403, 404):
            return SetupError(f"{error} (check its base_url, model_name, server_type and sampling)")
        return error
    return None
