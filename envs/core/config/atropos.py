"""What it takes for an Atropos config to work as it is."""

import itertools
import os
import re
from collections.abc import Container

from envs.core.shipped import GAMES
from proxy.errors import SetupError

_NO_HARNESS = "the game runs in this process, with no server of its own"
_NEVER_CANCELS = "training matches are never paused or cancelled for an evaluation, which has its own slots"
_ONE_SAMPLE = "every request asks for one reply"

# Settings that are accepted, each with why it has no use here.
UNUSED = {
    "env": {
        "batch_size": "serve takes the batch size from the trainer",
        "worker_timeout": "cancelling slow cohorts would select against long games; see endpoint_patience",
        "eval_handling": _NEVER_CANCELS,
        "eval_limit_ratio": _NEVER_CANCELS,
        "min_items_sent_before_logging": "metrics are logged at every trainer step",
        "max_reasoning_tokens": "it only turns thinking_mode on; max_reply_tokens bounds the thinking",
        "start_tok_length": "that is the reply limit of Atropos's maths environment; ours is max_reply_tokens",
        "custom_thinking_prompt": "put that text in a system.jinja under prompts_dir",
        **{f"{game}_server_port": _NO_HARNESS for game in GAMES},
        **{f"start_{game}_server": _NO_HARNESS for game in GAMES},
    },
    "openai": {
        "rolling_buffer_length": "metrics cover the time since they were last logged",
        "n_kwarg_is_ignored": _ONE_SAMPLE,
        "weight": "calls go to the idlest replica; num_max_requests_at_once sets its share",
        "health_check": "replicas are probed at start-up and after they fail",
    },
    "": {
        "testing": "there is no mock server; use server_type local",
        "max_n_completions": _ONE_SAMPLE,
        "proxy_url": "the proxy runs in this process",
    },
}

_GPUS_A_NODE = 8
_FIRST_PORT = 9000
_MOST_HOSTS = 10_000


def unused_settings(section: str, taken: Container[str]) -> dict[str, str]:
    """A section's unused Atropos settings, each with why, less any name that a game has `taken` for its own."""
    return {name: why for name, why in UNUSED[section].items() if section != "env" or name not in taken}


def slurm_urls() -> list[str]:
    """The inference servers of this Slurm job; none where it has under two hosts."""
    hosts = expand_hosts(os.environ.get("SLURM_JOB_NODELIST", ""))
    if len(hosts) < 2:
        return []
    training, parallel = os.environ.get("NUM_TRAINING_NODES", ""), os.environ.get("INFER_TP", "1")
    if not training.isdecimal() or int(training) >= len(hosts):
        raise SetupError(f"slurm: set NUM_TRAINING_NODES to the hosts that train, fewer than {len(hosts)}.")
    if not parallel.isdecimal() or not 1 <= int(parallel) <= _GPUS_A_NODE:
        raise SetupError(f"slurm: set INFER_TP to the GPUs of one server, from 1 to {_GPUS_A_NODE}.")
    ports = range(_FIRST_PORT, _FIRST_PORT + _GPUS_A_NODE // int(parallel))
    return [f"http://{host}:{port}/v1" for host in hosts[int(training) :] for port in ports]


def expand_hosts(node_list: str) -> list[str]:
    """The hosts of a Slurm node list: `gpu[01-02,7],login` stands for gpu01, gpu02, gpu7 and login."""
    hosts: list[str] = []
    for pattern in re.findall(r"(?:[^,\[\s]|\[[^\]]*\])+", node_list):
        parts = re.split(r"\[([^\]]*)\]", pattern)
        choices = [_numbers(part) if index % 2 else [part] for index, part in enumerate(parts)]
        hosts += map("".join, itertools.islice(itertools.product(*choices), _MOST_HOSTS + 1))
        if len(hosts) > _MOST_HOSTS:
            raise SetupError(f"SLURM_JOB_NODELIST names over {_MOST_HOSTS} hosts; list them under openai.")
    return hosts


def _numbers(ranges: str) -> list[str]:
    numbers = []
    for span in ranges.split(","):
        if not (ends := re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", span)):
            raise SetupError(f"SLURM_JOB_NODELIST has a range that is no list of numbers: [{ranges}].")
        numbers += [str(n).zfill(len(ends[1])) for n in range(int(ends[1]), int(ends[2] or ends[1]) + 1)]
    return numbers
