"""One Node process, which answers a line of messages with a line of replies."""

import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from envs.pokemon.simulator.install import Installation

Json = dict[str, Any]

SCRIPT = Path(__file__).with_name("worker.cjs")
STALL_SECONDS = 30.0


class Lost(Exception):
    """A Node process died or stalled, and is gone with all its battles."""


class NodeProcess:
    """A child process that runs the simulator (worker.cjs) and holds battles. Calls to it block."""

    def __init__(self, installation: Installation) -> None:
        self.battles: set[int] = set()
        # Unlike a pipe, a socket pair times out on writing as well as on reading.
        self._socket, stdio = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        with stdio:
            self._process = subprocess.Popen(
                [installation.node, str(SCRIPT), str(os.getpid())],
                stdin=stdio.fileno(),
                stdout=stdio.fileno(),
                stderr=self._stderr,
                env=os.environ | {"NODE_PATH": str(installation.modules)},
                # Out of Ctrl-C's reach, so that battles can end in order.
                process_group=0,
            )
        self.pid = self._process.pid

    def ask(self, messages: list[Json]) -> list[Json]:
        self._socket.settimeout(STALL_SECONDS)
        try:
            self._socket.sendall(json.dumps(messages).encode() + b"\n")
            replies: list[Json] = json.loads(self._replies.readline())
        except TimeoutError:
            raise Lost(f"it gave no answer in {STALL_SECONDS:g} s{self.stop()}") from None
        except (OSError, ValueError):
            raise Lost(f"it died{self.stop()}") from None
        return replies

    def stop(self) -> str:
        """Kills the process, and returns what it wrote to stderr, as the end of a sentence."""
        self._process.kill()
        self._process.wait()
        with self._replies, self._socket, self._stderr:
            self._stderr.seek(0)
            words = " ".join(self._stderr.read(600).decode(errors="replace").split())
        return f", saying: {words}" if words else ""
