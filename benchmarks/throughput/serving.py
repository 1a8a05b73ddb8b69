"""How busy `serve` keeps an endpoint, with the shipped GPU config, the real rollout server and an eager trainer."""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from benchmarks.throughput.endpoint import endpoint
from benchmarks.throughput.figure import Figure
from benchmarks.throughput.metered import ENVIRONMENT
from tests.support.fake_endpoint import MODEL
from tests.support.runs import COMMAND
from tests.support.servers import RolloutServer

SLOTS = 256
BATCH_SIZE = 512
# Until the first cohort ends, only that one plays. So the count begins with the trainer's second step.
FIRST_STEP, LAST_STEP = 2, 26


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def idle_seconds():
    return int(Path("/proc/stat").read_text().split()[4]) / os.sysconf("SC_CLK_TCK")


def train(server, serve, steps):
    """The last batch. The others are not parsed, which would take CPU from what is measured."""
    while steps:
        if serve.poll() is not None:
            sys.exit("serve has stopped")
        with urllib.request.urlopen(f"{server.url}/batch") as response:
            batch = response.read()
        steps -= b"tokens" in batch
        time.sleep(0.1)
    return batch


def served(workers):
    """The share of slots in use, and a line of details. Qwen3's template gives each decision a row, as `fresh` does."""
    server = RolloutServer().start()
    server.register_trainer(BATCH_SIZE)
    with endpoint(SLOTS, (0.2, 4)) as policy, tempfile.TemporaryDirectory() as folder:
        flags = {
            "config": "qwen3-8b",
            "openai.base_url": policy.url,
            "openai.model_name": MODEL,
            "env.transcript": "fresh",
            "env.rollout_server_url": server.url,
            "env.workers": workers,
        }
        command = [*COMMAND, "serve", *(f"--{name}={value}" for name, value in flags.items())]
        serve = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stderr=subprocess.DEVNULL)
        try:
            train(server, serve, FIRST_STEP)
            began, before = time.monotonic(), [cpu_seconds(pid) for pid in (serve.pid, server.pid)]
            idle = -idle_seconds()
            batch = train(server, serve, LAST_STEP - FIRST_STEP)
            idle += idle_seconds()
            ended, after = time.monotonic(), [cpu_seconds(pid) for pid in (serve.pid, server.pid)]
            spans = [(max(start, began), min(end, ended)) for start, end in policy.calls() if end > began]
        finally:
            serve.terminate()
            serve.wait()
            server.stop()
    ours, theirs = (1000 * (late - early) for early, late in zip(before, after, strict=True))
    rows = (LAST_STEP - FIRST_STEP) * BATCH_SIZE
    tokens = sum(len(row) for group in json.loads(batch)["batch"] for row in group["tokens"]) / BATCH_SIZE
    details = (
        f"{len(spans)} calls and {rows} rows of about {tokens:.0f} tokens in {ended - began:.0f} s; CPU ms a row: "
        f"{ours / rows:.2f} in serve's own process, {theirs / rows:.2f} in the rollout server; "
        f"{idle / (ended - began):.2f} of the machine's {os.cpu_count()} cores idle"
    )
    return sum(max(0, end - start) for start, end in spans) / SLOTS / (ended - began), details


def slots():
    yield Figure("Slots busy under serve", *served(0), at_least=0.95)


def slots_with_workers():
    """For the cost that stays in the run's own process. On two cores, Ray only adds to the crowd."""
    yield Figure("Slots busy under serve with two workers", *served(2))
