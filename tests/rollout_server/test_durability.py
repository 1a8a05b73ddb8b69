"""Nothing lost and nothing twice, through kills and broken connections."""

import http.client
import itertools
import random
import shutil
import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from envs.rollout_server.store import KEPT_BATCHES
from tests.rollout_server.posts import group, labels, send
from tests.rollout_server.test_refusals import command
from tests.support.servers import RolloutServer, fetch
from tests.support.shared import ROOT

BROKEN = (OSError, http.client.HTTPException)


@pytest.fixture
def server(started):
    server = started(RolloutServer("--dir", "the queue"))
    server.register_trainer(8, max_token_len=-1)
    return server


def restart(server):
    server.stop()
    server.start()


def by_step(server, step):
    return fetch(f"{server.url}/batch?step={step}")


def test_groups_registrations_step_and_receipts_survive_a_kill(server):
    env_id = server.register_env()
    posted = [group(label, env_id) for label in range(5)]
    send(server, "/scored_data_list", posted, Idempotency_Key="one")
    assert labels(server.batch()) == [0, 1]
    restart(server)
    assert send(server, "/scored_data_list", posted, Idempotency_Key="one")[0] == 200
    assert server.status_of(env_id).items() >= {("current_step", 1), ("queue_size", 3)}
    assert labels(by_step(server, 1)["batch"]) == [0, 1]
    assert labels(server.drain()) == [2, 3] and server.register_env() == env_id + 1


def test_a_key_is_for_one_body_and_a_refused_post_does_not_use_it_up(server):
    assert send(server, "/scored_data", group(1, env_id=7), Idempotency_Key="key")[0] == 422
    assert send(server, "/scored_data", group(1), Idempotency_Key="key")[0] == 200
    status, text = send(server, "/scored_data", group(2), Idempotency_Key="key")
    assert status == 422 and "Another body had this Idempotency-Key" in text and server.queued() == 1


def test_a_step_always_gives_the_same_batch_while_it_is_kept(server):
    assert by_step(server, 1) == {"batch": None}
    server.post(*map(group, range(2 * KEPT_BATCHES + 2)))
    assert send(server, "/batch?step=2")[0] == 409
    batches = [by_step(server, step) for step in range(1, KEPT_BATCHES + 2)]
    assert [(batch["step"], labels(batch["batch"])) for batch in batches[:2]] == [(1, [0, 1]), (2, [2, 3])]
    assert [by_step(server, step) for step in range(2, KEPT_BATCHES + 2)] == batches[1:]
    assert send(server, "/batch?step=1")[0] == 410


def test_a_batch_that_breaks_off_is_still_queued_for_a_trainer_that_knows_no_steps(server):
    server.post(group(1, length=500_000), group(2, length=500_000))  # Far more than a socket's buffers hold.
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("GET", "/batch")
        with connection.getresponse() as response:
            assert response.read(9) == b'{"batch":'
            server.post(group(3))
    assert labels(server.batch()) == [1, 2]
    assert fetch(f"{server.url}/status") == {"current_step": 1, "queue_size": 1}


def test_a_trainer_that_resumes_from_a_checkpoint_sets_the_step(server):
    server.post(*map(group, range(8)))
    for _ in range(3):
        server.batch()
    server.register_trainer(8, max_token_len=-1, starting_step=1)
    assert labels(by_step(server, 2)["batch"]) == [6, 7]
    assert labels(by_step(server, 1)["batch"]) == [0, 1]


def test_kills_at_any_moment_lose_nothing_and_repeat_nothing(server):
    acknowledged, received, done, rng = [], [], threading.Event(), random.Random(0)

    def until_answered(request):
        while True:
            with suppress(*BROKEN):
                return request()
            time.sleep(0.01)

    def post():
        for label in itertools.takewhile(lambda _: not done.is_set(), itertools.count(0, 2)):
            body = [group(label, length=2000), group(label + 1, length=2000)]
            answer = until_answered(lambda: send(server, "/scored_data_list", body, Idempotency_Key=str(label)))  # noqa: B023
            acknowledged.extend([label, label + 1] * (answer[0] == 200))

    def train():
        while not done.is_set():
            received.extend(labels(until_answered(lambda: by_step(server, len(received) // 2 + 1))["batch"] or []))

    threads = [threading.Thread(target=work, daemon=True) for work in (post, train)]
    for thread in threads:
        thread.start()
    for _ in range(5):
        before = len(received)
        while len(received) == before:
            time.sleep(0.01)
        time.sleep(rng.random() / 10)
        restart(server)
    done.set()
    for thread in threads:
        thread.join()
    assert received + labels(server.drain()) == acknowledged == list(range(len(acknowledged)))


def test_a_second_server_cannot_use_the_folder(server):
    ended = command("--port", 0, "--dir", "the queue")
    assert ended.returncode == 2 and "Another rollout server is using the queue" in ended.stderr


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("PRAGMA user_version = 2", "has format version 2, and this reads 1. Upgrade turnhall."),
        ("PRAGMA application_id = 0", "is not a queue of Turnhall's"),
        (None, "file is not a database"),
    ],
)
def test_a_file_that_is_not_ours_to_read_is_left_alone(change, reason):
    path = Path(shutil.copytree(ROOT / "tests/stored/v1/queue", "queue"), "queue.sqlite3")
    if change:
        with closing(sqlite3.connect(path)) as database:
            database.execute(change)
    else:
        path.write_text("some notes " * 100)
    before = path.read_bytes()
    ended = command("--port", 0, "--dir", "queue")
    assert ended.returncode == 2 and reason in ended.stderr and path.read_bytes() == before


def test_a_full_disk_refuses_the_post_and_spoils_nothing(server):
    resource = pytest.importorskip("resource")
    server.post(group(1), group(2))
    usual = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (2**20, usual[1]))
    status, text = send(server, "/scored_data", group(3, length=100_000), Idempotency_Key="key")
    assert status == 507 and "Free space" in text
    assert labels(server.batch()) == [1, 2]
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, usual)
    assert send(server, "/scored_data", group(3, length=100_000), Idempotency_Key="key")[0] == 200
    assert server.queued() == 1
