"""The tests' fake vLLM in a process of its own, with a fixed number of slots and a record of their use."""

import asyncio
import json
import random
import re
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support.fake_endpoint import END_OF_TURN, FakeEndpoint, Sample, odd_ids, play_from_menu

_LONGEST_DECISION = 2500


def hold_everything(prompt, rng):
    units = re.findall(r"^([AF] \S+) to ", prompt.rpartition("You are ")[2], re.MULTILINE)
    return "\n".join(["<orders>", *(f"{unit} H" for unit in units), "</orders>"])


class SlottedEndpoint(FakeEndpoint):
    def __init__(self, slots, fastest, slowest, moving):
        self._slots, rng = asyncio.Semaphore(slots), random.Random(0)
        self.calls = []
        super().__init__(keep=False, reply=play_from_menu if moving else hold_everything)
        self._pieces = [self.decode([token]) for token in range(len(self.tokenizer))]
        self.delay = lambda: rng.uniform(fastest, slowest)

    def _sample(self, body, headers, prompt, limit, seed):
        """With no checksums and a quicker decoder, so that it leaves the cores to what is measured."""
        if "messages" in body:
            return super()._sample(body, headers, prompt, limit, seed)
        rng, last_turn = random.Random(seed), prompt[-_LONGEST_DECISION:]
        text = self.reply("".join(map(self._pieces.__getitem__, last_turn)), rng)
        ids = [*odd_ids(text), END_OF_TURN][:limit]
        return Sample(body, headers, "", prompt, text, ids, [-rng.expovariate(2) for _ in ids], "stop", None)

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
def endpoint(slots=4096, seconds=(0, 0), moving=True):
    command = [sys.executable, "-m", __name__, *map(str, (slots, *seconds, int(moving)))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Endpoint(process)


if __name__ == "__main__":
    server = SlottedEndpoint(int(sys.argv[1]), *map(float, sys.argv[2:]))
    print(server.url, flush=True)
    for _ in sys.stdin:
        calls, server.calls = server.calls, []
        print(json.dumps(calls), flush=True)
