"""Real servers on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from functools import cache

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@cache
def _held_socket():
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


def dead_url():
    """A port of ours that refuses connections, and that no server can take meanwhile."""
    return f"http://127.0.0.1:{_held_socket().getsockname()[1]}"


def fetch(url, body=None, method=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def program(name):
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("TURNHALL_REQUIRE_PROGRAMS") else pytest.skip)(f"{name} is not on PATH")
    return path


class Server:
    def __init__(self, command, health, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [*map(str, command), "--host", "127.0.0.1", "--port", str(self.port)]
        self._health = health
        self._process = None

    def start(self, log=subprocess.DEVNULL):
        self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        deadline = time.monotonic() + 300
        while True:
            try:
                fetch(self.url + self._health)
                return self
            except OSError as error:
                if getattr(error, "code", None) == 401:  # It is up, and wants its token.
                    return self
                if self._process.poll() is not None or time.monotonic() > deadline:
                    self.stop()
                    raise RuntimeError(f"did not start: {self._command}") from None
                time.sleep(0.05)

    @property
    def pid(self):
        return self._process.pid

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def stop(self, gently=False):
        """`gently` lets it stop its own children."""
        self._process.send_signal(signal.SIGTERM if gently else signal.SIGKILL)
        self._process.wait()


class RolloutServer(Server):
    """Ours, with the trainer's side of the protocol."""

    def __init__(self, *flags, port=None):
        super().__init__([sys.executable, "-m", "turnhall", "rollout-server", *flags], "/", port)

    def register_trainer(self, batch_size, max_token_len=4096, num_steps=1000, starting_step=0):
        registration = {
            "wandb_group": "trainer-group",
            "wandb_project": "trainer-project",
            "batch_size": batch_size,
            "max_token_len": max_token_len,
            "checkpoint_dir": "",
            "save_checkpoint_interval": 0,
            "starting_step": starting_step,
            "num_steps": num_steps,
        }
        fetch(f"{self.url}/register", registration)
        self.batch()

    def register_env(self, name="game", group_size=4, weight=1, **more):
        asked = {"max_token_length": 4096, "desired_name": name, "weight": weight, "group_size": group_size}
        return fetch(f"{self.url}/register-env", asked | more)["env_id"]

    def status_of(self, env_id):
        return fetch(f"{self.url}/status-env", {"env_id": env_id}, "GET")

    def post(self, *groups):
        return fetch(f"{self.url}/scored_data_list", groups)

    def batch(self):
        return fetch(f"{self.url}/batch")["batch"] or []

    def drain(self):
        groups = []
        while batch := self.batch():
            groups += batch
        return groups

    def queued(self):
        return fetch(f"{self.url}/status")["queue_size"]


class AtroposServer(RolloutServer):
    """Atropos's own."""

    def __init__(self, port=None):
        python = os.environ.get("TURNHALL_ATROPOS_PYTHON", sys.executable)
        Server.__init__(self, [python, "-m", "atroposlib.cli.run_api"], "/", port)
