"""A worker's own pools: the run's, each with this worker's share of the limits."""

import asyncio
import pickle
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from envs.core.config.schema import Config
from envs.run.models.model_set import ModelSet
from envs.run.models.open_files import fit_open_files
from envs.run.play.ray.messages import ModelSetPlan, PoolPlan
from proxy.endpoint import Endpoint
from proxy.errors import CapReached
from proxy.routing.budget import Budget
from proxy.routing.connect import connect_replicas, first_contact
from proxy.routing.expected import Expected
from proxy.routing.pool import Pool
from proxy.routing.replica import Replica
from proxy.tokens.chat import Model
from proxy.tokens.loading import loading_quietly
from proxy.tokens.template import ChatTemplate


def share_of(endpoint: Endpoint, index: int, workers: int) -> Endpoint:
    """An endpoint with one worker's share of its slots and its rate.

    The shares add up to the whole. Which workers get a slot that is left over differs by server.
    """
    place = (index + zlib.crc32(endpoint.label.encode())) % workers

    def part(slots: int) -> int:
        return slots // workers + (place < slots % workers)

    share = {
        "num_max_requests_at_once": part(endpoint.slots),
        "num_requests_for_eval": part(endpoint.num_requests_for_eval),
        "requests_per_minute": endpoint.requests_per_minute and endpoint.requests_per_minute / workers,
    }
    return endpoint.model_copy(update=share)


@dataclass
class Allowance(Budget):
    """A worker's part of `max_cost`. When it is used up, calls wait to hear whether there is more."""

    _spent_out: bool = False
    _renewed: asyncio.Event = field(default_factory=asyncio.Event)

    def renew(self, cap: float | None, spent_out: bool) -> None:
        self.cap, self._spent_out = cap, spent_out
        self._renewed.set()
        self._renewed.clear()

    async def admit(self) -> None:
        while self.exhausted and not self._spent_out:
            await self._renewed.wait()
        if self._spent_out:
            raise CapReached


class WorkerPools:
    """A worker's pools and templates, made from the run's plans, with its allowance."""

    def __init__(self, index: int, workers: int, patience: float) -> None:
        self._index = index
        self._workers = workers
        self._patience = patience
        self.allowance = Allowance()
        self.counts: Counter[str] = Counter()
        self.pools: dict[int, Pool] = {}
        self._templates: dict[int | None, ChatTemplate] = {}

    def model_set(self, plan: ModelSetPlan) -> ModelSet:
        models = {
            name: Model(sampler=self.pools[own.pool], template=self._templates.get(own.template), **own.settings)
            for name, own in plan.models.items()
        }
        return ModelSet(Config[Any].model_construct(**plan.config), models)

    async def learn(self, templates: Mapping[int, bytes]) -> None:
        """Unpickle the templates that the run has sent."""
        for number, pickled in templates.items():
            self._templates[number] = await asyncio.to_thread(_load_template, pickled)

    async def follow(self, plans: Mapping[int, PoolPlan], *, strict: bool) -> None:
        """Open, change and close pools until they match `plans`.

        Unless `strict`, a replica that cannot be used rests, as in any outage: the run has checked its set-up.
        """
        has_new_replicas = False
        for number, plan in plans.items():
            shares = [share_of(endpoint, self._index, self._workers) for endpoint in plan.endpoints]
            pool = self.pools.get(number)
            kept, added = pool.kept_and_added(shares) if pool else ([], shares)
            has_new_replicas |= bool(added)
            expected = replace(plan.expected, template=self._templates.get(plan.template))
            for replica in kept:
                before, replica.expected = replica.expected, expected
                if before.earlier_adapters != expected.earlier_adapters:  # It may be on one of those.
                    await replica.follow_adapter()
            replicas = [*kept, *await _connect(plan, added, expected, strict=strict)]
            if pool:
                pool.set_replicas(replicas)
            else:
                self.pools[number] = Pool(plan.name, replicas, self._patience, self.allowance, self.counts)
        for number in self.pools.keys() - plans.keys():
            await self.pools.pop(number).close()
        if has_new_replicas:
            fit_open_files(self.pools.values())

    async def tidy(self, plans: Mapping[int, PoolPlan]) -> None:
        """Close the replicas that have left, and look for an adapter only where the run has seen another."""
        for number, pool in [(number, pool) for number, pool in self.pools.items() if number in plans]:
            await pool.close_idle()
            seen = dict(zip((entry.label for entry in plans[number].endpoints), plans[number].adapters, strict=True))
            behind = [r for r in pool.replicas if r.backend and r.backend.adapter != seen.get(r.label)]
            await asyncio.gather(*(replica.follow_adapter() for replica in behind))

    async def close(self) -> None:
        await self.follow({}, strict=False)


async def _connect(plan: PoolPlan, endpoints: list[Endpoint], expected: Expected, *, strict: bool) -> list[Replica]:
    if strict:
        return await connect_replicas(plan.name, endpoints, wants_ids=plan.wants_ids, expected=expected)
    replicas = [Replica(endpoint, wants_ids=plan.wants_ids, expected=expected) for endpoint in endpoints]
    for replica, fault in zip(replicas, await asyncio.gather(*map(first_contact, replicas)), strict=True):
        if fault:
            replica.rest(fault)
    return replicas


def _load_template(pickled: bytes) -> ChatTemplate:
    with loading_quietly():
        template: ChatTemplate = pickle.loads(pickled)
    return template
