"""The pools behind a run's models, from first contact to close, across edits of the config."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.config.source import SHARED_BY_REPLICAS
from envs.run.models.checks import check_prices, check_shares
from envs.run.models.limits import check_fit, check_known_context, least_limit
from envs.run.models.model_set import ModelSet, endpoints_of
from envs.run.models.open_files import fit_open_files
from envs.run.models.tokenizers import Tokenizers
from proxy.calls import Messages
from proxy.endpoint import Endpoint
from proxy.errors import NoTokenizer, SetupError, TextOnly, Unreachable
from proxy.routing.budget import Budget
from proxy.routing.connect import check_tokenizers, connect_replicas
from proxy.routing.pool import Pool, close_all
from proxy.routing.replica import Replica
from proxy.tokens.chat import Model
from proxy.tokens.family import Family, stated_family

log = logging.getLogger(__name__)


class ModelPools:
    """A pool of replicas for each model that is connected, with the budget and the counts that they share."""

    def __init__(
        self,
        config: Config[EnvConfig],
        tokenizers: Tokenizers,
        barest_prompts: Callable[[Config[EnvConfig], str], Sequence[Messages]],
    ) -> None:
        """`barest_prompts` gives those of the model with a name."""
        self.current = ModelSet[Pool](config, {})
        # The pools of the current models, and those that older cohorts still use.
        self.open: list[Pool] = []
        self.budget = Budget(config.env.max_cost)
        self.counts: Counter[str] = Counter()
        self._tokenizers = tokenizers
        self._barest_prompts = barest_prompts
        self._trainer_limit = -1

    @property
    def policy(self) -> Model[Pool]:
        return self.current.by_name[POLICY]

    async def connect(self, config: Config[EnvConfig], names: Sequence[str], *, needs_ids: bool) -> None:
        """Make the models among `names` the current ones. If anything is wrong, the old ones stay as they are.

        The policy is sampled by ids wherever it can be, so that it plays as in training. Unless it `needs_ids`, it
        is otherwise sampled by text.
        """
        check_prices(config, names)
        check_shares(config, names)
        # An edit is taken up whole or not at all, while a run may start with some replicas down.
        need_all = config is not self.current.config
        models: dict[str, Model[Pool]] = {}
        regrouped: dict[Pool, list[Replica]] = {}
        opened: list[Replica] = []
        try:
            for name, endpoints in endpoints_of(config, names).items():
                old = self.current.by_name.get(name)
                if old and _is_same_model(name, old.sampler, endpoints):
                    kept, added = old.sampler.kept_and_added(endpoints)
                    expected = old.sampler.expected
                    new = await connect_replicas(name, added, wants_ids=old.by_ids, need_all=True, expected=expected)
                    opened += new
                    models[name], regrouped[old.sampler] = old, [*kept, *new]
                else:
                    model = await self._open_model(config.env, name, endpoints, needs_ids, need_all)
                    opened += model.sampler.replicas
                    models[name] = self._fitted(model, config)
                    warn_of_doubts(name, model.family)
                    if not model.template:
                        limit = least_limit(config.env, model.sampler)
                        await check_known_context(model, limit, self._barest_prompts(config, name))
        except BaseException:
            await close_all(opened)
            raise
        for pool, replicas in regrouped.items():
            pool.set_replicas(replicas)
            models[pool.name] = self.current.by_name[pool.name]  # A trainer may have changed its limit meanwhile.
        self.open += [model.sampler for model in models.values() if model.sampler not in self.open]
        self.current = ModelSet(config, models)
        fit_open_files(self.open)
        for model in models.values():
            _warn_of_a_mixture(model.sampler)

    def obey_trainer(self, max_token_len: int) -> None:
        """Keep the policy's rows within the trainer's limit too."""
        self._trainer_limit = max_token_len
        policy = self._fitted(self.policy, self.current.config)
        self.current = replace(self.current, by_name={**self.current.by_name, POLICY: policy})

    async def close_unused(self, in_play: Iterable[ModelSet]) -> None:
        used = {model.sampler for models in (self.current, *in_play) for model in models.by_name.values()}
        for pool in list(self.open):
            if pool in used:
                await pool.close_idle()
            else:
                self.open.remove(pool)
                await pool.close()

    async def close(self) -> None:
        for pool in self.open:
            await pool.close()

    async def _open_model(
        self, env: EnvConfig, name: str, endpoints: Sequence[Endpoint], needs_ids: bool, need_all: bool
    ) -> Model[Pool]:
        async def attempt(*, wants_ids: bool) -> Model[Pool]:
            replicas = await connect_replicas(name, endpoints, wants_ids=wants_ids, need_all=need_all)
            pool = Pool(name, replicas, env.endpoint_patience, self.budget, self.counts)
            try:
                return await model_of(pool, env, self._tokenizers)
            except BaseException:
                await pool.close()
                raise

        if name != POLICY or needs_ids:
            return await attempt(wants_ids=name == POLICY)
        try:
            return await attempt(wants_ids=True)
        except Unreachable:
            raise
        except SetupError as error:
            # With no tokenizer in sight, a fault of the server's token route is no reason to refuse its chat route.
            template = await asyncio.to_thread(self._tokenizers.of_policy)
            if template and not isinstance(error, TextOnly | NoTokenizer):
                raise
            model = await attempt(wants_ids=False)
            if not isinstance(error, TextOnly):
                log.warning("The policy is sent chat text, and so does not play as in training. %s", error)
        if not model.template and env.transcript != "fresh":
            log.info("The policy has no tokenizer, so each decision starts afresh. Set tokenizer_name to change that.")
        return model

    def _fitted(self, model: Model[Pool], config: Config[EnvConfig]) -> Model[Pool]:
        """The model with the least of its token limits, which the game must fit."""
        pool = model.sampler
        limit = least_limit(config.env, pool, self._trainer_limit)
        if model.template:
            check_fit(pool.name, model.template, model.max_reply_tokens, limit, self._barest_prompts(config, pool.name))
            pool.expected.context = limit.tokens if limit.source else 0
        return replace(model, token_limit=limit.tokens)


async def model_of(pool: Pool, env: EnvConfig, tokenizers: Tokenizers) -> Model[Pool]:
    """A connected pool as a model. An opponent has a template only where it is sampled by ids."""
    live = [replica for replica in pool.replicas if not replica.resting]
    entry, by_ids = pool.replicas[0].endpoint, live[0].uses_ids
    if any(replica.uses_ids != by_ids for replica in live):
        raise SetupError(f"Some replicas of {pool.name} take only text and some only ids. Use one kind.")
    served = pool.backends[0].model_name if by_ids else None
    uses_template = by_ids or pool.name == POLICY
    template = None
    if uses_template:
        template = await asyncio.to_thread(tokenizers.find, pool.name, entry, served)
    elif entry.tokenizer_name:
        with suppress(NoTokenizer):  # It only tells how the model thinks.
            template = await asyncio.to_thread(tokenizers.find, pool.name, entry)
    if template and by_ids:
        await check_tokenizers(pool.name, pool.replicas, template)
    family = template.family if template else stated_family(entry.family, env.template_kwargs)
    reply_tokens = entry.max_reply_tokens or env.max_reply_tokens
    return Model(
        pool,
        entry.sampling,
        reply_tokens,
        env.max_token_length,
        template if uses_template else None,
        family,
        by_ids,
        env.transcript == "append",
    )


def warn_of_doubts(name: str, family: Family) -> None:
    for doubt in family.doubts:
        log.warning("Of %s: %s.", name, doubt)


def _warn_of_a_mixture(pool: Pool) -> None:
    if len(served := dict.fromkeys(backend.model_name for backend in pool.backends)) > 1:
        log.warning(
            "The replicas of %s serve %s. Unless these are names of one model, its data is a mixture: "
            "give each other model an entry of its own under `models`.",
            *(pool.name, " and ".join(served)),
        )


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
