"""Running the commands, and reading what they leave behind."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from wandb.proto import wandb_internal_pb2

from envs import read_record
from envs.core.config.source import ConfigSource
from envs.diplomacy.spec import SPEC
from envs.run.sinks.atropos.groups import MASKED
from envs.run.train.process import process
from envs.testing.scripted import checksum_logprobs

ONE_QUIET_YEAR = {"opponent_models": ["hold"], "max_game_turns": 1}
QUICK = {"use_wandb": False, "total_steps": 1, "steps_per_eval": 0, "doctor_timeout": 900}
COMMAND = [sys.executable, "-m", "envs.diplomacy"]


def write_config(policy, /, *, spec=SPEC, models=None, **env):
    """JSON is YAML."""
    path = Path("config.yaml")
    path.write_text(
        json.dumps({"env": QUICK | (ONE_QUIET_YEAR if spec is SPEC else {}) | env, "openai": policy, "models": models})
    )
    return path


def load(policy, /, *, spec=SPEC, models=None, flags=None, **env):
    path = write_config(policy, spec=spec, models=models, **env)
    return ConfigSource(spec, path, flags or {}, {"ensure_scores_are_not_same": False}).load()


async def play(policy, /, **settings):
    loaded = load(policy, **settings)
    await process(loaded)
    return groups(f"data/{loaded.source.spec.name}.jsonl")


def groups(path="data/diplomacy.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def records(folder="game_logs"):
    return [read_record(path) for path in sorted(Path(folder).glob("*.jsonl"))]


def cli(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900)


async def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "what the test waited for did not happen"
        await asyncio.sleep(0.02)
    return value


def trained_spans(group):
    """For each reply that a group trains: its prompt's ids and its own. Checks each against the checksums."""
    spans = []
    rows = zip(group["tokens"], group["masks"], group["inference_logprobs"], group["overrides"], strict=True)
    for tokens, masks, logprobs, override in rows:
        expected = zip(tokens, checksum_logprobs(tokens), masks, strict=True)
        assert list(zip(masks, logprobs, strict=True)) == [
            (MASKED, 1.0) if mask == MASKED else (token, logprob) for token, logprob, mask in expected
        ]
        edges = [i for i in range(1, len(masks)) if (masks[i] == MASKED) != (masks[i - 1] == MASKED)] + [len(masks)]
        if not override.get("set_advantage_to_zero"):
            spans += [(tokens[:start], tokens[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    return spans


def wandb_run(folder="."):
    """What the real client saved offline: the run, its config, and each row that was logged."""
    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    run, rows = None, []
    for payload in _log_entries(path.read_bytes()):
        entry = wandb_internal_pb2.Record.FromString(payload)
        if entry.HasField("run"):
            run = entry.run
        if entry.HasField("history"):
            rows.append({i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in entry.history.item})
    return run, {item.key: json.loads(item.value_json) for item in run.config.update}, rows


def _log_entries(data):
    """LevelDB's log format: 32 KiB blocks of pieces, each with a checksum, a length and a kind."""
    block, header, at, pending = 32768, 7, 7, b""
    while at + header <= len(data):
        if block - at % block < header:
            at += block - at % block
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pending += data[at + header : at + header + length]
        at += header + length
        if kind in (1, 4):  # A whole entry, or the last piece of one.
            yield pending
            pending = b""


@asynccontextmanager
async def running(command):
    """A command in the background, stopped as the first Ctrl-C stops it."""
    task = asyncio.create_task(command)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False
