"""What makes two evaluations the same one, and what makes their scores comparable."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from envs.core.config.own_settings import public_names
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.evaluation_format import EVALUATION_FORMAT, EVALUATION_VERSION
from envs.core.prompt_styles import PromptStyles
from envs.core.record import Stored
from envs.core.spec import GameSpec
from proxy.endpoint import UNNAMED_MODEL
from proxy.redaction import is_secret

# What identifies a model. Not its address, keys, limits or prices: those may change between two sittings.
_OF_A_MODEL = ("model_name", "max_reply_tokens", "sampling", "reasoning_effort", "extra_body", "adapter", "weights_dir")
_PENALTIES = ("invalid_penalty", "length_penalty")


class Ruled(Stored):
    """An evaluation or a tournament, so far as it says how its matches are scored."""

    game: str
    rules: dict[str, Any]
    # A digest of the code of a reward of the user's own.
    reward_code: str | None = None


class Identity(Ruled):
    """What sets one evaluation apart: its game, rules, players and schedule. It is saved as evaluation.json."""

    format: Literal["turnhall.evaluation"] = EVALUATION_FORMAT
    version: int = EVALUATION_VERSION
    opponents: dict[str, list[Any]]
    policy: dict[str, Any]
    schedule: dict[str, Any]
    # It may grow from one sitting to the next.
    episodes: int
    # These are filled in once the policy has been connected. See corrections.py for `revision`.
    transcript: str | None = None
    tokenizer: str | None = None
    template_quirks: tuple[str, ...] = ()
    revision: int = 0
    # The bot that judges the policy's decisions, under `move_quality`.
    expert: dict[str, Any] | None = None

    @property
    def players(self) -> list[dict[str, Any]]:
        return [self.policy, *(player for lineup in self.opponents.values() for player in lineup)]


def identity_of(
    spec: GameSpec[Any],
    config: Config[EnvConfig],
    lineups: Mapping[str, Sequence[str]],
    styles: PromptStyles,
    origins: Mapping[str, str] | None = None,
) -> Identity:
    """The identity of a config's evaluation. `origins` names the function behind each player that is one."""
    env, player = config.env, partial(facts_of_player, spec, config, styles, origins=origins)
    seats = spec.seats_in(env) if env.training_seats == ("rotate",) else env.training_seats
    return Identity(
        game=spec.name,
        rules=rules_of(spec, config),
        opponents={label: [player(name) for name in lineup] for label, lineup in lineups.items()},
        policy=player(POLICY) | {"checkpoint_step": env.checkpoint_step},
        schedule={"seed": env.seed, "training_seats": list(seats)},
        episodes=env.eval_episodes,
        expert=_facts_of_bot(spec, spec.expert.name) if spec.expert and env.move_quality else None,
    )


def rules_of(spec: GameSpec[Any], config: Config[EnvConfig]) -> dict[str, Any]:
    public: dict[str, Any] = config.public(as_typed=False)
    return {name: value for name, value in public["env"].items() if name in (*spec.own_settings, *_PENALTIES)}


def facts_of_player(
    spec: GameSpec[Any],
    config: Config[EnvConfig],
    styles: PromptStyles,
    name: str,
    origins: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """What tells the bot or model of that name from any other."""
    env = dict(config.env)
    bot = env["policy"] if name == POLICY else name
    if origins and name in origins and name in spec.bots:
        return _facts_of_bot(spec, origins[name])
    if origins and name in origins:
        facts = {"model_name": origins[name], "max_reply_tokens": env["max_reply_tokens"]}
    elif bot in spec.bots and name not in config.models:
        return _facts_of_bot(spec, bot)
    else:
        public: dict[str, Any] = config.public(as_typed=False)
        entry = (public["openai"] if name == POLICY else public["models"][name])[0]
        facts = {key: entry[key] for key in _OF_A_MODEL}
        facts |= {"max_reply_tokens": entry["max_reply_tokens"] or env["max_reply_tokens"]}
        if stated := {part: value for part, value in entry["family"].items() if value not in (None, [])}:
            facts["family"] = stated
        # An inline opponent's name holds its URL, but not what a variable in that stands for.
        if entry["model_name"] == UNNAMED_MODEL or "$" in name.partition("@")[2]:
            facts["base_url"] = entry["base_url"]
    if name == POLICY:
        facts |= {key: env[key] for key in ("tokenizer_name", "max_token_length", "transcript", "checkpoint_step")}
    return facts | {"prompts": styles.of(config, name).hash, "chat_template_kwargs": config.env.template_kwargs}


def _facts_of_bot(spec: GameSpec[Any], name: str) -> dict[str, Any]:
    return {"bot": name, "revision": spec.bot_revisions.get(name, 1)}


def rule_differences(spec: GameSpec[Any], old: Ruled, new: Ruled) -> list[str]:
    """How two sets of rules differ. A setting that an earlier release lacked was then as its default is."""
    defaults = {
        name: to_jsonable_python(info.get_default(call_default_factory=True), serialize_unknown=True)
        for name, info in spec.config.model_fields.items()
        if name in (*spec.own_settings, *_PENALTIES) and not info.is_required()
    }
    if old.game != new.game:
        return list(differences("game", old.game, new.game))
    shown = public_names(spec.config)
    # An earlier release stored some settings that now count as secrets.
    before, now = ({k: v for k, v in each.rules.items() if k in shown or not is_secret(k, v)} for each in (old, new))
    unlike = list(differences("", defaults | before, defaults | now))
    if old.reward_code and new.reward_code and old.reward_code != new.reward_code and not unlike:
        return [f"the code of the reward {new.rules.get('scoring')} was edited"]
    return unlike


def differences(name: str, old: Any, new: Any) -> Iterator[str]:
    """A phrase for each place in which two values differ."""
    if (
        isinstance(old, list)
        and isinstance(new, list)
        and len(old) == len(new)
        and all(isinstance(i, dict) for i in old)
    ):
        for pair in zip(old, new, strict=True):
            yield from differences(name, *pair)
    elif isinstance(old, dict) and isinstance(new, dict) and ("bot" in old) == ("bot" in new):
        if "bot" in old:  # An earlier release stored no revision.
            old, new = ({"revision": 1} | each for each in (old, new))
        for key in {**old, **new}:
            yield from differences(f"{name}.{key}".lstrip("."), old.get(key), new.get(key))
    elif old != new:
        yield f"{name} is {_shown(old)} in one and {_shown(new)} in the other"


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_shown, value))
    if isinstance(value, dict):
        return str(value.get("bot") or value.get("model_name") or value)
    return "unset" if value is None else str(value)
