"""Text to ids, piece by piece from a cache wherever that gives the very ids that the tokenizer would.

Prompts repeat a few thousand words, and encoding each anew would be a third of a call's CPU.
"""

import re
import string
from collections.abc import Callable
from itertools import chain
from typing import Any

# Where a word ends. A tokenizer that splits its text there merges nothing across it.
_CUT = re.compile(r"(?=[ \n,;])(?:(?<=[A-Za-z])|(?<=[)*])(?= ))")
_PROBE = "It's a plan\n\n  of THE day \nF STP/NC (cut), 12* (so)  * x,y; 3 y;z a, b .z\n- I \t é b  c\nd\n"
_LETTERS = frozenset(string.ascii_letters)
# For each cache: how many pieces it keeps, and the most characters of one that it keeps.
_WORDS = (100_000, 64)
_LINES = (4096, 400)

Encode = Callable[[str], list[int]]


def encoder_for(tokenizer: Any) -> Encode:
    def whole(text: str) -> list[int]:
        ids: list[int] = tokenizer.encode(text, add_special_tokens=False, verbose=False)
        return ids

    if not _splits_at_cuts(tokenizer):
        return whole
    # This first call also clears any padding or truncation that the backend was saved with.
    expected, backend = whole(_PROBE), tokenizer.backend_tokenizer
    words = _Cache(lambda word: backend.encode(word, add_special_tokens=False).ids, _CUT.split, *_WORDS)
    lines = _Cache(words.encode, _split_lines, *_LINES)
    return lines.encode if lines.encode(_PROBE) == expected else whole


class _Cache(dict[str, list[int]]):
    """A cache of ids, by the pieces of text that `split` makes."""

    def __init__(self, encode_piece: Encode, split: Callable[[str], list[str]], most: int, longest: int) -> None:
        self._encode_piece, self._split = encode_piece, split
        self._most, self._longest = most, longest

    def encode(self, text: str) -> list[int]:
        return list(chain.from_iterable(map(self.__getitem__, self._split(text))))

    def __missing__(self, piece: str) -> list[int]:
        ids = self._encode_piece(piece)
        if len(self) >= self._most:
            self.clear()
        if len(piece) <= self._longest:
            self[piece] = ids
        return ids


def _split_lines(text: str) -> list[str]:
    """Split text at those cuts that end a line. The seats of a match, and the matches of a cohort, share many lines."""
    first, *lines = text.split("\n")
    pieces = [[first]]
    for line in lines:
        if pieces[-1][-1][-1:] in _LETTERS:
            pieces.append(["", line])
        else:
            pieces[-1].append(line)
    return ["\n".join(piece) for piece in pieces]


def _splits_at_cuts(tokenizer: Any) -> bool:
    """Whether a tokenizer merges nothing across a `_CUT`.

    That is true of byte-level BPE, as in Qwen, Llama 3 and GPT-2, and not of SentencePiece.
    """
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None or backend.pre_tokenizer is None or type(backend.normalizer).__name__ not in ("NoneType", "NFC"):
        return False
    for token in tokenizer.added_tokens_decoder.values():
        if token.single_word or _CUT.search(token.content + " " * token.rstrip):
            return False
    starts = {start for _, (start, _) in backend.pre_tokenizer.pre_tokenize_str(_PROBE)}
    return starts.issuperset(cut.start() for cut in _CUT.finditer(_PROBE))
