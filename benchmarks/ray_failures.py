"""`serve` on a Ray of two simulated hosts, while one of its nodes is killed, and then its head. Linux only.

python -m benchmarks.ray_failures

Exits non-zero if a cohort that was in play on the node is lost, if a group arrives twice, or if the run outlives its
head for long.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from pathlib import Path

from proxy.tokens.loading import load_tokenizer
from tests.support.fake_endpoint import MODEL, FakeEndpoint
from tests.support.runs import COMMAND, trained_spans, write_config
from tests.support.sandbox import MARK, sandbox, why_unavailable
from tests.support.servers import RolloutServer
from tests.support.shared import ROOT
from tests.workers.cluster import ADDRESS, NEAR, two_hosts
from tests.workers.support import started

PATIENCE_SECONDS = 300
WORKERS = 2


class Trainer:
    """It takes every batch."""

    def __init__(self, server):
        self.server, self.groups = server, []
        server.register_trainer(batch_size=16, num_steps=10**6)

    @property
    def cohorts(self):
        return {group["group_overrides"]["cohort_id"] for group in self.groups}

    def until(self, condition, what):
        """Train until something holds, and give the time at which it did."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                sys.exit(f"After {PATIENCE_SECONDS} s, this had not happened: {what}")
            self.groups += self.server.drain()
            time.sleep(0.05)
        return time.monotonic()


def workers_alive():
    return sum(path.read_bytes().startswith(b"ray::Worker") for path in Path("/proc").glob("[0-9]*/cmdline"))


def kill_a_node(trainer, run, node):
    begun = {path.name.rpartition("-m")[0] for path in Path("game_logs").glob("*.jsonl")}
    node.kill()
    killed = time.monotonic()
    noticed = trainer.until(lambda: "is lost" in run.output, "the loss was noticed")
    replaced = trainer.until(
        lambda: run.output.count(" is process ") == WORKERS + run.output.count("is lost"), "its workers were replaced"
    )
    made_up = trainer.until(lambda: begun <= trainer.cohorts, "every cohort that had begun arrived")
    print(
        f"A node with {run.output.count('is lost')} of the workers is killed: "
        f"noticed after {noticed - killed:.1f} s, replaced after {replaced - killed:.1f} s, "
        f"and every cohort that had begun was with the trainer after {made_up - killed:.1f} s."
    )


def kill_the_head(trainer, run, head):
    before = len(trainer.groups)
    head.kill()
    killed = time.monotonic()
    ended = trainer.until(lambda: run.process.poll() is not None, "serve ended")
    trainer.until(lambda: not workers_alive(), "the workers ended")
    print(
        f"The head is killed: serve ended after {ended - killed:.0f} s with status {run.process.returncode}, and "
        f"{len(trainer.groups) - before} more groups arrived. It said: {run.output.splitlines()[-1][:300]}"
    )


def measure(hidden):
    with two_hosts(hidden, head_cpus=2) as (head, far):
        policy, server = FakeEndpoint(host=NEAR), RolloutServer().start()
        policy.delay = lambda: 0.2
        trainer = Trainer(server)
        settings = {"total_steps": 10**6, "max_game_turns": 2, "ensure_scores_are_not_same": False}
        write_config(policy.entry(), rollout_server_url=server.url, workers=WORKERS, ray_address=ADDRESS, **settings)
        with started([*COMMAND, "serve", "--config", "config.yaml"], PYTHONPATH=str(ROOT)) as run:
            try:
                trainer.until(lambda: run.alive() and len(trainer.groups) >= 40, "the first groups arrived")
                kill_a_node(trainer, run, far)
                kill_the_head(trainer, run, head)
            except SystemExit:
                print(run.output, file=sys.stderr)
                raise
    names = Counter(
        (group["group_overrides"]["cohort_id"], group["group_overrides"]["row"]) for group in trainer.groups
    )
    replies, twice = sum(len(trained_spans(group)) for group in trainer.groups), names.total() - len(names)
    print(f"{len(names)} groups, whose {replies} replies were all exact; {twice} arrived twice.")
    return twice


def main():
    if MARK in os.environ:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            return measure(folder)
    if why := why_unavailable():
        return f"Ray is run only in a network namespace, and {why}."
    load_tokenizer(MODEL)  # Nothing can be downloaded in there.
    with sandbox() as inside:
        return subprocess.call(inside([sys.executable, "-m", "benchmarks.ray_failures"]))


if __name__ == "__main__":
    sys.exit(main())
