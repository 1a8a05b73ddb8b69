"""Our rollout server's CPU a token against Atropos's, and its memory as the queue grows."""

import gzip
import json
import random
import tempfile
import urllib.request
from pathlib import Path

from benchmarks.throughput.figure import Figure
from benchmarks.throughput.serving import BATCH_SIZE, cpu_seconds
from tests.support.servers import AtroposServer, RolloutServer

ROW_TOKENS, REPLY_TOKENS, GROUP_SIZE = 760, 100, 4
# What `serve` posts at a time on a busy run: a cohort of three groups.
GROUPS_A_POST = 3
ROUNDS, BATCHES_A_ROUND = 3, 2
QUEUED_BATCHES = 3


def a_group(rng):
    prompt = ROW_TOKENS - REPLY_TOKENS
    tokens = [[rng.randrange(150_000) for _ in range(ROW_TOKENS)] for _ in range(GROUP_SIZE)]
    return {
        "env_id": 0,
        "tokens": tokens,
        "masks": [[-100] * prompt + row[prompt:] for row in tokens],
        "scores": [rng.random() for _ in tokens],
        "advantages": [[0.0] * prompt + [rng.gauss()] * REPLY_TOKENS for _ in tokens],
        "inference_logprobs": [[1.0] * prompt + [-rng.expovariate(2) for _ in range(REPLY_TOKENS)] for _ in tokens],
        "overrides": [{} for _ in tokens],
    }


def posts_of_a_batch(zipped):
    rng = random.Random(0)
    groups = [a_group(rng) for _ in range(BATCH_SIZE // GROUP_SIZE)]
    posts = [groups[start : start + GROUPS_A_POST] for start in range(0, len(groups), GROUPS_A_POST)]
    bodies = [json.dumps(post, separators=(",", ":")).encode() for post in posts]
    return [gzip.compress(body) for body in bodies] if zipped else bodies


def post(server, bodies, zipped=False):
    headers = {"Content-Type": "application/json"} | ({"Content-Encoding": "gzip"} if zipped else {})
    for body in bodies:
        headers["Idempotency-Key"] = random.randbytes(16).hex()
        urllib.request.urlopen(urllib.request.Request(f"{server.url}/scored_data_list", body, headers)).close()


def take(server, zipped=False):
    request = urllib.request.Request(f"{server.url}/batch", headers={"Accept-Encoding": "gzip"} if zipped else {})
    with urllib.request.urlopen(request) as response:
        batch = json.loads(gzip.decompress(response.read()) if zipped else response.read())["batch"]
    assert sum(len(group["tokens"]) for group in batch) == BATCH_SIZE


def peak_mb(server):
    return int(Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def cpu_a_token(servers, zipped):
    """They take turns, so that the machine's drift falls on both."""
    bodies, before = posts_of_a_batch(zipped), [cpu_seconds(server.pid) for server in servers]
    for server in servers * ROUNDS:
        for _ in range(BATCHES_A_ROUND):
            post(server, bodies, zipped)
            take(server, zipped)
    tokens = ROUNDS * BATCHES_A_ROUND * BATCH_SIZE * ROW_TOKENS
    ours, theirs = (
        1e6 * (cpu_seconds(server.pid) - then) / tokens for server, then in zip(servers, before, strict=True)
    )
    name = f"Our rollout server's CPU over Atropos's{', zipped both ways' * zipped}"
    return Figure(name, ours / theirs, f"{ours:.2f} against {theirs:.2f} µs a token, posted and served", at_most=0.1)


def memory(server):
    bodies, peaks = posts_of_a_batch(zipped=False), []
    for batches in (QUEUED_BATCHES, 10 * QUEUED_BATCHES):
        for _ in range(batches):
            post(server, bodies)
        for _ in range(batches):
            take(server)
        peaks.append(peak_mb(server))
    details = (
        f"a peak of {peaks[0]:.0f} MB with {QUEUED_BATCHES} batches queued, and of {peaks[1]:.0f} with ten times that"
    )
    return Figure("Our rollout server's memory at ten times the queue", peaks[1] / peaks[0], details, at_most=1.1)


def server():
    with tempfile.TemporaryDirectory() as folder:
        servers = [RolloutServer("--dir", folder).start(), AtroposServer().start()]
        try:
            for each in servers:
                each.register_trainer(BATCH_SIZE)
                each.register_env(group_size=GROUP_SIZE)
            yield memory(servers[0])
            yield from (cpu_a_token(servers, zipped) for zipped in (False, True))
        finally:
            for each in servers:
                each.stop()
