import re

import pytest
from transformers import AutoTokenizer

from envs.cli.doctor import doctor
from envs.diplomacy.spec import SPEC
from proxy.tokens.loading import load_tokenizer
from tests.support.fake_endpoint import MODEL
from tests.support.runs import load, play, records
from tests.support.servers import RolloutServer, dead_url


@pytest.fixture(scope="module")
def trainer():
    server = RolloutServer().start()
    server.register_trainer(batch_size=64)
    yield server
    server.stop()


@pytest.fixture
def examine(trainer, capsys):
    async def examine(policy, **env):
        status = await doctor(SPEC, load(policy, **{"rollout_server_url": trainer.url, **env}).config)
        return status, capsys.readouterr().out

    return examine


async def test_a_sound_set_up_passes_and_its_forecast_is_near_the_truth(fake, examine):
    settings = {"models": {"rival": fake("openai").entry()}, "opponent_models": "rival,hold"}
    status, out = await examine([fake().entry(), fake("atropos").entry()], **settings)
    assert status == 0 and "FAIL" not in out
    for check, times in {"model": 3, "decision": 3, "context": 3, "ids": 2, "tokenizer": 2, "logprobs": 2}.items():
        assert len(re.findall(rf"^{check} +(ok|warn)", out, re.MULTILINE)) == times
    await play(fake().entry(), **settings)
    for model in ("policy", "rival"):
        calls = [call for record in records() for call in record.calls if call.model == model]
        expected = re.search(rf"{model}: ([\d,]+) calls.* ([\d,]+) prompt tokens", out).groups()
        truth = len(calls), sum(call.prompt_tokens for call in calls)
        assert [int(number.replace(",", "")) for number in expected] == pytest.approx(truth, rel=0.3)


async def test_each_failure_comes_with_its_fix(fake, examine):
    models = {
        "dead": {"base_url": dead_url()},
        "misnamed": fake().entry(model_name="other"),
        "mute": fake("openai", reply=lambda prompt, rng: "No.").entry(),
        "cramped": fake("vllm", context=900).entry(),
    }
    status, out = await examine([fake(context=1000).entry(), fake("openai").entry()], models=models, group_size=3)
    failures = re.findall(r"^(\w+) +FAIL", out, re.MULTILINE)
    assert (status, failures) == (1, ["context", "model", "model", "model", "decision", "context", "batch"])
    text = " ".join(out.split())
    for fix in (
        "lower max_reply_tokens",
        "text-only",
        "correct base_url",
        "set model_name",
        "stronger",
        "multiple of 3",
    ):
        assert fix in text


async def test_another_model_s_tokenizer_and_a_missing_server_are_found(fake, examine):
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    tokenizer.chat_template = load_tokenizer(MODEL).chat_template
    tokenizer.save_pretrained("other")
    nowhere = dead_url()
    _, out = await examine(fake().entry(), tokenizer_name="other", rollout_server_url=nowhere)
    assert re.findall(r"^(\w+) +FAIL", out, re.MULTILINE) == ["tokenizer", "server"]


async def test_a_slow_server_is_a_warning_and_can_be_given_longer(fake, examine, monkeypatch):
    monkeypatch.setattr("proxy.routing.server._PROBE_SECONDS", 0.01)
    policy = fake()
    policy.delay = lambda: 600
    status, out = await examine(policy.entry(), doctor_timeout=8)
    assert status == 0 and re.search(r"^model +warn", out, re.MULTILINE) and "--env.doctor_timeout" in out
    assert out.endswith("Some checks were not made: see above.\n")
    policy.delay = lambda: 0.05
    status, out = await examine(policy.entry(), doctor_timeout=300)
    assert status == 0 and re.search(r"^logprobs +ok", out, re.MULTILINE)
