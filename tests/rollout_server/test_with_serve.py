"""What `serve` does with our server that it cannot do with Atropos's."""

import asyncio
from collections import Counter
from pathlib import Path

import pytest

from envs import SetupError
from envs.hearts.spec import SPEC as HEARTS
from envs.run.sinks.atropos import client as rollout_client
from envs.run.train.serve import serve
from tests.run.test_serve import names, serving, take
from tests.support.runs import groups, load, records, running, until
from tests.support.servers import AtroposServer, RolloutServer, fetch


def break_posts(monkeypatch, then):
    """Every first try at a post arrives, and its answer is lost."""
    call, tried = rollout_client.RolloutClient._call, set()

    async def lose_the_receipt(self, method, route, shape, body=None, key=""):
        answer = await call(self, method, route, shape, body, key)
        if key and key not in tried:
            tried.add(key)
            then(len(tried))
            raise rollout_client.ServerAway("timed out")
        return answer

    monkeypatch.setattr(rollout_client.RolloutClient, "_call", lose_the_receipt)


async def test_lost_receipts_and_kills_leave_no_group_lost_twice_or_in_doubt(fake, started, monkeypatch, caplog):
    server = started(RolloutServer("--dir", "queue"))
    break_posts(monkeypatch, lambda posts: posts in (2, 3) and (server.stop(), server.start()))
    server.register_trainer(batch_size=4)
    async with serving(fake(), server, data_path_to_save_groups="copy.jsonl"):
        received = await take(server, 8)
    received += server.drain()
    assert names(received) == names(groups("copy.jsonl")) and len(set(names(received))) == len(received)
    assert {group["env_id"] for group in received} == {0}
    assert f"groups sent {len(received)}" in caplog.text
    assert "unsure" not in caplog.text and "has restarted" not in caplog.text


async def test_a_post_whose_run_is_gone_is_not_repeated_in_the_next(fake, rollout, monkeypatch, caplog):
    received = []

    def train_and_restart(posts):
        if posts == 1:
            received.extend(rollout.drain())
            rollout.stop()
            rollout.start().register_trainer(batch_size=4)

    break_posts(monkeypatch, train_and_restart)
    rollout.register_trainer(batch_size=4)
    async with serving(fake(), rollout):
        await until(lambda: received)
        later = await take(rollout, 3)
    assert not {*names(received)} & {*names(later)}
    assert "groups unsure 1" in caplog.text and "--dir FOLDER" in caplog.text


async def test_a_full_queue_holds_groups_back_and_loses_none(fake, started, caplog):
    server = started(RolloutServer("--max-queue-mb", 0.001, "--max-body-mb", 0.15))
    server.register_trainer(batch_size=4)
    async with serving(fake(), server, max_batches_offpolicy=4, data_path_to_save_groups="copy.jsonl"):
        await until(lambda: "The queue is full" in caplog.text)
        received = await take(server, 6)
        assert "could not be sent" not in caplog.text
    assert names(received + server.drain()) == names(groups("copy.jsonl"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--token", "s3cret"], "set TURNHALL_ROLLOUT_TOKEN"), (["--max-body-mb", 0.01], "--max-body")],
)
async def test_a_refusal_that_no_retry_would_mend_ends_the_run(fake, started, flags, message):
    server = started(RolloutServer(*flags))
    if "--token" not in flags:
        server.register_trainer(batch_size=4)
    with pytest.raises(SetupError, match=message):
        async with serving(fake(), server) as task:
            await task


async def test_the_token_is_sent_and_never_saved(fake, started, monkeypatch, caplog):
    server = started(RolloutServer("--dir", "queue"))
    server.register_trainer(batch_size=4)
    server.stop()
    monkeypatch.setenv("TURNHALL_ROLLOUT_TOKEN", "s3cret-token")
    server.start()
    async with serving(fake(), server, total_steps=2) as task:
        await task
    assert "has batches up to step 2" in caplog.text and "s3cret-token" not in caplog.text and records()
    assert not any(b"s3cret-token" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


async def test_two_games_share_every_batch_by_their_weights(fake, rollout):
    rollout.register_trainer(batch_size=16)
    settings = {"rollout_server_url": rollout.url, "total_steps": 1000, "ensure_scores_are_not_same": False}
    hearts = load(fake(reply=lambda prompt, rng: "pass").entry(), spec=HEARTS, **settings)
    slow = fake()
    slow.delay = lambda: 0.1
    async with running(serve(hearts)), serving(slow, rollout, inference_weight=3):
        await until(
            lambda: sum(bool(each["queued_rows"]) for each in fetch(f"{rollout.url}/queue")["environments"]) == 2
        )
        batches = [await take(rollout, 4) for _ in range(4)]
    seats = [Counter(group["group_overrides"]["seat"] == "FRANCE" for group in batch) for batch in batches]
    assert seats == [{True: 3, False: 1}] * 4


async def test_a_game_with_no_share_does_not_take_its_backlog_for_the_run_s_end(fake, rollout):
    rollout.register_trainer(batch_size=16)
    other = rollout.register_env("other")
    async with serving(fake(), rollout, inference_weight=0) as task:
        await until(rollout.queued)
        for _ in range(10):
            rollout.status_of(other)
            await asyncio.sleep(0.1)
        assert not task.done()


async def test_it_follows_a_swap_of_one_kind_of_server_for_the_other(fake, atropos, started, caplog):
    atropos.register_trainer(batch_size=4)
    async with serving(fake(), atropos):
        received = await take(atropos, 1)
        for server in (RolloutServer(port=atropos.port), AtroposServer(port=atropos.port)):
            atropos.stop()
            atropos = started(server)
            atropos.register_trainer(batch_size=4)
            received += await take(atropos, 2)
    assert len(set(names(received))) == len(received)
    assert caplog.text.count("Atropos's rollout server: batches") >= 2 and "Turnhall's rollout server" in caplog.text


async def test_ours_is_suggested_when_atropos_s_holds_the_run_back(fake, either, caplog):
    either.register_trainer(batch_size=4)
    async with serving(fake(), either):
        await until(lambda: either.queued() == 3)
        either.freeze()
        await asyncio.sleep(3)
        either.thaw()
        await take(either, 4)
    assert ("`turnhall rollout-server` has the same routes" in caplog.text) == isinstance(either, AtroposServer)
