"""A whole config: `env`, which is flat for its user and made of parts inside, and the models."""

from functools import reduce
from operator import getitem
from typing import Any, Generic, Self, TypeVar

from pydantic import Field, JsonValue, PrivateAttr, model_validator

from envs.core.config.own_settings import public_names, taken_over
from envs.core.config.parts import (
    EvalSettings,
    ForkSettings,
    ImitationSettings,
    OutputSettings,
    PromptSettings,
    Replicas,
    ScoreSettings,
    SeatSettings,
    TrainingSettings,
    WorkerSettings,
)
from proxy.endpoint import Settings
from proxy.redaction import redacted


# The last base comes first in --help.
class EnvConfig(
    OutputSettings,
    WorkerSettings,
    TrainingSettings,
    EvalSettings,
    ImitationSettings,
    ForkSettings,
    ScoreSettings,
    PromptSettings,
    SeatSettings,
):
    """The `env` section of a config. A game subclasses this to add settings of its own."""

    # In the copy that `for_core` makes: the game's values of the settings that it has taken over.
    _set_aside: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        env = for_core(self)
        for name in ("max_num_workers", "total_steps"):
            if getattr(env, name) == 0:
                raise ValueError(f"{name} is 0, so nothing would be played; give 1 or more")
        stated = env.chat_template_kwargs.get("enable_thinking", env.thinking_mode)
        if "thinking_mode" in env.model_fields_set and stated != env.thinking_mode:
            raise ValueError("thinking_mode and chat_template_kwargs.enable_thinking disagree; keep one")
        if env.opponent_pool is not None and not any(lineup.weight for lineup in env.opponent_pool):
            raise ValueError("opponent_pool has no line-up with a positive weight; give one a weight above 0")
        if env.ray_address and not env.workers:
            raise ValueError("ray_address has no effect without workers; say how many")
        if env.discount != 1 and env.credit != "to_go":
            raise ValueError("discount has no effect without credit: to_go; set that too")
        if env.horizon and (why := self.why_only_the_end_scores()):
            raise ValueError(f"horizon needs a score that changes during the game, but {why}")
        if env.value_draws != EnvConfig.model_fields["value_draws"].default and env.credit != "value":
            raise ValueError("value_draws has no effect without credit: value; set that too")
        if env.credit == "value":
            if env.horizon:
                raise ValueError("credit: value forks at every decision, so it takes no horizon; take that out")
            if ":" in env.scoring:
                raise ValueError(
                    f"credit: value goes by the game's value, and never by your reward {env.scoring}; use to_go"
                )
            if why := self.why_no_value():
                raise ValueError(f"credit: value cannot be used, since {why}")
        return self

    def why_no_value(self) -> str | None:
        """For a game to override: the cause and the fix, if its value does not hold under these settings."""
        return self.why_only_the_end_scores()

    def why_only_the_end_scores(self) -> str | None:
        """For a game to override: the cause and the fix, if these settings score nothing but the final result."""
        return None

    @property
    def imitates(self) -> bool:
        """Whether `process` writes chat examples, and not groups."""
        return self.policy != "model" or self.imitation_top is not None


Env = TypeVar("Env", bound=EnvConfig)


def for_core(env: Env) -> Env:
    """The settings as the core reads them: where a game has taken a name over, ours has its default.

    A loaded config holds this copy, so that no code of ours can take a game's setting for its own.
    """
    if not (names := taken_over(type(env), EnvConfig)):
        return env
    defaults = {name: EnvConfig.model_fields[name].get_default(call_default_factory=True) for name in names}
    ours = env.model_copy(update=defaults)
    ours._set_aside = {name: getattr(env, name) for name in names}
    return ours


def for_game(env: Env) -> Env:
    """The settings as they were given, which is how the game is handed them."""
    return env.model_copy(update=env._set_aside) if env._set_aside else env


class Config(Settings, Generic[Env]):
    """A run's settings: the environment's, the policy's replicas, and those of any other models."""

    env: Env
    openai: Replicas = ()
    models: dict[str, Replicas] = Field(default_factory=dict)
    slurm: bool = False

    # By place, the paths and URLs that hold variables, as they were typed.
    _typed: dict[tuple[str | int, ...], Any] = PrivateAttr(default_factory=dict)

    def public(self, *, as_typed: bool = True) -> dict[str, JsonValue]:
        """The config less its secrets, for records and W&B. `as_typed`: with no variable filled in."""
        env = for_game(self.env).model_dump(mode="json")
        shown = redacted(env) | {name: env[name] for name in public_names(type(self.env)) if name in env}
        public: dict[str, Any] = {"env": shown, **redacted(self.model_dump(mode="json", exclude={"env"}))}
        for (*steps, name), text in self._typed.items() if as_typed else ():
            holder: Any = reduce(getitem, steps, public)  # type: ignore[arg-type]
            if name in holder:
                holder[name] = text
        return public
