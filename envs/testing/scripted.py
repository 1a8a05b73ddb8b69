"""A scripted policy, so that a test of exact data needs neither a model nor HTTP."""

import random
import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from proxy.callables import Ask, Sampled


def checksum_logprobs(ids: Sequence[int]) -> list[float]:
    """For each id, a logprob that is a checksum of it and all before it. So a row can be checked with no log."""
    logprobs, checksum = [], 0
    for token in ids:
        checksum = zlib.crc32(token.to_bytes(4), checksum)
        logprobs.append(-(1 + checksum % 2**20) / 2**18)
    return logprobs


class ScriptedPolicy:
    """A policy whose replies come from `script`, a function of the decoded prompt and a seeded generator.

    Their ids are not those that the tokenizer would choose, so that a reply which is encoded again shows.
    """

    def __init__(self, tokenizer: Any, script: Callable[[str, random.Random], str]) -> None:
        self.asks: list[Ask] = []
        self._tokenizer = tokenizer
        self._script = script
        self._pieces: dict[str, list[int]] = {}

    async def __call__(self, ask: Ask) -> Sampled:
        assert ask.ids
        self.asks.append(ask)
        return self.sample(ask.ids, ask.max_tokens, ask.seed)

    def sample(self, prompt: list[int], max_tokens: int, seed: int) -> Sampled:
        text = self._script(self._tokenizer.decode(prompt), random.Random(seed))
        whole = [*self.odd_ids(text), self._tokenizer.eos_token_id]
        ids = whole[:max_tokens]
        return Sampled(ids, checksum_logprobs(prompt + ids)[len(prompt) :], "stop" if ids == whole else "length")

    def odd_ids(self, text: str) -> list[int]:
        """Ids that spell `text`, three characters at a time."""
        pieces = re.findall(r"(?s).{1,3}", text)
        for piece in set(pieces) - self._pieces.keys():
            self._pieces[piece] = self._tokenizer.encode(piece, add_special_tokens=False)
        return [token for piece in pieces for token in self._pieces[piece]]
