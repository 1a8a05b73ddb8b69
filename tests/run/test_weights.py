"""The weights that we think we sample are the ones that we sample."""

import asyncio

import pytest
from transformers import AutoTokenizer

from envs import SetupError
from envs.run.train.process import process
from envs.run.train.serve import serve
from proxy.tokens.loading import load_tokenizer
from tests.run.test_serve import serving, take
from tests.support.fake_endpoint import END_OF_TURN, MODEL
from tests.support.families import stand_in_tokenizer
from tests.support.runs import load, play, records, running, until


def versions(groups):
    return {version for group in groups for row in group["group_overrides"]["weight_versions"] for version in row}


async def train_until(rollout, condition):
    taken = []
    await until(lambda: taken.extend(rollout.batch()) or condition(taken))
    return taken


@pytest.mark.parametrize(("kind", "label"), [("vllm", None), ("vllm", "default"), ("atropos", None)])
async def test_each_trainer_step_has_a_cache_of_its_own_and_labels_its_rows(fake, rollout, kind, label):
    policy = fake(kind)
    policy.version = label
    rollout.register_trainer(batch_size=4)
    async with serving(policy, rollout, max_batches_offpolicy=1):
        received = await take(rollout, 4)
    holders = {s.body["seed"]: s.body["prompt"] if kind == "atropos" else s.body for s in policy.decisions}
    pairs = {(*call.weight_versions, holders[call.seed]["cache_salt"]) for r in records() for call in r.calls}
    assert len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values())) >= 3
    assert {"trainer_step_0", "trainer_step_1"} <= versions(received) <= dict(pairs).keys()


async def test_a_new_label_or_a_new_run_leaves_the_cache_behind(fake):
    policy = fake()
    policy.fault = lambda body: setattr(policy, "version", "new" if len(policy.decisions) > 1 else "old")
    await play(policy.entry(), group_size=1, max_game_turns=2)
    first_run = len(policy.decisions)
    await play(policy.entry(), group_size=1)
    salts = [sample.body["cache_salt"] for sample in policy.decisions]
    assert salts[1] == salts[2] != salts[3] and not set(salts[:first_run]) & set(salts[first_run:])


async def test_after_a_restart_vllm_is_not_sampled_until_it_has_our_adapter(fake, rollout, caplog):
    policy = fake()
    rollout.register_trainer(batch_size=4)
    async with serving(policy, rollout, policy_adapter="newest"):
        await take(rollout, 1)
        policy.adapters = ["step_1"]
        await train_until(rollout, lambda taken: versions(taken[-1:]) == {"step_1"})
        policy.adapters = []
        policy.samples.clear()
        await train_until(rollout, lambda _: "lacks the trainer's adapter" in caplog.text)
        policy.adapters = ["step_2"]
        await train_until(rollout, lambda taken: "step_2" in versions(taken))
    assert policy.model not in {sample.body["model"] for sample in policy.decisions}


async def test_an_earlier_run_s_adapters_are_never_sampled(fake, rollout, caplog):
    policy = fake()
    policy.adapters = ["step_1", "step_40"]
    rollout.register_trainer(batch_size=4)
    async with serving(policy, rollout, policy_adapter="newest"):
        await train_until(rollout, lambda _: "only adapters of an earlier run" in caplog.text)
        assert {sample.body["model"] for sample in policy.decisions} == {policy.model}
        policy.adapters = []
        await until(lambda: "is back" in caplog.text)
        policy.adapters = ["step_1"]
        await train_until(rollout, lambda taken: "step_1" in versions(taken))


async def test_a_resumed_trainer_s_adapters_are_its_own(fake, rollout):
    policy = fake()
    policy.adapters = ["step_39", "step_40"]
    rollout.register_trainer(batch_size=4, starting_step=40)
    async with serving(policy, rollout, policy_adapter="newest"):
        assert versions(await take(rollout, 1)) == {"step_40"}


async def test_atropos_s_lora_restart_never_gives_rows_of_the_base_model(fake, rollout, caplog):
    policy, loaded, asked_of = fake("atropos"), [None], []
    policy.gets["/lora/status"] = lambda _: {
        "active_adapter_name": loaded[0] and "training_adapter",
        "active_adapter_path": loaded[0],
    }
    rollout.register_trainer(batch_size=4)
    async with serving(policy, rollout, max_batches_offpolicy=1):
        await take(rollout, 1)
        policy.fault = lambda body: asked_of.append(loaded[0]) if len(body["prompt"]["prompt_token_ids"]) > 3 else None
        for step, sign in ((1, "Resting"), (2, "lacks the trainer's adapter")):
            await asyncio.to_thread(policy.stop)
            asked_of.clear()
            loaded[0] = None
            await train_until(rollout, lambda _, step=step: caplog.text.count("Resting") == step)
            await asyncio.to_thread(policy.start)
            await until(lambda sign=sign: sign in caplog.text)
            await asyncio.sleep(1)
            loaded[0] = f"/saved/adapter_step_{step}"
            await train_until(rollout, lambda taken, step=step: f"adapter_step_{step}" in versions(taken))
            assert set(asked_of) == {loaded[0]}


def of_another_vocabulary(endpoint):
    endpoint.tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("vllm", of_another_vocabulary, "its tokenizer is not"),
        ("atropos", of_another_vocabulary, "it reads its ids as"),
        ("vllm", lambda endpoint: setattr(endpoint, "root", "other/model"), "it now serves other/model"),
    ],
)
async def test_a_replica_that_returns_as_another_model_is_rested_and_named(fake, caplog, kind, change, cause):
    good, changed = fake(kind), fake(kind)
    changed.root = MODEL
    async with running(process(load([good.entry(), changed.entry()], total_steps=10**6, max_num_workers=2))):
        await until(lambda: changed.decisions)
        await asyncio.to_thread(changed.stop)
        await until(lambda: "Resting" in caplog.text)
        change(changed)
        changed.samples.clear()
        await asyncio.to_thread(changed.start)
        await until(lambda: f"{changed.url} answers, but goes on resting: {cause}" in caplog.text)
        played = len(good.decisions)
        await until(lambda: len(good.decisions) > played + 20)
    assert all(len(sample.prompt_ids) == 3 for sample in changed.samples)


@pytest.mark.parametrize(("past_the_tokenizer", "is_used"), [(100, True), (50_000, False)])
async def test_an_id_beyond_the_vocabulary_is_never_trained_on_but_padding_is(
    fake, caplog, past_the_tokenizer, is_used
):
    good, odd = fake(), fake()
    odd.spell = lambda text: [500, 49152 + past_the_tokenizer, END_OF_TURN]
    await play([odd.entry(), good.entry()])
    assert (odd.url in {call.replica for record in records() for call in record.calls}) == is_used
    assert (f"Resting {odd.url}" in caplog.text) != is_used


async def test_a_replica_that_changes_between_two_calls_is_found_by_its_replies(fake, caplog):
    good, changed = fake(), fake()
    changed.fault = lambda body: of_another_vocabulary(changed) if len(body["prompt"]) > 3 else None
    await play([changed.entry(), good.entry()])
    assert {call.replica for record in records() for call in record.calls} == {good.url}
    assert "it reads its ids as" in caplog.text


@pytest.mark.parametrize("difference", ["vocabulary", "control tokens"])
async def test_sglang_is_sent_no_id_of_another_tokenizer(fake, difference):
    policy, template = fake("sglang"), load_tokenizer(MODEL).chat_template
    ours = stand_in_tokenizer(template.replace("im_", "our_"))
    if difference == "vocabulary":
        ours = AutoTokenizer.from_pretrained("openai-community/gpt2", chat_template=template)
    ours.save_pretrained(difference)
    with pytest.raises(SetupError, match="set tokenizer_name"):
        await play(policy.entry(), tokenizer_name=difference)
    assert [sample.prompt_ids for sample in policy.samples] == [[100, 101, 102]]


async def test_a_replica_that_joins_late_with_an_earlier_run_s_adapters_is_not_sampled_from_them(fake, rollout, caplog):
    good, late = fake(), fake()
    late.adapters = ["step_1", "step_400"]
    late.stop()
    rollout.register_trainer(batch_size=4)
    settings = {"rollout_server_url": rollout.url, "total_steps": 1000, "policy_adapter": "newest"}
    async with running(serve(load([good.entry(), late.entry()], **settings))):
        await train_until(rollout, lambda taken: "trainer_step_1" in versions(taken))
        await asyncio.to_thread(late.start)
        await until(lambda: "only adapters of an earlier run" in caplog.text)
        await take(rollout, 5)
    assert not late.samples


async def test_atropos_s_server_waits_until_an_earlier_run_s_adapter_is_unloaded(fake, rollout, caplog):
    policy, status = fake("atropos"), {"active_adapter_name": "step_40"}
    policy.gets["/lora/status"] = lambda _: status
    rollout.register_trainer(batch_size=4)
    async with serving(policy, rollout):
        await until(lambda: "only adapters of an earlier run" in caplog.text)
        status.clear()
        assert versions(await take(rollout, 1)) == {"trainer_step_0"}
