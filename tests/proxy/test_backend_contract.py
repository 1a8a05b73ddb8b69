"""One contract for every token backend: a real llama-server, the real local model, and the others' shapes."""

import json
from dataclasses import replace

import pytest
import torch
from aiohttp import web
from transformers import AutoModelForCausalLM

from examples.grpo_trainer import sampled_logprobs
from proxy.calls import Caller, Message, Request
from proxy.endpoint import Sampling
from proxy.errors import Aborted, Down, Failed, Misaligned, PromptTooLong, Refused, SetupError
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from tests.support.fake_endpoint import END_OF_TURN, MODEL
from tests.support.gguf_model import write_gguf
from tests.support.runs import cli, groups, write_config
from tests.support.servers import Server, program
from tests.support.shared import SHARED_DATA, needs_shared_data

FAKES = {"vllm": "vllm", "sglang": "sglang", "atropos": "vllm /generate", "llamacpp": "llamacpp"}
QUESTION = [Message(role="user", content="What is the capital of France? One word.")]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    binary, model = program("llama-server"), tmp_path_factory.mktemp("llama") / "smol.gguf"
    write_gguf(model)
    options = ["-a", "smol", "-c", 8192, "-np", 4, "-t", 1, "--offline", "--no-webui"]
    server = Server([binary, "-m", model, *options], "/health").start()
    yield {"base_url": server.url, "model_name": "smol"}
    server.stop()
    model.unlink()


@pytest.fixture(scope="module")
def reference():
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


@pytest.fixture
def request_():
    template = ChatTemplate(load_tokenizer(MODEL), {})
    return Request(24, Sampling(), 3, ids=template.encode(template.render(QUESTION)), stop_ids=template.stop_ids)


@pytest.fixture(params=[*FAKES, "real llama-server", "local"])
async def pool(request, fake, pool_of):
    if request.param in FAKES:
        endpoint = fake(request.param, reply=lambda prompt, rng: f"Paris, {rng.random():.6f}", context=2048)
        return await pool_of(endpoint.entry())
    local = {"server_type": "local", "model_name": MODEL}
    return await pool_of(local if request.param == "local" else request.getfixturevalue("llama"))


async def sample(pool, request, **changes):
    return (await pool.call(replace(request, **changes), Caller())).reply


async def test_the_contract(pool, request_):
    whole = await sample(pool, request_, sampling=Sampling(temperature=0))
    assert (whole.finish, whole.ids[-1]) == ("stop", END_OF_TURN)
    assert "Paris" in load_tokenizer(MODEL).decode(whole.ids)
    assert len(whole.logprobs) == len(whole.ids) and max(whole.logprobs) <= 0

    cut = await sample(pool, request_, sampling=Sampling(temperature=0), max_tokens=2)
    assert (cut.finish, cut.ids) == ("length", whole.ids[:2])

    hot = Sampling(temperature=1.5)
    drawn = [tuple((await sample(pool, request_, seed=seed, sampling=hot, max_tokens=8)).ids) for seed in (1, 1, 2, 3)]
    assert drawn[0] == drawn[1] and len(set(drawn)) > 1


@pytest.mark.parametrize("kind", [*FAKES, "openai"])
async def test_the_type_is_detected(fake, pool_of, kind):
    pool = await pool_of(fake(kind).entry(), wants_ids=False)
    assert pool.backends[0].kind == FAKES.get(kind, kind)


async def test_vllm_finds_out_which_route_exists(fake, pool_of):
    pool = await pool_of(*(fake(kind).entry(server_type="vllm") for kind in ("vllm", "atropos")))
    assert [backend.kind for backend in pool.backends] == ["vllm", "vllm /generate"]


@pytest.mark.parametrize("kind", FAKES)
async def test_a_misaligned_reply_is_sampled_again_and_never_patched(fake, pool_of, request_, kind):
    endpoint = fake(kind)
    pool, faults = await pool_of(endpoint.entry()), ["misaligned", *(["abort"] if kind != "llamacpp" else [])]
    expected_retries = len(faults)
    endpoint.fault = lambda body: faults.pop() if faults else None
    served = await pool.call(replace(request_, max_tokens=99), Caller())
    assert (served.reply.ids, served.reply.logprobs) == (endpoint.samples[-1].ids, endpoint.samples[-1].logprobs)
    assert (served.retries, served.seed) == (expected_retries, request_.seed + 1)


async def test_llama_server_gives_the_model_s_own_logprobs(llama, pool_of, request_, reference):
    pool = await pool_of(llama)
    assert (pool.backends[0].kind, pool.backends[0].context_length) == ("llamacpp", 2048)
    reply = await sample(pool, request_)
    masks = [-100] * len(request_.ids) + reply.ids
    ours = sampled_logprobs(reference, request_.ids + reply.ids, masks, 1.0)
    assert ours.tolist() == pytest.approx(reply.logprobs, abs=0.1)


async def test_llama_server_s_refusals(llama, pool_of, request_):
    pool = await pool_of(llama)
    with pytest.raises(PromptTooLong):
        await sample(pool, request_, ids=[100] * 3000)
    with pytest.raises(SetupError, match=r"no model is named 'other'.*smol"):
        await pool_of(llama | {"model_name": "other"})
    squid = await pool_of(llama | {"extra_body": {"grammar": 'root ::= [a-z] | "\U0001f991"'}})
    squid.backends[0].endpoint.extra_body["grammar"] = 'root ::= "a\U0001f991b"'
    with pytest.raises(Misaligned):
        await squid.replicas[0].sample(request_)


def test_doctor_and_process_on_llama_server(llama):
    policy = llama | {"tokenizer_name": MODEL}
    settings = {"max_reply_tokens": 8, "group_size": 2, "opponent_models": ["rival", *["hold"] * 5]}
    config = write_config(policy, models={"rival": llama}, rollout_server_url=llama["base_url"], **settings)
    report = cli("doctor", "--config", config, "--openai.sampling.temperature", 0.7).stdout
    assert "the server reads ids as we do" in report and "They ignore the temperature of 0.7" in report
    assert "is not an Atropos rollout server" in report
    assert cli("process", "--config", config).returncode == 0
    assert [sum(mask != -100 for mask in row) > 1 for row in groups()[0]["masks"]] == [True, True]


async def replay(fake, pool_of, name):
    """The backend's reading of a captured reply, and the capture."""
    capture = json.loads((SHARED_DATA / "captures" / f"{name}.json").read_text())
    endpoint = fake(name.partition("/")[0])
    pool = await pool_of(endpoint.entry())
    endpoint.fault = lambda body: web.json_response(capture["response"], status=capture["status"])
    body = capture["request"]["body"]
    request = Request(2000, Sampling(), 0, ids=body.get("prompt", ()), messages=body.get("messages", ()))
    return await pool.replicas[0].sample(request)


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "first_logprob"),
    [("vllm/completion_token_ids", -0.3121070861816406), ("llamacpp/native_completion", -0.3205327093601227)],
)
async def test_captured_replies(fake, pool_of, name, first_logprob):
    reply = await replay(fake, pool_of, name)
    assert (reply.ids, reply.finish) == ([504, 3575, 282, 4649, 314, 7042, 30, 2], "stop")
    assert (len(reply.logprobs), reply.logprobs[0]) == (8, first_logprob)


@needs_shared_data
@pytest.mark.parametrize("name", ["vllm/chat_logprobs", "llamacpp/chat_logprobs"])
async def test_captured_chat_replies(fake, pool_of, name):
    reply = await replay(fake, pool_of, name)
    assert "Paris" in reply.text and reply.prompt_tokens > 0 and reply.ids == ()


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("vllm/abort_by_pause", Aborted),
        ("vllm/error_while_paused", Down),
        ("vllm/error_unknown_model", Down),
        ("vllm/error_context_overflow", PromptTooLong),
        ("vllm/error_context_overflow_chat", PromptTooLong),
        ("vllm/error_token_out_of_vocab", Refused),
        ("vllm/weight_versions_span", Misaligned),  # It was captured without logprobs.
        ("llamacpp/error_context_overflow", PromptTooLong),
        ("llamacpp/native_utf8", Misaligned),
    ],
)
async def test_captured_failures(fake, pool_of, name, error):
    with pytest.raises(error):
        await replay(fake, pool_of, name)


@pytest.mark.parametrize(
    "spoilt",
    [
        {"logprobs": {"token_logprobs": [-9999.0]}},
        {"logprobs": {"token_logprobs": [None]}},
        {"logprobs": {"token_logprobs": [float("nan")]}},
        {"logprobs": {"token_logprobs": [0.5]}},
        {"token_ids": [], "logprobs": {"token_logprobs": []}},
        {"prompt_token_ids": [1, 2]},
    ],
)
async def test_a_reply_that_is_not_exact_is_refused(fake, pool_of, request_, spoilt):
    endpoint = fake()
    replica = (await pool_of(endpoint.entry())).replicas[0]
    choice = {"finish_reason": "stop", "token_ids": [2], "logprobs": {"token_logprobs": [-1]}}
    endpoint.fault = lambda body: web.json_response({"choices": [choice]})
    assert (await replica.sample(request_)).ids == [2]
    choice |= spoilt
    with pytest.raises(Failed):
        await replica.sample(request_)
