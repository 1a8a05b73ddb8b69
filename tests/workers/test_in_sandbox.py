"""Ray runs only in a network namespace, so the tests that need it are in files that these start there."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from envs.pokemon.simulator.install import ensure_installed
from proxy.tokens.loading import load_tokenizer
from tests.support.fake_endpoint import MODEL
from tests.support.sandbox import sandbox, why_unavailable
from tests.support.servers import program


@pytest.mark.parametrize("file", ["on_this_machine.py", "on_a_cluster.py"])
def test_on_ray(file, tmp_path):
    if why := why_unavailable():
        (pytest.fail if os.environ.get("TURNHALL_REQUIRE_PROGRAMS") else pytest.skip)(why)
    program("npm")
    # Nothing can be downloaded in there.
    load_tokenizer(MODEL)
    cache = ensure_installed().modules.parents[1]
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name(file), f"--basetemp={tmp_path / 'in'}"]
    with sandbox() as inside:
        run = subprocess.run(inside(["env", f"TURNHALL_CACHE={cache}", *command]), capture_output=True, text=True)
    assert run.returncode == 0 and " passed" in run.stdout and "skipped" not in run.stdout, run.stdout + run.stderr
