"""An arena's models: the config's, connected when they are first needed, and the user's callables."""

import asyncio
from collections.abc import Iterable, Mapping

from envs.core.config.parts import POLICY
from envs.run.assembly import Assembly
from envs.run.models.limits import Limit, check_fit
from envs.run.models.model_set import ModelSet, endpoints_of
from envs.run.models.pools import warn_of_doubts
from proxy.callables import CallableSampler, Policy
from proxy.endpoint import FamilySettings, Sampling
from proxy.errors import SetupError
from proxy.tokens.chat import Model
from proxy.tokens.family import stated_family
from proxy.tokens.template import ChatTemplate


class ArenaModels:
    """An arena's models, as a `ModelSet` for each call. Every callable has the policy's `template` and limits."""

    def __init__(self, assembly: Assembly, template: ChatTemplate | None) -> None:
        config = assembly.config
        self._assembly = assembly
        self._template = template
        self._reply_tokens = (config.openai and config.openai[0].max_reply_tokens) or config.env.max_reply_tokens
        self._fits = False
        self._connecting: asyncio.Event | None = None

    async def named(self, names: Iterable[str], callables: Mapping[str, Policy]) -> ModelSet:
        """The models among `names`. One that is among `callables` is played by that function."""
        assembly, config = self._assembly, self._assembly.config
        others = [name for name in names if name not in callables]
        if POLICY in others and config.env.policy == "model" and not config.openai:
            raise SetupError("There is no policy. Pass one, or give the config an `openai` section or an env.policy.")
        while missing := [name for name in endpoints_of(config, others) if name not in assembly.pools.current.by_name]:
            await self._connect(missing)
        return assembly.pools.current.with_models({name: self._model(name, each) for name, each in callables.items()})

    async def _connect(self, names: list[str]) -> None:
        """Connect models, or wait while another call does. A lock would let waiters go singly, and split a batch."""
        if self._connecting:
            await self._connecting.wait()
            return
        self._connecting = connecting = asyncio.Event()
        try:
            await self._assembly.connect(names)
        finally:
            self._connecting = None
            connecting.set()

    def _model(self, name: str, function: Policy) -> Model:
        runner, template = self._assembly.runner, self._template
        env = runner.env
        if template and not self._fits:
            limit = Limit(env.max_token_length, "env.max_token_length")
            check_fit(name, template, self._reply_tokens, limit, runner.barest_prompts)
            warn_of_doubts(name, template.family)
            self._fits = True
        sampler = CallableSampler(name, function, template, runner.pacer.gather_asks)
        family = template.family if template else stated_family(FamilySettings(), env.template_kwargs)
        limits, appends = (self._reply_tokens, env.max_token_length), env.transcript == "append"
        return Model(sampler, Sampling(), *limits, template, family, bool(template), appends)
