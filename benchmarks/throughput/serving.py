"""How busy `serve` keeps an endpoint, with the shipped GPU config, our rollout server and an eager trainer."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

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


def staleness(answer):
    """By Little's law, this mean is the backlog in batches. It comes from the rows, and not from the gate's count."""
    rows = [row for group in answer["batch"] for row in group["group_overrides"]["weight_versions"]]
    return statistics.fmean(answer["step"] - int(row[0].removeprefix("trainer_step_")) for row in rows)


class Served(NamedTuple):
    busy: float
    own_ms: float
    staleness: float
    details: str


def served(workers):
    """Qwen3's template gives each decision a row, as `fresh` does."""
    with endpoint(SLOTS, (0.2, 4)) as policy, tempfile.TemporaryDirectory() as folder:
        server = RolloutServer("--dir", Path(folder, "queue")).start()
        server.register_trainer(BATCH_SIZE)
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
    busy = sum(max(0, end - start) for start, end in spans) / SLOTS / (ended - began)
    details = (
        f"{len(spans)} calls and {rows} rows of about {tokens:.0f} tokens in {ended - began:.0f} s; "
        f"{busy:.1%} of slots busy; CPU ms a row: {ours / rows:.2f} in serve's own process, {theirs / rows:.2f} in "
        f"the rollout server; {idle / (ended - began):.2f} of the machine's {os.cpu_count()} cores idle"
    )
    return Served(busy, ours / rows, staleness(json.loads(batch)), details)


def slots():
    run = served(0)
    yield Figure("Slots busy under serve", run.busy, run.details, at_least=0.98)
    details = "the mean over the last batch's rows, against max_batches_offpolicy"
    yield Figure("Steps from a row's first call to its batch", run.staleness, details, at_most=3)


def own_process():
    """On two cores, Ray only adds to the crowd, so the slots' use says little here."""
    run = served(2)
    yield Figure("CPU ms a row in the run's own process, with two workers", run.own_ms, run.details, at_most=0.45)
