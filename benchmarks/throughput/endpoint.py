"""The tests' fake vLLM in a process of its own, with a fixed number of slots and a record of their use."""

import asyncio
import json
import random
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support.fake_endpoint import FakeEndpoint


class SlottedEndpoint(FakeEndpoint):
    def __init__(self, slots, fastest, slowest):
        self._slots, rng = asyncio.Semaphore(slots), random.Random(0)
        self.calls = []
        super().__init__(keep=False)
        self.delay = lambda: rng.uniform(fastest, slowest)

    async def _answer(self, request, route):
        async with self._slots:
            self.calls.append(span := [time.monotonic(), None])
            try:
                return await super()._answer(request, route)
            finally:
                span[1] = time.monotonic()


class Endpoint:
    def __init__(self, process):
        self._process = process
        self.url = process.stdout.readline().strip()

    def calls(self):
        """When each call since the last asking took its slot, and when it gave it up."""
        print(file=self._process.stdin, flush=True)
        return [(began, ended or time.monotonic()) for began, ended in json.loads(self._process.stdout.readline())]


@contextmanager
def endpoint(slots=4096, seconds=(0, 0)):
    command = [sys.executable, "-m", __name__, *map(str, (slots, *seconds))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Endpoint(process)


if __name__ == "__main__":
    server = SlottedEndpoint(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]))
    print(server.url, flush=True)
    for _ in sys.stdin:
        calls, server.calls = server.calls, []
        print(json.dumps(calls), flush=True)
