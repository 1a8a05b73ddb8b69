"""One contract for every token backend: a real llama-server, the real local model, and the others' shapes."""

import json

import pytest
import torch
from aiohttp import web
from transformers import AutoModelForCausalLM, AutoTokenizer

from examples.grpo_trainer import sampled_logprobs
from proxy.calls import Caller, Message, Request
from proxy.endpoint import Sampling
from proxy.errors import Aborted, Down, Failed, Misaligned, PromptTooLong, Refused, SetupError
from proxy.routing.connect import check_tokenizers
from proxy.routing.tokenizer_check import compare_tokenizers
from proxy.tokens.loading import load_tokenizer
from proxy.tokens.template import ChatTemplate
from tests.support.fake_endpoint import END_OF_TURN, MODEL
from tests.support.gguf_model import write_gguf
from tests.support.runs import cli, groups, play, records, trained_spans, write_config
from tests.support.servers import Server, program
from tests.support.shared import SHARED_DATA, needs_shared_data

FAKES = {"vllm": "vllm", "sglang": "sglang", "atropos": "vllm /generate", "llamacpp": "llamacpp"}
QUESTION = [Message(role="user", content="What is the capital of France? One word.")]


@pytest.fixture(scope="module")
def llama_file(tmp_path_factory):
    program("llama-server")
    write_gguf(model := tmp_path_factory.mktemp("llama") / "smol.gguf")
    yield model
    model.unlink()


@pytest.fixture(scope="module")
def llama(llama_file):
    options = ["-a", "smol", "-c", 8192, "-np", 4, "-t", 1, "--offline", "--no-webui"]
    server = Server([program("llama-server"), "-m", llama_file, *options], "/health").start()
    yield {"base_url": server.url, "model_name": "smol"}
    server.stop()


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
    return (await pool.call(request._replace(**changes), Caller())).reply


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


async def test_a_real_llama_server_holds_a_reply_to_a_schema(llama, pool_of, request_):
    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo"]}},
        "required": ["city"],
        "additionalProperties": False,
    }
    form = {"type": "json_schema", "json_schema": {"schema": schema}}
    reply = await sample(await pool_of(llama), request_, extra={"response_format": form}, max_tokens=64)
    assert json.loads(load_tokenizer(MODEL).decode(reply.ids[:-1])) == {"city": "Oslo"}


@pytest.mark.parametrize("kind", FAKES)
async def test_a_misaligned_reply_is_sampled_again_and_never_patched(fake, pool_of, request_, kind):
    endpoint = fake(kind)
    pool, faults = await pool_of(endpoint.entry()), ["misaligned", *(["abort"] if kind != "llamacpp" else [])]
    expected_retries = len(faults)
    endpoint.fault = lambda body: faults.pop() if faults else None
    served = await pool.call(request_._replace(max_tokens=99), Caller())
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
    assert "is not a rollout server" in report
    assert cli("process", "--config", config).returncode == 0
    assert [sum(mask != -100 for mask in row) > 1 for row in groups()[0]["masks"]] == [True, True]


async def test_llama_server_s_router(llama_file, pool_of, request_):
    options = ["--models-dir", llama_file.parent, "-c", 2048, "-np", 2, "-t", 1, "--offline", "--no-webui"]
    router = Server([program("llama-server"), *options], "/health").start()
    try:
        pool = await pool_of({"base_url": router.url, "model_name": "smol"})
        await check_tokenizers("model", pool.replicas, ChatTemplate(load_tokenizer(MODEL), {}))
        reply = await sample(pool, request_, sampling=Sampling(temperature=0))
        assert "Paris" in reply.text and pool.backends[0].context_length == 1024
    finally:
        router.stop(gently=True)


async def test_llama_server_is_checked_against_our_tokenizer(llama, pool_of):
    pool, ours = await pool_of(llama), load_tokenizer(MODEL)
    assert await compare_tokenizers(pool.backends[0], ChatTemplate(ours, {}))
    other = AutoTokenizer.from_pretrained("openai-community/gpt2", chat_template=ours.chat_template)
    with pytest.raises(SetupError, match="its tokenizer is not"):
        await compare_tokenizers(pool.backends[0], ChatTemplate(other, {}))


@pytest.mark.parametrize("declared", [None, "sglang", "vllm"])
async def test_tinker_atropos(fake, declared):
    policy = fake("tinker", reply=lambda prompt, rng: "A PAR H" + " hmm" * 99 * (len(policy.decisions) % 2))
    policy.gets["/health"] = lambda _: {"status": "ok", "trainer_initialized": True}
    (group,) = await play(policy.entry(server_type=declared), group_size=1, max_reply_tokens=20)
    assert trained_spans(group) == [(sample.prompt_ids, sample.ids) for sample in policy.decisions]
    assert [call.finish for call in records()[0].calls] == ["stop", "length"]
    assert policy.decisions[0].body["sampling_params"]["stop"] == [END_OF_TURN]
    with pytest.raises(SetupError, match="has no top_p"):
        await play(policy.entry(server_type=declared, sampling={"top_p": 0.9}))


@pytest.mark.parametrize(("version", "has_seeds"), [("0.5.2", False), ("0.5.4.post1", True)])
@pytest.mark.parametrize("listed", [{"id": MODEL, "owned_by": "local"}, MODEL])
async def test_an_old_sglang_behind_its_router(fake, pool_of, request_, version, has_seeds, listed):
    endpoint, bodies = fake("sglang"), []
    endpoint.gets["/v1/models"] = lambda _: {"data": [listed]}
    endpoint.gets["/get_server_info"] = lambda _: {"version": version, "max_req_input_len": 999}
    pool = await pool_of(endpoint.entry())
    meta = {"finish_reason": {"type": "stop"}, "output_token_logprobs": [[-1, 500, None], [-2, 2, None]]}
    generated = {"output_ids": [*request_.ids[-5:], 500, 2], "meta_info": meta}
    endpoint.fault = lambda body: bodies.append(body) or web.json_response(generated)
    assert (await sample(pool, request_)).ids == [500, 2] and pool.backends[0].context_length == 999
    assert ("sampling_seed" in bodies[0]["sampling_params"]) == has_seeds
    generated["output_ids"][0] += 1
    with pytest.raises(Misaligned):
        await pool.replicas[0].sample(request_)


@pytest.mark.parametrize(("kind", "advice"), [("vllm", "keep or wait"), ("sglang", "retract or in_place")])
async def test_advice_on_pausing_is_in_the_server_s_own_words(fake, pool_of, request_, caplog, kind, advice):
    endpoint, faults = fake(kind), ["abort"] * 3
    pool = await pool_of(endpoint.entry())
    endpoint.fault = lambda body: faults.pop() if faults else None
    await sample(pool, request_)
    assert advice in caplog.text


def captured(name):
    return json.loads((SHARED_DATA / "captures" / f"{name}.json").read_text())


@needs_shared_data
async def test_sglang_s_captured_limits_and_weight_versions(fake, pool_of):
    endpoint = fake("sglang")
    endpoint.gets["/v1/models"] = lambda _: captured("sglang/models")["response"]
    endpoint.gets["/server_info"] = lambda _: captured("sglang/server_info")["response"]
    assert (await pool_of(endpoint.entry())).backends[0].context_length == 8186
    assert (await replay(fake, pool_of, "sglang/generate_length")).finish == "length"
    assert (await replay(fake, pool_of, "sglang/chat")).weight_versions == ("default",)
    assert (await replay(fake, pool_of, "sglang/weight_versions_span")).weight_versions == ("step-1", "step-2")


async def replay(fake, pool_of, name):
    """The backend's reading of a captured reply."""
    capture = captured(name)
    endpoint = fake(name.partition("/")[0])
    pool = await pool_of(endpoint.entry())
    endpoint.fault = lambda body: web.json_response(capture["response"], status=capture["status"])
    body = capture["request"]["body"]
    limit = body.get("sampling_params", {}).get("max_new_tokens", 2000)
    ids = body.get("prompt") or body.get("input_ids", ())
    request = Request(
        limit, Sampling(), 0, ids=[30] if isinstance(ids, str) else ids, messages=body.get("messages", ())
    )
    return await pool.replicas[0].sample(request)


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "first_logprob"),
    [
        ("vllm/completion_token_ids", -0.3121070861816406),
        ("llamacpp/native_completion", -0.3205327093601227),
        ("sglang/generate_stop", -0.31891077756881714),
    ],
)
async def test_captured_replies(fake, pool_of, name, first_logprob):
    reply = await replay(fake, pool_of, name)
    assert (reply.ids, reply.finish) == ([504, 3575, 282, 4649, 314, 7042, 30, 2], "stop")
    assert (len(reply.logprobs), reply.logprobs[0]) == (8, first_logprob)


@needs_shared_data
@pytest.mark.parametrize("name", ["vllm/chat_logprobs", "llamacpp/chat_logprobs", "sglang/chat"])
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
        ("vllm/error_context_prompt_plus_max_tokens", PromptTooLong),
        ("sglang/abort", Aborted),
        ("sglang/abort_by_pause", Aborted),
        ("sglang/abort_chat", Aborted),
        ("sglang/error_context_overflow", PromptTooLong),
        ("sglang/error_context_overflow_chat", PromptTooLong),
        ("sglang/error_context_prompt_plus_max_tokens", PromptTooLong),
        ("sglang/error_max_new_tokens", PromptTooLong),
        ("sglang/error_max_req_input_len", PromptTooLong),
        ("sglang/error_max_tokens_chat", PromptTooLong),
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
