"""A Ray of two hosts, for use inside the sandbox. The far one has two CPUs, and cannot see our files."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

NEAR, FAR = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{NEAR}:6379"
_RAY = Path(sys.executable).with_name("ray")
_START = ["start", "--block", "--num-gpus=0", "--object-store-memory=100000000"]
# The switch that keeps Ray from looking for a public address also makes `ray start` take this for a Mac, and refuse
# to join a head. Ray's own way past that turns the lookup on again, so it is set for that one check alone.
_JOINING_RAY = """
import types, ray.scripts.scripts as cli
cli.ray_constants = types.SimpleNamespace(**vars(cli.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
cli.main()
"""


def _node(command, log):
    with log.open("w") as output:
        environment = os.environ | {"PYTHONPATH": ""}
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment, cwd="/")


def _wait_for(text, node, log):
    deadline = time.monotonic() + 600
    while text not in log.read_text():
        assert node.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)


@contextmanager
def two_hosts(hidden, head_cpus=0):
    """Gives the head's process and the far node's. `hidden` is a folder that is empty on the far host."""
    subprocess.run([_RAY, "get-auth-token", "--generate"], check=True, capture_output=True)
    logs = [Path.home() / f"{name}.log" for name in ("near", "far")]
    script = 'mount -t tmpfs none "$0" && echo apart && read wired && exec "$@"'
    join = [
        sys.executable,
        "-c",
        _JOINING_RAY,
        *_START,
        f"--address={ADDRESS}",
        f"--node-ip-address={FAR}",
        "--num-cpus=2",
    ]
    nodes = [far := _node(["unshare", "--net", "--mount", "sh", "-c", script, hidden, *join], logs[1])]
    try:
        _wait_for("apart", far, logs[1])
        subprocess.run(["ip", "link", "add", "near", "type", "veth", "peer", "far", "netns", str(far.pid)], check=True)
        for enter, name, address in (([], "near", NEAR), (["nsenter", "--net", f"--target={far.pid}"], "far", FAR)):
            steps = f"address add {address}/24 dev {name}\nlink set {name} up\nlink set lo up\n"
            subprocess.run([*enter, "ip", "-batch", "-"], input=steps, text=True, check=True)
        # The link goes when the far host dies, and must not take the head's address with it.
        subprocess.run(["ip", "address", "replace", f"{NEAR}/32", "dev", "lo"], check=True)
        head = [
            _RAY,
            *_START,
            "--head",
            f"--node-ip-address={NEAR}",
            f"--num-cpus={head_cpus}",
            "--include-dashboard=false",
        ]
        nodes.append(_node(head, logs[0]))
        _wait_for("Ray runtime started", nodes[1], logs[0])
        far.stdin.write(b"\n")
        far.stdin.flush()
        _wait_for("Ray runtime started", far, logs[1])
        yield nodes[1], far
    finally:
        for node in nodes:
            node.kill()
            node.wait()
