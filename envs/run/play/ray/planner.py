"""The run's pools and models, as plain data from which a worker makes its own."""

import copy
import itertools
import pickle
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import SecretStr

from envs.run.models.model_set import ModelSet
from envs.run.models.pools import ModelPools
from envs.run.play.ray.messages import HEARTBEAT_SECONDS, ModelPlan, ModelSetPlan, PoolPlan
from proxy.endpoint import Endpoint
from proxy.errors import SetupError
from proxy.routing.pool import Pool
from proxy.routing.replica import Replica
from proxy.tokens.template import ChatTemplate


class Planner:
    """The maker of the plans that workers are sent. It gives each pool and each template a number to go by."""

    def __init__(self, model_pools: ModelPools) -> None:
        self._model_pools = model_pools
        # The chat templates, pickled, by number.
        self.templates: dict[int, bytes] = {}
        self._numbers: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._count = itertools.count()
        self._keys: WeakKeyDictionary[Replica, str] = WeakKeyDictionary()
        self._plans: dict[int, PoolPlan] = {}
        self._planned_for: ModelSet[Pool] | None = None
        self._salts: list[str] = []
        self._planned_at = 0.0

    def pools(self) -> dict[int, PoolPlan]:
        """The plan of each open pool, by number. It is the very same object for as long as nothing changes."""
        model_set, now = self._model_pools.current, time.monotonic()
        salts = [pool.expected.cache_salt for pool in self._model_pools.open]
        if model_set is not self._planned_for or salts != self._salts or now - self._planned_at >= HEARTBEAT_SECONDS:
            plans = {self._number(pool): self._plan(pool) for pool in self._model_pools.open}
            self._plans = self._plans if plans == self._plans else plans
            self._planned_for, self._salts, self._planned_at = model_set, salts, now
        return self._plans

    def plan_of(self, models: ModelSet[Pool]) -> ModelSetPlan:
        plans = {}
        for name, model in models.by_name.items():
            settings = {key: value for key, value in vars(model).items() if key not in ("sampler", "template")}
            plans[name] = ModelPlan(self._number(model.sampler), self._template_number(model.template), settings)
        return ModelSetPlan(dict(models.config), plans)

    def _number(self, shared: object) -> int:
        if shared not in self._numbers:
            self._numbers[shared] = next(self._count)
        return self._numbers[shared]

    def _template_number(self, template: ChatTemplate | None) -> int | None:
        number = self._number(template) if template else None
        if number is not None and number not in self.templates:
            self.templates[number] = pickle.dumps(template)
        return number

    def _plan(self, pool: Pool) -> PoolPlan:
        first = pool.replicas[0]
        adapters = tuple(replica.backend.adapter if replica.backend else None for replica in pool.replicas)
        endpoints = tuple(map(self._with_key, pool.replicas))
        expected = copy.deepcopy(replace(pool.expected, template=None))
        template = self._template_number(pool.expected.template)
        return PoolPlan(pool.name, endpoints, first.wants_ids, expected, template, adapters)

    def _with_key(self, replica: Replica) -> Endpoint:
        """A replica's endpoint with the key itself in it, in place of a file or a variable."""
        # The file may be caught half rewritten; the old key stands until a whole one is there.
        with suppress(SetupError):
            self._keys[replica] = replica.endpoint.read_key()
        key = SecretStr(self._keys.get(replica, ""))
        return replica.endpoint.model_copy(update={"api_key": key, "api_key_env": None, "api_key_file": None})
