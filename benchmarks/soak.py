"""`serve` through our rollout server, with failing endpoints and kills. Linux only.

python -m benchmarks.soak [MATCHES]
"""

import http.client
import itertools
import json
import logging
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from tests.support.fake_endpoint import END_OF_TURN, FakeEndpoint
from tests.support.runs import COMMAND, trained_spans, wandb_run
from tests.support.servers import RolloutServer, fetch

KEY = "sk-soak-0123456789"
FAULTS = (429, 500, "hang", "cut", "abort", "malformed")
BATCH_SIZE = 64
KILLS = 10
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


def batches_of(server):
    """Each batch in turn, or an empty one while there is none. A fetch that breaks off is made again by its step."""
    for step in itertools.count(1):
        while True:
            try:
                if batch := fetch(f"{server.url}/batch?step={step}")["batch"]:
                    break
            except (OSError, http.client.HTTPException):
                pass
            yield []
        yield batch


def kill_in_a_post(server):
    """Kill the server as soon as it writes to its log, which is mostly before it has answered, and start it again."""
    log = Path("queue/queue.sqlite3-wal")
    before = log.stat().st_mtime_ns
    while log.stat().st_mtime_ns == before:
        time.sleep(0.0002)
    server.stop()
    server.start()


def count(batch, groups):
    for group in batch:
        groups[group["group_overrides"]["cohort_id"], group["group_overrides"]["row"]] += 1


def train(server, batches, serve, wanted, endpoints, to_kill):
    """Take batches until `wanted` matches have come, checking every row."""
    groups, matches, replies, footprints = Counter(), set(), 0, []
    kills, killer = [wanted * n / (KILLS + 1) for n in range(1, KILLS + 1)], threading.Thread()
    pauses, open_files = [wanted * n / 4 for n in (1, 2, 3, 4)], []
    deadline = time.monotonic() + 3600
    while len(matches) < wanted or kills or killer.is_alive():
        assert serve.poll() is None and time.monotonic() < deadline, "serve stopped or stalled"
        count(batch := next(batches), groups)
        for group in batch:
            matches.update(group["group_overrides"]["match_ids"])
            spans = trained_spans(group)
            assert all(ids[-1] == END_OF_TURN for _, ids in spans), "an aborted reply was trained"
            replies += len(spans)
        if matches:
            to_kill.stop()
            footprints.append((len(matches) / wanted, megabytes(serve.pid)))
        if pauses and len(matches) >= pauses[0] and not killer.is_alive():
            pauses.pop(0)
            open_files.append(open_files_when_idle(serve.pid, endpoints))
        if kills and len(matches) > kills[0] and not killer.is_alive():
            kills.pop(0)
            (killer := threading.Thread(target=kill_in_a_post, args=[server], daemon=True)).start()
        time.sleep(0.1)
    return groups, matches, replies, footprints, open_files


def main(wanted):
    logging.getLogger("aiohttp.server").disabled = True  # A fake that is killed mid-reply complains.
    folder, began = Path(tempfile.mkdtemp(prefix="soak-")), time.monotonic()
    endpoints = [failing_endpoint(kind, seed) for seed, kind in enumerate(("vllm", "sglang", "vllm", "openai"))]
    *replicas, rival = endpoints
    os.chdir(folder)
    server = RolloutServer("--dir", "queue").start()
    server.register_trainer(BATCH_SIZE)
    serve, batches = start_serve(folder, server, replicas, rival), batches_of(server)
    try:
        groups, matches, replies, footprints, open_files = train(
            server, batches, serve, wanted, endpoints, replicas[-1]
        )
        serve.terminate()
        serve.wait()
        count([group for batch in itertools.takewhile(bool, batches) for group in batch], groups)
        left = server.queued()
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
    lost = totals["groups_sent"] - len(groups) - left + totals.get("groups_lost", 0)
    print(f"the rollout server was killed {KILLS} times; {len(groups)} groups received, and {left} still queued")
    print(f"{lost} lost, {twice} twice, {totals.get('groups_unsure', 0)} in doubt; {len(leaks)} files hold the key")
    counted = ("groups_sent", "posts_repeated", "voids", "cohorts_dropped")
    print("serve counted:", ", ".join(f"{totals.get(name, 0)} {name}" for name in counted))
    first = statistics.median(memory for share, memory in footprints if share <= 0.25)
    last = statistics.median(memory for share, memory in footprints if share >= 0.75)
    print(f"memory, MB: median {first:.0f} in the first quarter, {last:.0f} in the last, ratio {last / first:.2f}")
    print(f"open files when idle, after each quarter: {', '.join(map(str, open_files))}")
    growths = last / first, max(open_files) / open_files[0]
    return bool(lost or twice or totals.get("groups_unsure") or leaks or max(growths) > ALLOWED_GROWTH)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
