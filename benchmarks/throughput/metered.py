"""`process` in a new interpreter, metered from its first match to its end. Linux only.

Records, the file of groups and offline W&B are all on, unless the config says otherwise.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from envs.cli.main import PROCESS_DEFAULTS
from envs.core.config.source import ConfigSource
from envs.diplomacy.spec import SPEC
from envs.run.train.process import process

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"WANDB_MODE": "offline", "PYTHONPATH": str(ROOT)}
_PULSE_SECONDS = 0.005


@dataclass
class Metered:
    cpu_seconds: float
    # Until the last cohort was written.
    wall_seconds: float
    # The peak of resident memory, over what it was before the first match.
    growth_mb: float
    lag_p99_ms: float
    worst_lag_ms: float


def metered(config, in_pauses=None):
    """With `in_pauses`, the run is stopped twice a second while that is called. Only its CPU then means anything."""
    with tempfile.TemporaryDirectory(prefix="throughput-") as folder, Path(folder, "log").open("w+") as log:
        Path(folder, "run.yaml").write_text(json.dumps(config))
        run = subprocess.Popen([sys.executable, "-m", __name__], cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log)
        while in_pauses and run.poll() is None:
            if any(Path(folder).glob("game_logs/*.jsonl")) and not Path(folder, "figures.json").exists():
                run.send_signal(signal.SIGSTOP)
                try:
                    in_pauses()
                finally:
                    run.send_signal(signal.SIGCONT)
            time.sleep(0.5)
        if run.wait():
            sys.exit(Path(log.name).read_text())
        return Metered(**json.loads(Path(folder, "figures.json").read_text()))


def _resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


async def _meter():
    loaded = ConfigSource(SPEC, Path("run.yaml"), {}, PROCESS_DEFAULTS).load()
    # A worker's first records come a heartbeat late, but without W&B play begins as soon as the output is opened.
    first_sign = "game_logs/*.jsonl" if loaded.config.env.use_wandb else "data/*.jsonl"
    run = asyncio.create_task(process(loaded))
    lags, peak, playing = [], 0, False
    while not run.done():
        if not playing:
            cpu, began, memory = time.process_time(), time.time(), _resident_mb()
        due = time.monotonic() + _PULSE_SECONDS
        await asyncio.sleep(_PULSE_SECONDS)
        if playing := playing or any(Path().glob(first_sign)):
            lags.append(time.monotonic() - due)
            peak = max(peak, _resident_mb()) if len(lags) % 10 == 1 else peak
    run.result()
    lags.sort()
    spent = (time.process_time() - cpu, Path("data/diplomacy.jsonl").stat().st_mtime - began)
    return Metered(*spent, peak - memory, 1000 * lags[int(0.99 * len(lags))], 1000 * lags[-1])


if __name__ == "__main__":
    Path("figures.json").write_text(json.dumps(vars(asyncio.run(_meter()))))
