"""Configs as people write them, Atropos's among them."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Any, Literal

import atroposlib
import pytest
from atroposlib.envs.base import BaseEnvConfig
from atroposlib.envs.server_handling.server_baseline import APIServerConfig
from pydantic import create_model
from ruamel.yaml import YAML

from envs import SetupError
from envs.core.config.atropos import UNUSED, expand_hosts
from envs.core.config.source import ConfigSource
from envs.core.shipped import CONFIGS
from envs.diplomacy.spec import SPEC
from envs.external import spec as external

CLEAN = """\
env:
  training_power: FRANCE
  opponent_models: [dumbbot]
  group_size: 8
openai:
  - {base_url: "http://gpu1:9004/v1", model_name: m, server_type: vllm}
"""


def load(content, **flags):
    path = Path("config.yaml")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return ConfigSource(SPEC, path, flags).load().config


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("FRANCE", "france").replace("dumbbot", "DumbBot").replace("vllm", "vLLM"),
        CLEAN.replace("/v1", "/v1/"),
        CLEAN.replace("/v1", ""),
        CLEAN.replace("  - {", "  {").replace("[dumbbot]", "dumbbot"),
        CLEAN.replace("training_power: FRANCE", "training_seats: [FRANCE]").replace("8", '"8"'),
        f"---\n# mine\n{CLEAN}models:\n\n",
    ],
)
def test_a_config_as_people_save_it_is_the_clean_one(variant):
    assert load(variant) == load(CLEAN)


def test_flags_beat_the_file_under_either_name():
    flags = {"env.training_seats": "italy,Turkey", "openai.model_name": "x", "openai.sampling.top_p": "0.5"}
    config = load(CLEAN, **flags)
    assert (config.env.training_seats, config.env.group_size) == (("ITALY", "TURKEY"), 8)
    assert (config.openai[0].model_name, config.openai[0].sampling.top_p) == ("x", 0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("group_size", "groupsize"), "env.groupsize: unknown setting. Did you mean group_size?"),
        (CLEAN.replace("model_name", "modelname"), r"openai\[0\].modelname.*Did you mean model_name"),
        (CLEAN + "group_size: 2", "It belongs under env"),
        (CLEAN.replace("model_name", "temperature: 1, model_name"), "It belongs under sampling"),
        (CLEAN.replace("FRANCE", "FRANC"), "no power named 'FRANC'. Did you mean FRANCE"),
        (CLEAN.replace("dumbbot", "dumbot"), "no bot or model named 'dumbot'. Did you mean dumbbot"),
        (CLEAN.replace("size: 8", "size: 0"), "env.group_size: Input should be greater than or equal to 1"),
        (CLEAN.replace("size: 8", "size: 8\n  group_size: 4"), "line 5.*duplicate key"),
        (CLEAN.replace("size: 8", "size: 8\n  training_seats: ITALY"), "two names"),
        (CLEAN.replace("size: 8", "size: 8\n  scoring: squares"), "Choose from: centers, sum_of_squares"),
        (CLEAN.replace("size: 8", "size: 8\n  invalid_penalty: .nan"), "finite"),
        (CLEAN.replace("  group", "\tgroup"), "line 4.*indent with spaces"),
        (CLEAN.replace("http://", ""), "write a whole URL"),
        (CLEAN + "models: {hold: {base_url: 'http://h'}}", "taken by the policy or a bot"),
        (CLEAN + "  - {base_url: 'http://h', max_reply_tokens: 9}", "replicas differ in max_reply_tokens"),
        ("openai: {model_name: m}", "give a base_url"),
        ("openai: http://h", "one entry with a base_url"),
        ("- a\n- b", "is not a config"),
        ("env: caf\xe9".encode("latin-1"), "Save it as UTF-8"),
        ("#" * 300_000, "too large"),
        ("env: " + "[" * 5000, "levels"),
        ("a: &a [*a]", "levels"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "values"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_config_names_its_cause(content, message):
    with pytest.raises(SetupError, match=message):
        load(content)


@pytest.mark.parametrize(
    "content",
    [
        "openai: {base_url: 'http://h', apikey: sk-secret}",
        "openai: {base_url: 'http://h', api_key_env: sk-secret}",
        "openai: {base_url: 'http://me:sk-secret@h/v1'}",
        "openai: {base_url: 'http://h:sk-secret'}",
        "openai: {base_url: 'http://h', api_key: [sk-secret]}",
        "openai:\n  api_key: sk-secret\n  api_key: sk-secret",
        "openai:\n  api_key: 'sk-secret\n",
        "openai:\n  api_key: *sk-secret\n",
        "env: {opponent_models: ['opnai/m@http://h#sk-secret']}",
        "env: {opponent_models: ['opnai:m@http://h#sk-secret']}",
        "env: {opponent_models: ['openai:m@http://h?key=sk-secret']}",
    ],
)
def test_no_error_quotes_a_key(content):
    with pytest.raises(SetupError) as error:
        load(content)
    assert "sk-secret" not in str(error.value)


def test_an_inline_opponent_keeps_its_key_out_of_every_name():
    config = load(
        "env: {opponent_models: ['openai:org/m:8b@http://gpu9:9005/v1#sk-secret']}\n"
        "models: {idle: {base_url: 'http://h', api_key_env: gsk_secret}}\n"
        "openai: {base_url: 'http://h', api_key: sk-secret, extra_body: {access_token: sk-secret, max_tokens: 3}}"
    )
    (name,) = config.env.opponent_models
    assert (config.models[name][0].model_name, config.models[name][0].read_key()) == ("org/m:8b", "sk-secret")
    assert "sk-secret" not in f"{config.public()}{config}"
    assert "gsk_secret" not in str(config.public())
    assert config.public()["openai"][0]["extra_body"] == {"max_tokens": 3}


def test_every_field_of_atropos_is_honoured_or_explained(caplog):
    own = {"env_name": "d", "max_game_turns": 3, "win_bonus": 2, "eval_episodes": 1, "start_diplomacy_server": True}
    server = APIServerConfig(base_url="http://gpu1:9004/v1").model_dump(mode="json")
    env = BaseEnvConfig(max_reasoning_tokens=2000).model_dump(mode="json") | own
    YAML().dump({"env": env, "openai": [server, server], "slurm": False, "testing": False}, Path("atropos.yaml"))
    config = ConfigSource(SPEC, Path("atropos.yaml")).load().config
    for name, value in env.items():
        if name not in UNUSED["env"] and name != "thinking_mode":
            assert config.public()["env"][name] == value
        elif value is not None and name != "thinking_mode":
            assert caplog.text.count(f"env.{name} has no use here") == 1
    assert caplog.text.count("openai.health_check has no use here") == 1
    assert config.env.template_kwargs == {"enable_thinking": True}


def test_slurm_hosts_become_replicas(monkeypatch):
    for name, value in {"SLURM_JOB_NODELIST": "gpu[08-10]", "NUM_TRAINING_NODES": "1", "INFER_TP": "4"}.items():
        monkeypatch.setenv(name, value)
    config = load(CLEAN + "slurm: true")
    assert [entry.base_url for entry in config.openai] == [
        f"http://{host}:{port}/v1" for host in ("gpu09", "gpu10") for port in (9000, 9001)
    ]
    monkeypatch.setenv("SLURM_JOB_NODELIST", "gpu08")
    assert load(CLEAN + "slurm: true").openai == load(CLEAN).openai
    assert expand_hosts("a[1-2]-b[7,09],login") == ["a1-b7", "a1-b09", "a2-b7", "a2-b09", "login"]


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("diplomacy-*.yaml")), ids=lambda path: path.stem)
def test_the_shipped_configs_load_with_nothing_unused(path, caplog):
    config = ConfigSource(SPEC, path).load().config
    assert config.env.template_kwargs["enable_thinking"] == path.stem.endswith("thinking")
    assert caplog.text == ""


def test_text_for_a_server_or_a_template_keeps_its_spaces():
    config = load(
        '{env: {chat_template_kwargs: {a: " b "}}, openai: {base_url: " http://h ", extra_body: {stop: "\\n"}}}'
    )
    assert (config.env.chat_template_kwargs, config.openai[0].extra_body) == ({"a": " b "}, {"stop": "\n"})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("env: {chat_template_kwargs: {enable_thinking: no}}", {"enable_thinking": False}),
        ("env: {chat_template_kwargs: {enable_thinking: 'false'}}", {"enable_thinking": False}),
        (
            "env: {chat_template_kwargs: {a: On, b: 'no', c: 1.50, d: None}}",
            {"a": True, "b": "no", "c": 1.5, "d": None},
        ),
        ("env: {chat_template_kwargs: {add_bos_token: false, end_token: 7}}", {"add_bos_token": False, "end_token": 7}),
        ("env: {chat_template_kwargs: {stop: [no, 7], day: 2026-01-02}}", {"stop": ["no", 7], "day": "2026-01-02"}),
    ],
)
def test_a_template_s_variables_mean_what_was_typed(typed, meant):
    assert repr(load(typed).env.chat_template_kwargs) == repr(meant)


@pytest.mark.parametrize(
    "text", ["0012345", "3.10", "1e5", "0x1F", "1_000", "true", "no", "2026-01-02", "1:30", ".inf"]
)
def test_keys_and_names_are_never_numbers(text):
    config = load(
        f"env:\n  wandb_name: {text}\n  opponent_pool:\n  - {text}\n  eval_opponents:\n  - {text}\n"
        f"models:\n  {text}:\n    base_url: http://h\n    model_name: {text}\n    api_key: {text}\n"
        f"    headers:\n      X-Id: {text}\n    extra_body:\n      api_key: {text}\n"
    )
    (entry,) = config.models[text]
    names = config.env.wandb_name, *config.env.training_opponents, *config.env.eval_opponents[text], entry.model_name
    assert {*names, entry.read_key(), entry.headers["X-Id"].get_secret_value()} == {text}
    assert entry.extra_body["api_key"] == (True if text == "true" else text)


def test_numbers_none_and_merges_keep_their_meaning():
    config = load(
        "env: {total_steps: 1e3, horizon: None, opponent_models: None, reasoning_effort: None, use_wandb: off}\n"
        "openai: [&a {base_url: 'http://h', api_key: None, timeout: 1.50, weight: 1.0}, {<<: *a, timeout: 2}]\n"
        "models: None"
    )
    env = config.env
    assert (env.total_steps, env.horizon, env.opponent_models, env.reasoning_effort) == (1000, None, None, "none")
    assert [(entry.read_key(), entry.timeout) for entry in config.openai] == [("", 1.5), ("", 2)] and not env.use_wandb


def test_variables_are_filled_into_paths_urls_and_keys_and_stored_as_typed(monkeypatch):
    for name, value in {"HOME": "/home/me", "HOST": "gpu1", "KEY": "sk-secret", "URL": "http://gpu2"}.items():
        monkeypatch.setenv(name, value)
    config = load(
        "env:\n  game_logs_dir: $HOME/logs\n  wandb_name: ${KEY}\n  opponent_models: openai:m@${URL}#${KEY}\n"
        "openai:\n- base_url: http://${HOST}:9004\n  api_key: ${KEY}\n  extra_body: {token: $KEY, note: '${KEY}'}\n"
        "- {base_url: 'http://h', api_key: 'pa$KEY$${KEY}'}"
    )
    (first, second), ((rival,),) = config.openai, config.models.values()
    assert (config.env.game_logs_dir, first.base_url) == (Path("/home/me/logs"), "http://gpu1:9004/v1")
    assert [entry.read_key() for entry in (first, rival, second)] == ["sk-secret", "sk-secret", "pa$KEY${KEY}"]
    assert (first.extra_body, rival.base_url) == ({"token": "sk-secret", "note": "${KEY}"}, "http://gpu2/v1")
    stored = config.public()
    assert (stored["env"]["game_logs_dir"], stored["openai"][0]["base_url"]) == ("$HOME/logs", "http://${HOST}:9004")
    assert "sk-secret" not in str(stored)


def test_a_harness_s_command_stays_as_typed():
    Path("config.yaml").write_text("env:\n  command: [sh, -c, 'echo ${UNSET}', 1.10, true, None]")
    command = ConfigSource(external.SPEC, Path("config.yaml")).load().config.env.command
    assert command == ("sh", "-c", "echo ${UNSET}", "1.10", "true", "None")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("openai: {base_url: 'http://h', api_key: '${NO_SUCH}'}", r"openai\[0\].api_key: .* NO_SUCH is empty or unset"),
        ("env: {game_logs_dir: $NO_SUCH/logs}", "env.game_logs_dir: .* NO_SUCH is empty or unset"),
        ("env: {game_logs_dir: '${NO_SUCH:-x}/logs'}", "with no default"),
        ("openai: {base_url: 'http://h', sampling: {seed: 42}}", "drawn from env.seed"),
        ("env: {chat_template_kwargs: {enable_thinking: maybe}}", "valid boolean"),
        ("a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12)), "values"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_cannot_be_meant_names_its_fix(content, message):
    with pytest.raises(SetupError, match=message):
        load(content)


def test_atropos_s_example_configs_load():
    paths = list(Path(atroposlib.__file__).parents[1].glob("example_trainer/configs/*.yaml"))
    assert paths and all(ConfigSource(SPEC, path).load().config.env.group_size == 8 for path in paths)


Mode = Enum("Mode", {"OFF": "off", "ON": "on"})


@pytest.mark.parametrize(
    ("kind", "typed", "meant"),
    [
        (Mode, "off", Mode.OFF),
        (Mapping[str, str], "{norway: NO}", {"norway": "NO"}),
        (str | int, "no", "no"),
        (int | str, "7", 7),
        (list, "[1]", [1]),
        (tuple[()], "[]", ()),
        (tuple[str, Any], "[a, 3]", ("a", 3)),
        (Literal[1, 2], "1", 1),
        (str, "None", "None"),
    ],
)
def test_a_game_s_own_setting_of_any_type(kind, typed, meant):
    spec = replace(SPEC, config=create_model("Own", __base__=SPEC.config, end_token=(kind, ...)))
    Path("config.yaml").write_text(f"env:\n  end_token: {typed}")
    assert ConfigSource(spec, Path("config.yaml")).load().config.env.end_token == meant
