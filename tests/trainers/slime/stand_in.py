"""The three names of slime's that the adapter uses, written from reading slime's source. Import it first."""

import enum
import sys
from dataclasses import dataclass, field
from types import ModuleType

import aiohttp

from proxy.tokens.loading import load_tokenizer


@dataclass(slots=True)
class Sample:
    """A prompt, or a row to train on. Its slots refuse a field that slime's does not have."""

    Status = enum.Enum("Status", "PENDING COMPLETED TRUNCATED ABORTED FAILED")

    prompt: object
    metadata: dict
    group_index: int | None
    index: int
    rollout_id: int | None = None
    status: Status = Status.PENDING
    tokens: list = field(default_factory=list)
    response: str = ""
    response_length: int = 0
    loss_mask: list | None = None
    rollout_log_probs: list | None = None
    weight_versions: list = field(default_factory=list)
    reward: float | None = None
    remove_sample: bool = False


class GenerateState:
    """What slime's rollouts share: the tokenizer, and whether the batch is full."""

    aborted = False

    def __init__(self, args):
        self.tokenizer = load_tokenizer(args.hf_checkpoint)


async def post(url, payload):
    async with aiohttp.request("POST", url, json=payload, raise_for_status=True) as response:
        return await response.json()


for name in ("", ".rollout", ".rollout.sglang_rollout", ".utils", ".utils.http_utils", ".utils.types"):
    sys.modules[f"slime{name}"] = ModuleType(f"slime{name}")
sys.modules["slime.rollout.sglang_rollout"].GenerateState = GenerateState
sys.modules["slime.utils.http_utils"].post = post
sys.modules["slime.utils.types"].Sample = Sample
