"""Following the trainer's newest adapter, and noticing a replica whose weights stay as they were."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary

from envs.run.models.pools import ModelPools
from proxy.endpoint import Sampling
from proxy.errors import CallError, SetupError
from proxy.routing.replica import Replica
from proxy.routing.server import weights_label

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
# The server's step counts batches as they are cut, so it runs ahead of the weights by the backlog.
_SPARE_STEPS = 2


class WeightsWatch:
    """A watch on the policy's replicas: it follows new adapters, and warns where weights lag behind the trainer."""

    def __init__(self, pools: ModelPools) -> None:
        self._pools = pools
        # For each replica, the last mark of its weights, and the step at which that was first seen or warned of.
        self._seen: WeakKeyDictionary[Replica, tuple[str, int]] = WeakKeyDictionary()

    async def begin(self, step: int) -> None:
        """Take the trainer's first step, before anything is sampled for it."""
        await self._follow_adapters()
        self.follow_trainer(step)
        for label, adapters in self._pools.policy.sampler.expected.earlier_adapters.items():
            log.warning(
                "The trainer is at step %d, so the adapters on %s, such as %s, are an earlier run's. They are not "
                "sampled from. Unload them, since a server refuses a name that it has.",
                *(step, label, max(adapters)),
            )
        await self._follow_adapters()

    def follow_trainer(self, step: int) -> None:
        """Note the trainer's step. With each new one, the servers' prefix caches are left behind."""
        pool = self._pools.policy.sampler
        pool.expected.follow_trainer(step, (replica.backend for replica in pool.replicas if replica.backend))

    async def watch(self, current_step: Callable[[], int]) -> None:
        checked_at = current_step()
        await self.check(checked_at)
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self._follow_adapters()
            if (step := current_step()) != checked_at:
                checked_at = step
                await self.check(step)

    async def check(self, step: int) -> None:
        """Warn of each replica whose weights have stayed the same for too many of the trainer's steps."""
        allowed = self._pools.current.config.env.max_batches_offpolicy + _SPARE_STEPS
        replicas = [replica for replica in self._pools.policy.sampler.replicas if replica.trouble_since is None]
        for replica, mark in zip(replicas, await asyncio.gather(*map(_mark, replicas)), strict=True):
            if mark is None:
                continue
            last_mark, since = self._seen.get(replica, (None, step))
            if mark != last_mark or step < since:
                self._seen[replica] = (mark, step)
            elif step - since >= allowed:
                self._seen[replica] = (mark, step)
                log.warning(
                    "The trainer has gone from step %d to %d, but the weights of %s seem unchanged (%s). Its rows "
                    "grow ever more off-policy. Have the trainer update and label every replica; for LoRA "
                    "adapters set policy_adapter: newest.",
                    *(since, step, replica.label, mark),
                )

    async def _follow_adapters(self) -> None:
        await asyncio.gather(*(replica.follow_adapter() for replica in self._pools.policy.sampler.replicas))


async def _mark(replica: Replica) -> str | None:
    """Something that changes with the weights: their label, or else the logprob of a fixed token."""
    if replica.weight_version:
        return f"it still reports version {replica.weight_version!r}"
    with suppress(CallError, SetupError):
        reply = await replica.probe(replica.probe_request()._replace(sampling=Sampling(temperature=0), seed=0))
        if label := weights_label(reply):
            return f"it still reports version {label!r}"
        return f"a fixed prompt still gives logprob {reply.logprobs[0]}"
    return None
