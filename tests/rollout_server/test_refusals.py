"""Bad requests and bad flags: each gets its reason, and changes nothing."""

import base64
import gzip
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rollout_server.posts import group, labels, send
from tests.support.servers import RolloutServer, fetch

NAN, INFINITY = float("nan"), float("inf")


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@pytest.fixture(scope="module")
def server():
    server = RolloutServer("--max-body-mb", 1).start()
    server.register_trainer(8, max_token_len=10)
    server.register_env()
    yield server
    server.stop()


def command(*flags):
    words = [sys.executable, "-m", "turnhall", "rollout-server", *map(str, flags)]
    return subprocess.run(words, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (group(masks=[[1, 2, 3]] * 3 + [[1, 2]]), "row 3 is ragged: it has 3 tokens, and a length of 2 in masks"),
        (group(masks=[]), "tokens has 4 rows, and masks has 0"),
        (group(scores=[1]), "tokens has 4 rows, and scores has 1"),
        (group(inference_logprobs=[[1.0]] * 4), "a length of 1 in inference_logprobs"),
        (group(advantages=[[0.0] * 4] * 4), "a length of 4 in advantages"),
        (group(overrides=[{}]), "and overrides has 1"),
        (group(scores=[0, NAN, 1, 2]), "scores holds NaN or Infinity"),
        (group(inference_logprobs=[[0, 0, -INFINITY]] * 4), "inference_logprobs holds NaN or Infinity"),
        (group(group_overrides={"x": INFINITY}), "group_overrides holds NaN or Infinity"),
        (group(scores=[0, "nan", 1, 2]), ".scores[1]"),
        (group(length=11), "row 0 is too long: it has 11 tokens, and the trainer's max_token_len is 10"),
        (group(rows=0), "it is empty"),
        (group(tokens=[[]] * 4, masks=[[]] * 4), "a row with no tokens"),
        (group(rows=9), "9 rows do not fit in the trainer's batch_size, 8"),
        (group(advantages=[[0, None, 0]] * 4), "`advantages[0][1]`"),
        (group(-1), "`tokens[0][0]`"),
        (group(2**70), "`tokens[0][0]`"),
        (group(env_id=1), "env_id 1 is unknown"),
        (group(env_id=-1), "env_id -1 is unknown"),
        (group(messages=[[{"role": "user", "content": "\ud83d"}]] * 4), "surrogate"),
        (group(messages=[[{"role": "user", "content": "\udc00"}]] * 4), "surrogate"),
        (group(images=nested(70)), "nests deeper than the limit, 64"),
    ],
)
def test_a_bad_group_is_refused_with_its_whole_post(server, bad, reason):
    for route, body in (("/scored_data", bad), ("/scored_data_list", [group(9, 0), bad])):
        status, text = send(server, route, body)
        assert status == 422 and reason in json.loads(text)["detail"]
    server.post(group(1, 0, length=10), group(2, 0))
    assert labels(server.drain()) == [1, 2] and server.queued() == 0


@pytest.mark.parametrize(
    ("body", "headers", "status", "reason"),
    [
        (b"", {}, 422, "cannot be read"),
        (b'{"tokens": [[1]], "masks": [[1]], "scores": [1e999]}', {}, 422, "out of range"),
        (b'{"tokens": [[1]], "masks": [[1]], "scores": [1], "advantages": [[1e999]]}', {}, 422, "out of range"),
        (b'{"tokens": [[1]], "masks": [[1]], "scores": [1], "images": "\xff"}', {}, 422, "UTF-8"),
        (b'{"images": ' + b"[" * 200_000, {}, 422, "nests deeper"),
        (b" " * 2**20 + b"{}", {}, 413, "the limit is 1 MB"),
        (gzip.compress(b" " * 2**28), {"Content_Encoding": "gzip"}, 413, "the limit is 1 MB, unzipped"),
        (b"plain text", {"Content_Encoding": "gzip"}, 400, "gzip"),
        (json.dumps(group()).encode(), {"Origin": "https://example.com"}, 403, "Web pages"),
    ],
    ids=["empty", "overflow", "overflow in a row", "latin-1", "deep", "large", "bomb", "not gzip", "from a page"],
)
def test_a_bad_body(server, body, headers, status, reason):
    answer = send(server, "/scored_data", body, **headers)
    assert answer[0] == status and reason in answer[1]
    assert server.queued() == 0 and fetch(f"{server.url}/queue")["refused"][str(status)]


def test_neither_a_web_page_nor_a_head_request_takes_a_batch_or_resets(server):
    server.post(group(1), group(2))
    for route in ("/batch", "/reset_data"):
        assert send(server, route, Sec_Fetch_Site="cross-site")[0] == 403
        assert send(server, route, method="HEAD")[0] == 405
    assert send(server, "/queue", Sec_Fetch_Site="none")[0] == 200
    assert labels(server.batch()) == [1, 2]


def test_what_could_never_make_a_batch_is_refused_when_it_registers(server):
    asked = {"max_token_length": 9, "desired_name": "odd", "weight": 1, "group_size": 3}
    assert "group_size 3 does not divide the trainer's batch_size 8" in send(server, "/register-env", asked)[1]
    with pytest.raises(OSError, match="409"):
        server.register_trainer(16, max_token_len=10)
    assert send(server, "/status-env", {"env_id": 5}, "GET")[0] == 422
    assert send(server, "/batch?step=next")[0] == 422


def test_a_post_before_any_trainer_wedges_nothing(rollout):
    status, text = send(rollout, "/scored_data", group(1))
    assert status == 409 and "No trainer has registered" in text
    rollout.register_trainer(4)
    rollout.post(group(2))
    assert labels(rollout.drain()) == [2]


def test_a_full_queue_takes_posts_again_once_a_batch_has_gone(started):
    server = started(RolloutServer("--max-queue-mb", 0.0001))
    server.register_trainer(8)
    server.status_of(server.register_env("awaited", min_batch_allocation=0.5))
    server.post(group(1))
    server.post(group(2))
    status, text = send(server, "/scored_data", group(3))
    assert status == 503 and "The queue is full" in text and "--max-queue-mb" in text
    assert labels(server.batch()) == [1, 2]
    assert send(server, "/scored_data", group(3))[0] == 200


def test_a_huge_size_means_no_limit(started):
    server = started(RolloutServer("--max-body-mb", 1e308, "--max-queue-mb", 1e308))
    server.register_trainer(4)
    server.post(group(1))
    assert labels(server.batch()) == [1]


def test_every_route_wants_the_token(started, monkeypatch):
    monkeypatch.setenv("TURNHALL_ROLLOUT_TOKEN", "s3cret\n")
    server = started(RolloutServer())
    for wrong in ("", "Bearer s3cre", "Bearer é", "Basic !", "Basic " + base64.b64encode(b"s3cret:").decode()):
        for route in ("/", "/batch", "/reset_data", "/queue"):
            status, text = send(server, route, Authorization=wrong)
            assert status == 401 and "TURNHALL_ROLLOUT_TOKEN" in text and "s3cre" not in text
    for right in ("Bearer s3cret", "Basic " + base64.b64encode(b"anyone:s3cret").decode()):
        assert send(server, "/info", Authorization=right)[0] == 200


def test_a_request_that_cannot_be_parsed_leaves_its_token_out_of_the_log():
    with Path("log").open("w") as log:
        server = RolloutServer("--token", "s3cret").start(log)
    try:
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(b"GET /info HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer s3cret\r\r\n\r\n")
            assert b" 400 " in client.recv(100)
    finally:
        server.stop(gently=True)
    assert "Listening" in Path("log").read_text() and "s3cret" not in Path("log").read_text()


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--host", "0.0.0.0"], "Set TURNHALL_ROLLOUT_TOKEN here and for each serve, or say --no-token"),
        (["--host", ""], "or say --no-token"),
        (["--token", "s3cret word"], "only letters, digits"),
        (["--port", "70000"], "0 to 65535"),
        (["--max-queue-mb", "nan"], "give a number"),
        (["--dir", "a file"], "Cannot make the folder a file"),
    ],
)
def test_bad_flags(flags, reason):
    Path("a file").touch()
    ended = command(*flags)
    assert ended.returncode == 2 and reason in ended.stderr and "s3cret" not in ended.stderr


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ended = command("--port", taken.getsockname()[1])
    assert ended.returncode == 2 and "Change --host or --port" in ended.stderr
