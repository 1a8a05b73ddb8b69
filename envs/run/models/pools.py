"""The pools behind a run's models, from first contact to close, across edits of the config."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from envs.core.config.schema import POLICY, Config, EnvConfig
from envs.core.config.source import SHARED_BY_REPLICAS
from envs.run.models.limits import check_fit, check_known_context, least_limit
from envs.run.models.model_set import (
    ModelSet,
    build_model,
    check_prices,
    check_shares,
    optional_template,
    seated_models,
)
from proxy.calls import Messages
from proxy.endpoint import Endpoint
from proxy.errors import SetupError, TextOnly
from proxy.routing.budget import Budget
from proxy.routing.connect import connect_replicas
from proxy.routing.pool import Pool, close_all
from proxy.routing.replica import Replica
from proxy.tokens.chat import Model
from proxy.tokens.template import ChatTemplate

log = logging.getLogger(__name__)


class ModelPools:
    def __init__(self, config: Config[EnvConfig], barest_prompts: Sequence[Messages]) -> None:
        self.model_set = ModelSet(config, {})
        self.pools: list[Pool] = []
        self._barest_prompts = barest_prompts
        self.budget = Budget(config.env.max_cost)
        self._trainer_limit = -1
        self._policy_by_ids = True
        self._policy_template: ChatTemplate | None = None
        self.counts: Counter[str] = Counter()

    @property
    def policy(self) -> Model:
        return self.model_set.by_name[POLICY]

    async def seat_any_policy(self, config: Config[EnvConfig], names: Sequence[str]) -> None:
        """For commands that train on no ids: by ids where it can be, to play as in training, else by text."""
        if config.env.policy == "model":
            self._policy_template = await asyncio.to_thread(optional_template, config)
        self._policy_by_ids = self._policy_template is not None
        try:
            await self.seat(config, names)
        except TextOnly:
            self._policy_by_ids = False
            await self.seat(config, names)
        if POLICY in self.model_set.by_name and not self.policy.template and config.env.transcript == "grow":
            log.info("The policy has no tokenizer, so each decision starts afresh. Set tokenizer_name to change that.")

    async def seat(self, config: Config[EnvConfig], names: Sequence[str]) -> None:
        """Make a model_set with the models among `names`. If anything is wrong, the old one stays as it is."""
        check_prices(config, names)
        check_shares(config, names)
        models: dict[str, Model] = {}
        regrouped: dict[Pool, list[Replica]] = {}
        opened: list[Replica] = []
        try:
            for name, endpoints in seated_models(config, names).items():
                old = self.model_set.by_name.get(name)
                if old and _is_same_model(name, old.pool, endpoints):
                    kept, added = old.pool.kept_and_added(endpoints)
                    new = await self._connect(name, added, old.by_ids, old.pool.replicas[0].context_needed)
                    opened += new
                    models[name], regrouped[old.pool] = old, [*kept, *new]
                else:
                    new = await self._connect(name, endpoints, self._policy_by_ids and name == POLICY, 0)
                    opened += new
                    pool = Pool(name, new, config.env.endpoint_patience, self.budget, self.counts)
                    template = self._policy_template if name == POLICY else None
                    model = await asyncio.to_thread(build_model, config.env, pool, template)
                    models[name] = self._fitted(model, config.env)
                    if not model.template:
                        await check_known_context(model, least_limit(config.env, pool), self._barest_prompts)
        except BaseException:
            await close_all(opened)
            raise
        for pool, replicas in regrouped.items():
            pool.set_replicas(replicas)
            models[pool.name] = self.model_set.by_name[pool.name]  # A trainer may have changed its limit meanwhile.
        self.pools += [model.pool for model in models.values() if model.pool not in self.pools]
        self.model_set = ModelSet(config, models)
        for name, model in models.items():
            if len(served := dict.fromkeys(backend.model_name for backend in model.pool.backends)) > 1:
                log.warning(
                    "The replicas of %s serve %s. Unless these are names of one model, its data is a mixture: "
                    "give each other model an entry of its own under `models`.",
                    *(name, " and ".join(served)),
                )

    def obey_trainer(self, max_token_len: int) -> None:
        self._trainer_limit = max_token_len
        policy = self._fitted(self.policy, self.model_set.config.env)
        self.model_set = replace(self.model_set, by_name={**self.model_set.by_name, POLICY: policy})

    async def close_unused(self, in_play: Iterable[ModelSet]) -> None:
        used = {model.pool for model_set in (self.model_set, *in_play) for model in model_set.by_name.values()}
        for pool in list(self.pools):
            if pool in used:
                await pool.close_idle()
            else:
                self.pools.remove(pool)
                await pool.close()

    async def close(self) -> None:
        for pool in self.pools:
            await pool.close()

    async def _connect(self, name: str, endpoints: Sequence[Endpoint], wants_ids: bool, context: int) -> list[Replica]:
        if not endpoints:
            return []
        is_edit = bool(self.model_set.by_name)
        return await connect_replicas(name, endpoints, wants_ids=wants_ids, need_all=is_edit, context_needed=context)

    def _fitted(self, model: Model, env: EnvConfig) -> Model:
        limit = least_limit(env, model.pool, self._trainer_limit)
        if model.template:
            check_fit(model.pool.name, model.template, model.max_reply_tokens, limit, self._barest_prompts)
            for replica in model.pool.replicas:
                replica.context_needed = limit.tokens if limit.source else 0
        return replace(model, token_limit=limit.tokens)


def _is_same_model(name: str, pool: Pool, endpoints: Sequence[Endpoint]) -> bool:
    """Whether an edit changes only a model's replicas, and so also holds for the cohorts in play."""
    before = [replica.endpoint for replica in pool.replicas]
    same_replies = all(getattr(before[0], key) == getattr(endpoints[0], key) for key in SHARED_BY_REPLICAS)
    same_names = {e.model_name for e in before} == {e.model_name for e in endpoints}
    if name == POLICY:
        if not (same_replies and same_names):
            raise SetupError(
                f"the policy's model_name, {', '.join(SHARED_BY_REPLICAS)} cannot change without a restart."
            )
        return True
    # The same name on wholly other servers is most likely another checkpoint.
    same_servers = {e.base_url for e in before} & {e.base_url for e in endpoints}
    same_requests = all(
        (e.extra_body, e.reasoning_effort) == (before[0].extra_body, before[0].reasoning_effort) for e in endpoints
    )
    return same_replies and same_names and bool(same_servers) and (same_requests or list(endpoints) == before)
