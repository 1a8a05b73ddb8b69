"""Whether the environment could ever keep a GPU waiting. Linux only; it needs two quiet cores.

python -m benchmarks.throughput [calls] [crowd] [memory] [press] [slots] [growth] [start] [workers] [own] [server]
"""

import os
import subprocess
import sys

from benchmarks.throughput import playing, rollout_servers, serving, starting
from proxy.tokens.loading import load_tokenizer
from tests.support.fake_endpoint import MODEL
from tests.support.sandbox import MARK, sandbox, why_unavailable

PARTS = {
    "calls": playing.calls,
    "crowd": playing.crowd,
    "memory": playing.memory,
    "press": playing.press,
    "slots": serving.slots,
    "growth": playing.growth,
    "start": starting.start,
    "workers": playing.workers,
    "own": serving.own_process,
    "server": rollout_servers.server,
}


def main(names):
    if unknown := [name for name in names if name not in PARTS]:
        sys.exit(f"There is no part named {unknown[0]}. Choose from: {', '.join(PARTS)}.")
    if {"workers", "own"} & {*names} and MARK not in os.environ:
        if why := why_unavailable():
            sys.exit(f"Ray is run only in a network namespace, and {why}. Name the other parts.")
        load_tokenizer(MODEL)  # Nothing can be downloaded in there.
        with sandbox() as inside:
            return subprocess.call(inside([sys.executable, "-m", "benchmarks.throughput", *names]))
    missed = False
    for name in names:
        for figure in PARTS[name]():
            print(figure, flush=True)
            missed |= not figure.holds
    return missed


sys.exit(main(sys.argv[1:] or list(PARTS)))
