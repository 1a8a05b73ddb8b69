"""The engine's processes, and life without the engine."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import papersseum
import pytest

from envs import SetupError
from envs.papersseum import workers
from envs.papersseum.extra import require_engine
from envs.papersseum.position import NO_TURNS, Opening
from proxy.errors import GaveUp

ROOT = Path(__file__).parents[2]
OPENING = Opening(1, NO_TURNS, 60)


def python(code, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, env=environment)


def test_a_worker_serves_several_loops_and_a_dead_one_is_replaced(monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    pool = workers.Workers(1)
    first = asyncio.run(pool.run(OPENING)).position
    with pytest.raises(RuntimeError, match="engine failed"):
        asyncio.run(pool.run(Opening(-1, NO_TURNS, 60)))
    assert len(started) == 1
    started[0].kill()
    assert asyncio.run(pool.run(OPENING)).position == first
    pool.close_idle()
    assert len(started) == 2 and all(process.poll() is not None for process in started)


async def test_a_worker_that_cannot_start_makes_the_match_void(monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(GaveUp, match="engine's process ended"):
        await workers.Workers(1).run(OPENING)


def test_a_worker_ends_with_a_parent_that_is_killed():
    # The worker shares the parent's stderr, so `run` returns only once it too has ended.
    ended = python(
        "import asyncio, os\n"
        "from envs.papersseum.position import NO_TURNS, Opening\n"
        "from envs.papersseum.workers import WORKERS\n"
        "print(asyncio.run(WORKERS.run(Opening(1, NO_TURNS, 60))).position.step, flush=True)\n"
        "os.kill(os.getpid(), 9)"
    )
    assert (ended.returncode, ended.stdout, ended.stderr) == (-9, "0\n", "")


OWNER_OF_A_BUSY_WORKER = """
import asyncio
from envs.papersseum.workers import WORKERS

class Stuck:
    def __reduce__(self):  # The worker runs this as it reads the job.
        return exec, ("import os, time; print(os.getpid(), flush=True); time.sleep(600)",)

asyncio.run(WORKERS.run(Stuck()))
"""


def test_a_worker_in_the_middle_of_a_job_ends_with_a_parent_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", OWNER_OF_A_BUSY_WORKER], stderr=subprocess.PIPE, cwd=ROOT) as owner:
        worker = int(owner.stderr.readline())
        owner.kill()
        try:
            # The worker shares the parent's stderr, which closes only once both have ended.
            assert owner.communicate(timeout=60)[1] == b""
        except subprocess.TimeoutExpired:
            os.kill(worker, signal.SIGKILL)
            raise


def test_without_the_extra_help_works_and_playing_names_the_install_command():
    code = "import runpy, sys; sys.modules['papersseum'] = None; runpy.run_module('envs.papersseum')"
    assert "--env.death_penalty" in python(code, "process", "--help").stdout
    refused = python(code, "prompt")
    assert refused.returncode == 2 and "pip install '.[papersseum]'" in refused.stderr


def test_another_engine_is_refused(monkeypatch):
    monkeypatch.setattr(papersseum, "ENGINE_HASH", "0123")
    with pytest.raises(SetupError, match=r"has engine 0123.*pip install"):
        require_engine()
