"""The demo, as `make demo` runs it."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.shared import ROOT


@pytest.fixture
def demo():
    command = [sys.executable, "-m", "turnhall", "demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        yield process
        if not has_ended(process.pid, seconds=0):
            os.killpg(process.pid, signal.SIGKILL)


def has_ended(group, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        listing = subprocess.run(["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True).stdout
        if not re.search(rf"^ *{group} +[^Z ]", listing, re.MULTILINE):
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)


def test_three_steps_with_gradients_on_updated_weights(demo):
    output, _ = demo.communicate(timeout=3600)
    assert demo.returncode == 0 and has_ended(demo.pid)
    steps = re.findall(r"legal orders (\d+)%, sampled from (\S+), gradient norm (\S+), logprob gap (\S+)", output)
    assert [version for _, version, _, _ in steps] == ["base", "step-1", "step-2"]
    assert all(int(legal) >= 70 and float(norm) > 0 and float(gap) < 1e-3 for legal, _, norm, gap in steps)
    assert "One turn of FRANCE" in output and "not learning" in output and "--openai.base_url" in output
    assert Path(output.split()[-1].removeprefix("file://")).name == "index.html" and any(Path().rglob("index.html"))


def test_ctrl_c_stops_all_that_it_started(demo):
    next(line for line in demo.stdout if "France plays" in line)
    os.killpg(demo.pid, signal.SIGINT)
    assert demo.wait(60) == 130 and has_ended(demo.pid)
    assert len(list(Path("runs").glob("*/*.log"))) == 5


def test_an_old_python_is_refused():
    Path("python").write_text("#!/bin/sh\nexit 1\n")
    Path("python").chmod(0o755)
    for name in ("pyproject.toml", "constraints.txt"):
        Path(name).touch()
    made = subprocess.run(["make", "-f", ROOT / "Makefile", "demo", "PYTHON=./python"], capture_output=True, text=True)
    assert made.returncode and "needs Python 3.11 or later" in made.stdout and not Path(".venv").exists()
