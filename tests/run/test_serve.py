"""`serve` against the real rollout servers: ours, and Atropos's."""

import asyncio
import signal
import subprocess
from pathlib import Path

import pytest

from envs import SetupError
from envs.run.sinks.atropos import client as rollout_client
from envs.run.train.serve import serve
from tests.support.runs import COMMAND, groups, load, records, running, trained_spans, until, wandb_run, write_config
from tests.support.servers import AtroposServer, fetch


def serving(policy, rollout, **env):
    return running(serve(load(policy.entry(), **{"rollout_server_url": rollout.url, "total_steps": 1000, **env})))


def names(sent):
    return [(group["group_overrides"]["cohort_id"], group["group_overrides"]["row"]) for group in sent]


async def take(rollout, count):
    taken = []
    await until(lambda: taken.extend(rollout.batch()) or len(taken) >= count)
    return taken


async def test_ten_year_games_arrive_with_every_decision_trained_once_and_no_row_over_the_limit(fake, either):
    policy = fake()
    either.register_trainer(batch_size=4, max_token_len=3000)
    async with serving(policy, either, max_game_turns=10, opponent_models=["random", "hold"]):
        received = await take(either, 30)
    received += either.drain()
    sent = {match for group in received for match in group["group_overrides"]["match_ids"]}
    played = [record for record in records() if record.setup.match_id in sent]
    seeds = {call.seed for record in played for call in record.calls}
    spans = [span for group in received for span in trained_spans(group)]
    assert sorted(spans) == sorted((s.prompt_ids, s.ids) for s in policy.decisions if s.body["seed"] in seeds)
    assert len(spans) == sum("FRANCE" in step.moves for record in played for step in record.steps)
    assert all(record.steps[-1].turn[1:5] == "1910" for record in played)
    longest = max(len(row) for group in received for row in group["tokens"])
    assert 2000 < longest <= 3000
    print(f"{len(played)} matches, {len(spans)} decisions, {len(received)} groups, longest row {longest}")


async def test_the_first_status_blames_nothing(fake, rollout, caplog):
    rollout.register_trainer(batch_size=4)
    async with serving(fake(), rollout):
        await until(lambda: "held back by" in caplog.text)
    assert caplog.text.split("held back by ")[1].startswith("-")


async def test_it_waits_for_the_trainer_and_then_keeps_within_the_bound(fake, either, caplog):
    policy = fake()
    async with serving(policy, either, max_batches_offpolicy=2, max_token_length=2048):
        await until(lambda: "no trainer has registered" in caplog.text)
        assert not policy.decisions
        either.register_trainer(batch_size=12, max_token_len=-1)
        await until(lambda: either.queued() == 6)
        await asyncio.sleep(1)
        assert len(records()) == 24
        either.batch()
        # Atropos's server has now cut both batches, and hides the one that it has not served.
        await until(lambda: len(records()) == 36 and either.queued() == (3 if isinstance(either, AtroposServer) else 6))
        await asyncio.sleep(1)
        assert len(records()) == 36
    assert "4 rows a cohort, 3.0 cohorts a batch. The gate allows 6 cohorts, or 24 calls at once" in caplog.text
    assert "under two cohorts" not in caplog.text
    assert all(record.finished for record in records())


async def test_the_bound_holds_while_the_server_is_silent(fake, either):
    either.register_trainer(batch_size=12)
    async with serving(fake(), either, max_batches_offpolicy=1):
        await until(lambda: either.queued() == 3)
        either.freeze()
        await asyncio.sleep(2)
        either.thaw()
    assert len(records()) == 12


async def test_it_stops_at_the_trainer_s_last_step_and_a_new_start_has_new_seeds(fake, either, caplog):
    either.register_trainer(batch_size=4, num_steps=2)
    async with serving(fake(), either, total_steps=-1, max_num_workers=1) as task:
        await task
    assert either.queued() == 2
    assert "Raise the trainer's batch_size to 8" in caplog.text
    before = {record.setup.seed for record in records()}
    async with serving(fake(), either, total_steps=3) as task:
        await task
    cohorts = {record.setup.cohort_id: record.setup.seed for record in records()}
    assert len(set(cohorts.values())) == len(cohorts) > len(before)


@pytest.mark.parametrize(
    ("trainer", "message"),
    [
        ({"batch_size": 6}, "group_size 4 does not divide.*6.*one of 2, 3, 6"),
        ({"batch_size": 8, "max_token_len": 700}, "the trainer's max_token_len is 700"),
    ],
)
async def test_a_trainer_that_does_not_fit_is_refused(fake, rollout, trainer, message):
    rollout.register_trainer(**trainer)
    with pytest.raises(SetupError, match=message):
        async with serving(fake(), rollout) as task:
            await task


@pytest.mark.parametrize("squatter", [False, True])
async def test_a_restart_of_the_server_loses_no_unsent_group(fake, either, caplog, squatter):
    policy = fake()
    either.register_trainer(batch_size=4)
    async with serving(policy, either, data_path_to_save_groups="copy.jsonl", max_batches_offpolicy=1):
        await until(either.queued)
        policy.delay = lambda: 0.3
        before = either.drain()
        await until(lambda: len(records()) == 8)
        either.stop()
        await until(lambda: all(record.finished for record in records()))
        either.start()
        either.register_trainer(batch_size=4, starting_step=5)
        if squatter:  # Another environment takes the id that was ours.
            other = {"max_token_length": 9, "desired_name": "other", "weight": 1, "group_size": 2}
            fetch(f"{either.url}/register-env", other)
        after = await take(either, 2)
    assert [cohort[-1] for cohort, _ in names(before + after)[:3]] == ["0", "1", "2"]
    assert names(groups("copy.jsonl")) == names(before + after + either.drain())
    assert {group["env_id"] for group in after} == {int(squatter)}
    assert "has restarted" in caplog.text


async def test_a_post_that_may_have_arrived_is_counted_and_never_repeated(fake, atropos, caplog, monkeypatch):
    call, lost = rollout_client.RolloutClient._call, []

    async def lose_the_first_receipt(self, method, route, *rest):
        answer = await call(self, method, route, *rest)
        if route == "/scored_data_list" and not lost:
            lost.append(route)
            self.in_doubt = True
            raise rollout_client.ServerAway("timed out")
        return answer

    monkeypatch.setattr(rollout_client.RolloutClient, "_call", lose_the_first_receipt)
    atropos.register_trainer(batch_size=4)
    async with serving(fake(), atropos, min_batch_allocation=0.5):
        received = await take(atropos, 4)
    assert len(set(names(received))) == len(received)
    assert {group["env_id"] for group in received} == {0}
    assert "groups unsure 1" in caplog.text and "has restarted" not in caplog.text


async def test_a_match_outlives_ten_steps_and_stuck_weights_are_warned_of(fake, rollout, caplog):
    policy = fake()
    policy.version = "step-0"
    rollout.register_trainer(batch_size=1)
    async with serving(policy, rollout, group_size=1):
        await until(lambda: "Registered" in caplog.text)
        policy.delay = lambda: 2
        for step in range(1000):
            if step >= 10 and "seem unchanged (it still reports version 'step-0')" in caplog.text:
                break
            fetch(f"{rollout.url}/scored_data", {"tokens": [[1]], "masks": [[1]], "scores": [0]})
            rollout.batch()
            await asyncio.sleep(0.2)
        await until(rollout.queued)
    assert "seem unchanged" in caplog.text
    assert records()[0].finished


async def test_a_replica_with_no_labels_is_watched_by_its_logprobs(fake, rollout, caplog):
    rollout.register_trainer(batch_size=4)
    async with serving(fake("atropos"), rollout):
        await until(lambda: rollout.batch() and "a fixed prompt still gives" in caplog.text)
    assert "policy_adapter: newest" in caplog.text


async def test_as_a_command_it_logs_to_wandb_keeps_keys_secret_and_winds_down(fake, either, monkeypatch):
    for name in ("WANDB_MODE", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", "no-login")
    monkeypatch.setenv("WANDB_BASE_URL", either.url)  # Were it to go online, it would get no further.
    policy, rival = fake(key="sk-policy-key"), fake("openai", key="sk-rival-key")
    policy.fault = lambda body: 500 if policy.faults.total() == 5 else None
    either.register_trainer(batch_size=4)
    config = write_config(policy.entry(), use_wandb=True, total_steps=1000, rollout_server_url=either.url)
    lineup = f"hold,openai:{rival.model}@{rival.url}#sk-rival-key"
    flags = ["--openai.api_key", "sk-policy-key", "--env.opponent_models", lineup, "--env.min_batch_allocation=1"]
    with Path("output").open("w") as output:
        process = subprocess.Popen([*COMMAND, "serve", "--config", config, *flags], stdout=output, stderr=output)
    try:
        await take(either, 6)
        process.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(process.wait, 300) == 0
    finally:
        process.kill()

    assert "Logging offline, because there is no W&B login" in Path("output").read_text()
    assert all(record.end for record in records())
    config.unlink()
    for path in filter(Path.is_file, Path().rglob("*")):
        assert b"sk-policy-key" not in path.read_bytes() and b"sk-rival-key" not in path.read_bytes(), path
    run, logged_config, rows = wandb_run()
    assert (run.project, run.run_group) == ("trainer-project", "trainer-group")
    assert logged_config["prompts_hash"] == records()[0].setup.prompts_hash
    assert logged_config["env"]["min_batch_allocation"] == 1
    keys = {key for row in rows for key in row}
    wanted = ("avg_score", "win_rate", "avg_turns", "num_games", "score_centers", "score_invalid", "filler_share")
    assert {f"diplomacy_train/{name}" for name in wanted} | {"run/retries", "held_by/gate", "trainer_step"} <= keys
    assert any("sample_turns" in key for key in keys) and sum(key.endswith("/default_rate") for key in keys) == 2
    assert sum(row.get("diplomacy_train/num_games", 0) for row in rows) == 4 * (
        rows[-1]["run/groups_sent"] + rows[-1]["run/ties"]
    )

    # Had it not signed off, its allocation would now block every batch.
    either.drain()
    fetch(f"{either.url}/scored_data", {"tokens": [[1]] * 4, "masks": [[1]] * 4, "scores": [0] * 4})
    assert either.batch()


def test_a_second_signal_exits_at_once(fake, rollout):
    rollout.register_trainer(batch_size=4)
    config = write_config(fake().entry(), total_steps=1000, rollout_server_url=rollout.url)
    with subprocess.Popen([*COMMAND, "serve", "--config", config], stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "Registered" in line)
            rollout.freeze()  # So that signing off hangs.
            process.send_signal(signal.SIGINT)
            next(line for line in process.stderr if "Stopping" in line)
            process.send_signal(signal.SIGINT)
            assert process.wait(300) == 130
        finally:
            process.kill()


async def test_a_stop_in_the_middle_of_a_poll_still_signs_off(fake, atropos):
    atropos.register_trainer(batch_size=4)
    async with serving(fake(), atropos, min_batch_allocation=1):
        await until(lambda: atropos.queued() == 3)
        atropos.freeze()
        await asyncio.sleep(0.5)
        asyncio.get_running_loop().call_later(0.5, atropos.thaw)
    atropos.drain()
    fetch(f"{atropos.url}/scored_data", {"tokens": [[1]] * 4, "masks": [[1]] * 4, "scores": [0] * 4})
    assert atropos.batch()
