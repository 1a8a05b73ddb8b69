"""Where Ray may run. Some of its defaults reach beyond the machine, so they are off, and there is no route out."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub.constants import HF_HOME

MARK = "TURNHALL_IN_SANDBOX"
# A network, mounts and process ids of its own. Whatever is started inside ends with the command.
_UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def why_unavailable():
    try:
        trial = subprocess.run([*_UNSHARE, "ip", "link", "set", "lo", "up"], capture_output=True, text=True)
    except FileNotFoundError:
        return "unshare is not on PATH"
    return trial.returncode and f"no network namespace can be made here: {trial.stderr.strip()}"


@contextmanager
def sandbox():
    """A function from a command to one that runs in a new namespace."""
    # Not under a test's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as home:
        # With this file, a head does not ask the clouds' metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            MARK: "1",
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            # `ray start` posts one report even so. Nothing listens there, in the namespace's own loopback.
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",  # Or they starve on a busy machine.
            "HF_HOME": HF_HOME,
            "HF_HUB_OFFLINE": "1",
        }
        proxies = [word for name in os.environ if name.lower().endswith("_proxy") for word in ("-u", name)]
        settings = [*proxies, *(f"{name}={value}" for name, value in variables.items())]
        inside = ["sh", "-c", 'ip link set lo up && "$@"', "sh", "env", *settings]
        yield lambda command: [*_UNSHARE, *inside, *map(str, command)]
