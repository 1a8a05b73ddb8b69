"""Starting a Ray on this machine, or joining one."""

import logging
import os
import secrets
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

from envs.core.config.parts import WorkerSettings
from envs.core.extras import import_extra
from envs.run.play.ray.game_bundle import PACKAGE_ROOT
from proxy.errors import SetupError

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5
_STORE_BYTES_A_WORKER = 100 * 2**20
# No usage statistics, and no address but loopback. Ray reads these as it is imported.
_KEEP_TO_THIS_MACHINE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def connected(env: WorkerSettings) -> Iterator[Any]:
    """Start or join a Ray, and give the `ray` module.

    It blocks for seconds, but must not run in a thread: Ray's processes would end with that thread.
    """
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # Or a call that comes after the shutdown would start a default Ray.
    if not env.ray_address:
        os.environ.update(_KEEP_TO_THIS_MACHINE)
        # Ray lowers its workers' priority, and on a busy machine they then hardly run.
        os.environ.setdefault("RAY_worker_niceness", "0")
    ray = import_extra("ray", "ray", "env.workers")
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        if env.ray_address:
            _join(ray, env.ray_address, env.workers)
        else:
            _start(ray, env.workers, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="turnhall-ray-"))))
        yield ray


def _start(ray: Any, workers: int, home: Path) -> None:
    log.info("Starting Ray on this machine.")
    # Without this file in its home, Ray asks the metadata addresses of three clouds where it is.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # An auth token of our own, or Ray makes one and announces it.
    token = home / ".ray" / "auth_token"
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex(32))
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    usual, os.environ["HOME"] = str(Path.home()), str(home)
    try:
        _init(
            ray,
            "local",
            num_cpus=workers,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=_STORE_BYTES_A_WORKER * workers,
        )
    finally:
        os.environ["HOME"] = usual


def _join(ray: Any, address: str, workers: int) -> None:
    if address != "auto":
        # Ray itself would try for minutes.
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        except OSError as error:
            raise SetupError(
                f"env.ray_address: nothing answers at {address} ({error.strerror or error}). "
                "Start the cluster with `ray start --head`, and give the address that it prints."
            ) from None
    _init(ray, address)
    if (cpus := ray.cluster_resources().get("CPU", 0)) < workers:
        raise SetupError(
            f"env.workers is {workers}, but the cluster has {cpus:g} CPU(s), and each worker takes one. "
            "Add nodes, or lower workers."
        )


def _init(ray: Any, address: str, **options: Any) -> None:
    try:
        # Ray puts the working folder first on every worker's path, where a user's proxy.py would hide our package.
        with chdir(PACKAGE_ROOT), _our_signals_kept():
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    except Exception as error:  # Ray has no one type for what keeps it from starting.
        cause = " ".join(str(error).split())[:400]
        if address == "local":
            raise SetupError(f"Ray does not start: {cause} Without env.workers, no Ray is needed.") from None
        if address == "auto" and isinstance(error, ConnectionError):
            cause = "no Ray runs on this machine. Start one with `ray start --head`, or join one with `ray start`."
        raise SetupError(
            f"env.ray_address: cannot join {address}: {cause} This machine must be a node of that cluster, "
            "with the same Python and Ray."
        ) from None


@contextmanager
def _our_signals_kept() -> Iterator[None]:
    """Keep our signal handlers while Ray starts, since it would put its own in their place."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    on_terminate = signal.getsignal(signal.SIGTERM)
    # Ray's processes inherit this, and so outlast a terminal that closes for as long as the run needs them.
    on_hang_up = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, on_hang_up)
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's own would end the run with nothing sent.
