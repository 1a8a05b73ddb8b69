"""The models of a run, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from proxy.endpoint import Endpoint
from proxy.errors import SetupError
from proxy.tokens.chat import Model, SomeSampler


@dataclass(frozen=True)
class ModelSet(Generic[SomeSampler]):
    """Connected models, and the config that they came from. A cohort keeps one set from its start to its end."""

    config: Config[EnvConfig]
    by_name: Mapping[str, Model[SomeSampler]]

    def with_models(self, models: Mapping[str, Model]) -> "ModelSet":
        return ModelSet(self.config, {**self.by_name, **models})


def endpoints_of(config: Config[EnvConfig], names: Sequence[str]) -> dict[str, tuple[Endpoint, ...]]:
    """The endpoints of those among `names` that are models."""
    if config.env.policy != "model":
        names = [name for name in names if name != POLICY]
    if POLICY in names and not config.openai:
        raise SetupError(
            "No endpoint is given for the policy. Pass --openai.base_url URL --openai.model_name NAME, "
            "or a --config with an `openai` section."
        )
    every = {POLICY: config.openai, **config.models}
    return {name: every[name] for name in names if name in every}
