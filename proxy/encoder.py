"""Text to ids, word by word from a cache wherever that gives the very ids that the tokenizer would.

Prompts repeat a few thousand words, and encoding each anew would be a third of a call's CPU.
"""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any

# Where a word ends. A tokenizer that splits its text there merges nothing across it.
_CUT = re.compile(r"(?<=[A-Za-z])(?=[ \n,;])")
_PROBE = "It's a plan\n\n  of THE day \nF STP/NC (cut), 12 x,y; 3 y;z a, b .z\n- I \t é b  c\nd\n"
_LONGEST_KEPT = 64
_MOST_KEPT = 100_000


def encoder_for(tokenizer: Any) -> Callable[[str], list[int]]:
    def whole(text: str) -> list[int]:
        ids: list[int] = tokenizer.encode(text, add_special_tokens=False)
        return ids

    words = _Words(whole)
    return words.encode if _splits_at_cuts(tokenizer) and words.encode(_PROBE) == whole(_PROBE) else whole


class _Words(dict[str, list[int]]):
    def __init__(self, encode_whole: Callable[[str], list[int]]) -> None:
        self._encode_whole = encode_whole

    def encode(self, text: str) -> list[int]:
        return list(chain.from_iterable(map(self.__getitem__, _CUT.split(text))))

    def __missing__(self, word: str) -> list[int]:
        ids = self._encode_whole(word)
        if len(self) >= _MOST_KEPT:
            self.clear()
        if len(word) <= _LONGEST_KEPT:
            self[word] = ids
        return ids


def _splits_at_cuts(tokenizer: Any) -> bool:
    """True of byte-level BPE, as in Qwen, Llama 3 and GPT-2; not of SentencePiece."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None or backend.pre_tokenizer is None or type(backend.normalizer).__name__ not in ("NoneType", "NFC"):
        return False
    for token in tokenizer.added_tokens_decoder.values():
        if token.single_word or _CUT.search(token.content + " " * token.rstrip):
            return False
    starts = {start for _, (start, _) in backend.pre_tokenizer.pre_tokenize_str(_PROBE)}
    return starts.issuperset(cut.start() for cut in _CUT.finditer(_PROBE))
