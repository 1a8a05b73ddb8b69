"""Editing the config during a run."""

from pathlib import Path

from envs.run.train.process import process
from tests.support.runs import load, records, running, until, wandb_run, write_config
from tests.support.servers import dead_url

ENDLESS = {"total_steps": 10**6, "max_num_workers": 1, "group_size": 2}


def slow(endpoint, seconds=0.05):
    endpoint.delay = lambda: seconds
    return endpoint


async def test_new_cohorts_take_the_new_opponent_and_those_in_play_keep_theirs(fake):
    policy, old, new = fake(), slow(fake("openai")), fake("openai")
    env = ENDLESS | {"opponent_models": ["rival"], "max_game_turns": 4, "use_wandb": True}
    async with running(process(load(policy.entry(), models={"rival": old.entry()}, **env))):
        await until(lambda: old.decisions)
        slow(old, 0.5)
        write_config(policy.entry(), models={"rival": new.entry()}, **env)
        await until(lambda: len(new.decisions) > 20)
    first = records()[0]
    assert first.finished and {call.replica for call in first.calls if call.model == "rival"} == {old.url}
    for record in records():
        (entry,) = record.setup.config["models"]["rival"]
        assert {call.replica for call in record.calls if call.model == "rival"} <= {entry["base_url"]}
    assert [row["run/swap_step"] for row in wandb_run()[2] if "run/swap_step" in row] == [0]


async def test_the_policy_s_replicas_change_under_the_cohorts_in_play(fake, caplog):
    old, new = slow(fake()), fake("sglang")
    env = ENDLESS | {"max_game_turns": 30}
    async with running(process(load(old.entry(), **env))):
        await until(lambda: old.decisions)
        old.stop()
        write_config([new.entry()], **env)
        await until(lambda: records()[0].end)
    assert records()[0].finished and {call.replica for call in records()[0].calls} == {old.url, new.url}


async def test_edits_that_cannot_be_taken_up_are_named_and_the_run_goes_on(fake, caplog):
    policy = slow(fake())
    dead = {"base_url": dead_url()}
    async with running(process(load(policy.entry(), flags={"env.opponent_models": "random,hold"}, **ENDLESS))):
        await until(lambda: policy.decisions)
        edits = {
            "not valid YAML": lambda: Path("config.yaml").write_text("env: ["),
            "Cannot read the config": Path("config.yaml").unlink,
            "A new replica of policy is down": lambda: write_config(
                [policy.entry(), dead | {"model_name": policy.model}], **ENDLESS
            ),
            "cannot change without a restart": lambda: write_config(policy.entry(max_reply_tokens=9), **ENDLESS),
            "env.seed cannot change": lambda: write_config(policy.entry(), **ENDLESS, seed=5),
            "--env.opponent_models overrides": lambda: write_config(
                policy.entry(), **ENDLESS, opponent_models="dumbbot"
            ),
        }
        for message, edit in edits.items():
            edit()
            await until(lambda message=message: message in caplog.text)
        played = len(records())
        await until(lambda: len(records()) > played)
    assert {(record.setup.lineup, record.setup.config["env"]["seed"]) for record in records()} == {("random,hold", 0)}
    assert "took up" not in caplog.text


async def test_an_edit_changes_only_what_it_says(fake, caplog):
    policy, rival = slow(fake()), fake("openai")
    policy.adapters = ["step_3"]
    models = {"rival": [rival.entry(api_key=key) for key in ("first-key", "second-key")]}
    async with running(process(load(policy.entry(), models=models, opponent_models="rival", **ENDLESS))):
        await until(lambda: policy.decisions)
        write_config(policy.entry(), models=models, opponent_models="rival,hold", policy_adapter="newest", **ENDLESS)
        await until(lambda: "took up" in caplog.text)
        rival.samples.clear()
        await until(lambda: len(rival.decisions) > 30)
    assert len({sample.headers["Authorization"] for sample in rival.decisions}) == 2
    assert "env.policy_adapter cannot change" in caplog.text
    assert 'config.yaml: env.opponent_models was ["rival"], and is ["rival", "hold"]. New' in caplog.text
    assert {sample.body["model"] for sample in policy.samples} == {policy.model}
