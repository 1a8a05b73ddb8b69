import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.runs import records
from tests.support.sandbox import MARK

only_in_the_sandbox = pytest.mark.skipif(MARK not in os.environ, reason="run it by way of test_in_sandbox.py")


class Command:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def output(self):
        return self._log.read_text()

    def alive(self):
        assert self.process.poll() is None, self.output
        return True

    def finish(self, status=0):
        assert self.process.wait(900) == status, self.output
        assert "Traceback" not in self.output
        return self.output

    def worker(self, number):
        return int(re.findall(rf"Worker {number} is process (\d+)", self.output)[-1])

    def kill_worker(self, number):
        os.kill(self.worker(number), signal.SIGKILL)


@contextmanager
def started(words, **variables):
    log = Path(f"run-{len(list(Path().glob('run-*.log')))}.log")
    with log.open("w") as output:
        process = subprocess.Popen(
            [*map(str, words)], stdout=output, stderr=output, env=os.environ | variables, start_new_session=True
        )
    try:
        yield Command(process, log)
    finally:
        process.kill()
        process.wait()


def matches(folder):
    """All that was played, less the names and settings that differ between two runs."""
    return [(r.setup.seed, r.setup.start, r.start, r.calls, r.steps, r.end) for r in records(folder)]
