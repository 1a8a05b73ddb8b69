"""`serve` through the real rollout server, with failing endpoints and restarts. Linux only.

python -m benchmarks.soak [MATCHES]
"""

import json
import logging
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.fake_endpoint import END_OF_TURN, FakeEndpoint
from tests.support.runs import COMMAND, trained_spans, wandb_run
from tests.support.servers import RolloutServer

KEY = "sk-soak-0123456789"
FAULTS = (429, 500, "hang", "cut", "abort", "malformed")
BATCH_SIZE = 64
ALLOWED_GROWTH = 1.1
IDLE_SECONDS = 12


def failing_endpoint(kind, seed):
    endpoint, rng = FakeEndpoint(kind, key=KEY, keep=False), random.Random(seed)
    endpoint.fault = lambda body: rng.choice(FAULTS) if rng.random() < 0.1 else None
    endpoint.delay = lambda: rng.uniform(0.005, 0.03)
    return endpoint


def start_serve(folder, server, replicas, rival):
    config = {
        "env": {
            "max_game_turns": 3,
            "opponent_models": ["rival", "dumbbot", *["random"] * 4],
            "rollout_server_url": server.url,
            "total_steps": 10**6,
            "max_batches_offpolicy": 4,
            "max_game_logs": 500,
        },
        "openai": [replica.entry(timeout=1) for replica in replicas],
        "models": {"rival": rival.entry(timeout=1, api_key_env="SOAK_KEY")},
    }
    (folder / "soak.yaml").write_text(json.dumps(config))
    with (folder / "serve.log").open("w") as log:
        return subprocess.Popen(
            [*COMMAND, "serve", "--config", "soak.yaml", "--openai.api_key", KEY],
            cwd=folder,
            env=os.environ | {"WANDB_MODE": "offline", "SOAK_KEY": KEY},
            stdout=log,
            stderr=log,
        )


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def open_files_when_idle(pid, endpoints):
    """Take no batch until the gate has closed, the calls have ended and their connections have expired."""
    calls, quiet_since = None, time.monotonic()
    while time.monotonic() - quiet_since < IDLE_SECONDS:
        if (now := sum(endpoint.faults.total() for endpoint in endpoints)) != calls:
            calls, quiet_since = now, time.monotonic()
        time.sleep(0.1)
    counts = []
    for _ in range(10):  # The least, since a poll or a probe holds one for a moment.
        counts.append(len(list(Path(f"/proc/{pid}/fd").iterdir())))
        time.sleep(0.13)
    return min(counts)


def train(server, serve, wanted, endpoints, to_kill):
    """Take batches until `wanted` matches have come, checking every row."""
    groups, matches, replies, footprints = Counter(), set(), 0, []
    restarts, pauses, open_files = [wanted / 3, 2 * wanted / 3], [wanted * n / 4 for n in (1, 2, 3, 4)], []
    deadline = time.monotonic() + 3600
    while len(matches) < wanted:
        assert serve.poll() is None and time.monotonic() < deadline, "serve stopped or stalled"
        for group in server.drain():
            about = group["group_overrides"]
            groups[about["cohort_id"], about["row"]] += 1
            matches.update(about["match_ids"])
            spans = trained_spans(group)
            assert all(ids[-1] == END_OF_TURN for _, ids in spans), "an aborted reply was trained"
            replies += len(spans)
        if matches:
            to_kill.stop()
            footprints.append((len(matches) / wanted, megabytes(serve.pid)))
        if pauses and len(matches) >= pauses[0]:
            pauses.pop(0)
            open_files.append(open_files_when_idle(serve.pid, endpoints))
        if restarts and len(matches) > restarts[0]:
            restarts.pop(0)
            server.stop()
            server.start().register_trainer(BATCH_SIZE)
        time.sleep(0.1)
    return groups, matches, replies, footprints, open_files


def main(wanted):
    logging.getLogger("aiohttp.server").disabled = True  # A fake that is killed mid-reply complains.
    folder, began = Path(tempfile.mkdtemp(prefix="soak-")), time.monotonic()
    endpoints = [failing_endpoint(kind, seed) for seed, kind in enumerate(("vllm", "sglang", "vllm", "openai"))]
    *replicas, rival = endpoints
    server = RolloutServer().start()
    server.register_trainer(BATCH_SIZE)
    serve = start_serve(folder, server, replicas, rival)
    try:
        groups, matches, replies, footprints, open_files = train(server, serve, wanted, endpoints, to_kill=replicas[-1])
    finally:
        serve.terminate()
        serve.wait()
        server.stop()

    faults = sum((endpoint.faults for endpoint in endpoints), Counter())
    failed = faults.total() - faults[None]
    totals = {name.removeprefix("run/"): value for name, value in wandb_run(folder)[2][-1].items()}
    twice = sum(count > 1 for count in groups.values())
    leaks = [path for path in folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    print(f"{len(matches)} matches in {time.monotonic() - began:.0f} s; the outputs are in {folder}")
    print(f"{failed} of {faults.total()} calls failed; {replies} trained replies checked, none wrong")
    print(f"{len(groups)} groups received, {twice} of them twice; {len(leaks)} files hold the key")
    counted = ("server_restarts", "groups_sent", "groups_unsure", "voids", "cohorts_dropped")
    print("serve counted:", ", ".join(f"{totals.get(name, 0)} {name}" for name in counted))
    first = statistics.median(memory for share, memory in footprints if share <= 0.25)
    last = statistics.median(memory for share, memory in footprints if share >= 0.75)
    print(f"memory, MB: median {first:.0f} in the first quarter, {last:.0f} in the last, ratio {last / first:.2f}")
    print(f"open files when idle, after each quarter: {', '.join(map(str, open_files))}")
    growths = last / first, max(open_files) / open_files[0]
    return bool(twice or leaks or totals["server_restarts"] != 2 or max(growths) > ALLOWED_GROWTH)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
