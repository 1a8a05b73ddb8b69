"""The players of a run, connected and checked."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envs.core.config.schema import POLICY, Config, EnvConfig
from proxy.endpoint import Endpoint
from proxy.errors import SetupError
from proxy.routing.pool import Pool
from proxy.tokens.chat import Model
from proxy.tokens.template import ChatTemplate, load_tokenizer

# Fields of a token request that are ours to set, so that rows stay exact.
_OUR_FIELDS = ("prompt", "input_ids", "max_tokens", "n_predict", "n", "logprobs", "echo", "stream")
# Fields that make a server draw from, or report, another distribution than the model's own.
_CONSTRAINTS = (
    *("structured_outputs", "response_format", "grammar", "json_schema", "regex", "ebnf"),
    *("logit_bias", "allowed_token_ids", "bad_words", "min_tokens"),
)


@dataclass(frozen=True)
class ModelSet:
    """The config and the models that a cohort keeps from its start to its end."""

    config: Config[EnvConfig]
    by_name: Mapping[str, Model]


def seated_models(config: Config[EnvConfig], names: Sequence[str]) -> dict[str, tuple[Endpoint, ...]]:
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


def build_model(env: EnvConfig, pool: Pool, template: ChatTemplate | None = None) -> Model:
    """A model that is sampled by ids gets its own template if none is given."""
    live = [replica for replica in pool.replicas if not replica.resting]
    endpoint = pool.replicas[0].endpoint
    if len({replica.uses_ids for replica in live}) > 1:
        raise SetupError(f"Some replicas of {pool.name} take only text and some only ids. Use one kind.")
    if live[0].uses_ids and not template:
        own = env.tokenizer_name if pool.name == POLICY else None
        name = own or endpoint.tokenizer_name or pool.backends[0].model_name
        template = _shared_template(name, json.dumps(env.template_kwargs))
    reply_tokens = endpoint.max_reply_tokens or env.max_reply_tokens
    return Model(
        pool, endpoint.sampling, reply_tokens, env.max_token_length, template, env.template_kwargs, live[0].uses_ids
    )


@cache
def _shared_template(tokenizer_name: str, kwargs: str) -> ChatTemplate:
    """One for all the models that edits bring, since each has a cache, and every worker keeps a copy."""
    return ChatTemplate(load_tokenizer(tokenizer_name), json.loads(kwargs))


def optional_template(config: Config[EnvConfig]) -> ChatTemplate | None:
    """The policy's, for commands that can do without. Only a tokenizer that was asked for by name must load."""
    env, entry = config.env, config.openai[0] if config.openai else None
    if name := env.tokenizer_name or (entry and entry.tokenizer_name):
        return ChatTemplate(load_tokenizer(name), env.template_kwargs)
    # A hosted model's name has no owner in front, and is not worth a request to the hub.
    if entry and ("/" in entry.model_name or Path(entry.model_name).is_dir()):
        with suppress(SetupError):
            return ChatTemplate(load_tokenizer(entry.model_name), env.template_kwargs)
    return None


def check_prices(config: Config[EnvConfig], names: Sequence[str]) -> None:
    entries = [entry for endpoints in seated_models(config, names).values() for entry in endpoints]
    if (
        entries
        and config.env.max_cost is not None
        and not any(e.input_price_per_million or e.output_price_per_million for e in entries)
    ):
        raise SetupError(
            "max_cost is set, but no model in play has a price, so it would never be reached. "
            "Give input_price_per_million and output_price_per_million in their entries."
        )


def check_shares(config: Config[EnvConfig], names: Sequence[str]) -> None:
    """Every worker needs a slot of each replica, in each lane."""
    env = config.env
    for name, endpoints in seated_models(config, names).items():
        for entry in endpoints:
            lanes = {"num_max_requests_at_once": entry.slots, "num_requests_for_eval": entry.num_requests_for_eval}
            for setting, slots in lanes.items():
                if slots < env.workers:
                    raise SetupError(
                        f"{setting} is {slots} for {name} at {entry.label}, too few for {env.workers} workers to "
                        "share. Raise it, or lower env.workers."
                    )
            if entry.weights_dir and env.ray_address:
                raise SetupError(
                    f"The workers at ray_address cannot see the weights_dir of {name}. Put that model on a server."
                )


def check_trainable(endpoints: Sequence[Endpoint]) -> None:
    sampling = endpoints[0].sampling.model_dump(exclude={"seed"})
    if left_out := [name for name, value in sampling.items() if value is None]:
        raise SetupError(
            f"openai.sampling.{left_out[0]} is null, so the server would choose it, unknown to the trainer. "
            "Give it a value, or take it out."
        )
    if sampling["temperature"] == 0:
        raise SetupError("openai.sampling.temperature is 0, so a cohort's matches would be alike. Raise it.")
    for endpoint in endpoints:
        if ours := [name for name in endpoint.extra_body if name in (*sampling, "seed", *_OUR_FIELDS)]:
            raise SetupError(
                f"openai.extra_body sets {ours[0]}, which training must control. "
                "Take it out; sampling and max_reply_tokens are the places for such settings."
            )


def logprob_doubts(model: Model) -> list[str]:
    """The settings under which the server's logprobs are not those that a trainer would compute."""
    doubts = []
    if model.sampling.temperature != 1:
        for fix in dict.fromkeys(backend.temperature_fix for backend in model.pool.backends):
            if fix:
                doubts.append(
                    f"The policy samples at temperature {model.sampling.temperature}, but its server reports "
                    f"logprobs from before the temperature, so the trainer's ratios will be off: {fix}."
                )
    return doubts + list(filter(None, [reshaping_doubt(model)]))


def reshaping_doubt(model: Model) -> str | None:
    reshaped = model.sampling.reshaped_by()
    for replica in model.pool.replicas:
        extra = replica.endpoint.extra_body
        nested = extra.get("sampling_params")
        reshaped += [name for name in _CONSTRAINTS if name in extra or (isinstance(nested, dict) and name in nested)]
    if not reshaped:
        return None
    return (
        f"With {', '.join(dict.fromkeys(reshaped))} the policy does not sample from the distribution that "
        "the trainer computes logprobs of. For exact data, take that out of its entry."
    )
