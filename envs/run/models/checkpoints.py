"""The policy's checkpoints as models of their own."""

from collections.abc import Container, Sequence

from envs.core.config.names import EVERY_CHECKPOINT
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from proxy.checkpoints import BASE, step_of
from proxy.errors import SetupError
from proxy.routing.connect import checkpoints_on


def checkpoints_among(config: Config[EnvConfig], names: Sequence[str], bots: Container[str]) -> list[str]:
    """The names that stand for checkpoints of the policy. Raises SetupError if that has no endpoint to hold them."""
    found = [name for name in names if not (name == POLICY or name in config.models or name in bots)]
    if found and not config.openai:
        raise SetupError(
            f"{found[0]} is taken for a checkpoint of the policy, but that has no endpoint. "
            "Pass --openai.base_url URL --openai.model_name NAME, or name bots and entries of `models`."
        )
    return found


async def with_checkpoints(
    config: Config[EnvConfig], names: Sequence[str], bots: Container[str]
) -> tuple[Config[EnvConfig], list[str]]:
    """The names with step_N spelt out, and the config with an entry under `models` for each checkpoint among them."""
    every = []
    if EVERY_CHECKPOINT in checkpoints_among(config, names, bots):
        if not (every := await checkpoints_on(config.openai)):
            place = config.openai[0].weights_dir or config.openai[0].label
            raise SetupError(
                f"{place} holds no checkpoint named like step_100. Load the LoRA adapters under such names, "
                "or list entries of `models` in their place."
            )
        every = [name for name in (BASE, *every) if name not in names]
    names = [each for name in names for each in (every if name == EVERY_CHECKPOINT else [name])]
    entries = {
        name: tuple(
            entry.model_copy(
                update={"adapter": name, "tokenizer_name": config.env.tokenizer_name or entry.tokenizer_name}
            )
            for entry in config.openai
        )
        for name in checkpoints_among(config, names, bots)
    }
    return config.model_copy(update={"models": config.models | entries}), names


def step_named(name: str) -> int | None:
    return 0 if name == BASE else step_of(name)


def as_the_policy(config: Config[EnvConfig], name: str, opponents: Container[str]) -> Config[EnvConfig]:
    """The config in which the model or bot of that name is the policy, and has only the opponents beside it."""
    if name == POLICY:
        return config
    entries = config.models.get(name, ())
    env: dict[str, object] = {"policy": "model" if entries else name, "checkpoint_step": step_named(name)}
    if entries and entries[0].tokenizer_name:
        env["tokenizer_name"] = entries[0].tokenizer_name
    models = {other: entries for other, entries in config.models.items() if other in opponents}
    return config.model_copy(update={"env": config.env.model_copy(update=env), "openai": entries, "models": models})
