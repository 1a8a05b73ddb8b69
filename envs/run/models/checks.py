"""What is checked of a config's models before they play."""

from collections.abc import Sequence

from envs.core.config.schema import Config, EnvConfig
from envs.run.models.model_set import endpoints_of
from proxy.endpoint import Endpoint
from proxy.errors import SetupError
from proxy.routing.pool import Pool
from proxy.tokens.chat import Model

# Fields of a token request that are ours to set, so that rows stay exact.
_OUR_FIELDS = ("prompt", "input_ids", "max_tokens", "n_predict", "n", "logprobs", "echo", "stream")
# Fields that make a server draw from, or report, another distribution than the model's own.
_CONSTRAINTS = (
    *("structured_outputs", "response_format", "grammar", "json_schema", "regex", "ebnf"),
    *("logit_bias", "allowed_token_ids", "bad_words", "min_tokens"),
)


def has_prices(config: Config[EnvConfig], names: Sequence[str]) -> bool:
    entries = [entry for endpoints in endpoints_of(config, names).values() for entry in endpoints]
    return any(entry.input_price_per_million or entry.output_price_per_million for entry in entries)


def check_prices(config: Config[EnvConfig], names: Sequence[str]) -> None:
    """Refuse a max_cost where no model in play has a price."""
    if config.env.max_cost is not None and endpoints_of(config, names) and not has_prices(config, names):
        raise SetupError(
            "max_cost is set, but no model in play has a price, so it would never be reached. "
            "Give input_price_per_million and output_price_per_million in their entries."
        )


def check_shares(config: Config[EnvConfig], names: Sequence[str]) -> None:
    """Refuse endpoints that the workers cannot share: each needs a slot of every replica, in each lane."""
    env = config.env
    for name, endpoints in endpoints_of(config, names).items():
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
    """Refuse settings of the policy's under which its rows could not be trained on."""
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


def logprob_doubts(model: Model[Pool]) -> list[str]:
    """A warning for each setting under which the server's logprobs are not those that a trainer would compute."""
    doubts = []
    if model.sampling.temperature != 1:
        for fix in dict.fromkeys(backend.temperature_fix for backend in model.sampler.backends):
            if fix:
                doubts.append(
                    f"The policy samples at temperature {model.sampling.temperature}, but by default its server "
                    f"reports logprobs from before the temperature, which puts the trainer's ratios off: {fix}. "
                    "`doctor` tells whether that is done."
                )
    return doubts + list(filter(None, [reshaping_doubt(model)]))


def reshaping_doubt(model: Model[Pool]) -> str | None:
    """A warning, if settings such as top_p or a grammar change the distribution that the policy samples from."""
    reshaped = model.sampling.reshaped_by()
    for replica in model.sampler.replicas:
        extra = replica.endpoint.extra_body
        nested = extra.get("sampling_params")
        reshaped += [name for name in _CONSTRAINTS if name in extra or (isinstance(nested, dict) and name in nested)]
    if not reshaped:
        return None
    return (
        f"With {', '.join(dict.fromkeys(reshaped))} the policy does not sample from the distribution that "
        "the trainer computes logprobs of. For exact data, take that out of its entry."
    )
