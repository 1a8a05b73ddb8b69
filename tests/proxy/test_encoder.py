"""The cache of words must give the tokenizer's own ids, or stay out of it."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, trainers
from tokenizers import pre_tokenizers as splitters
from transformers import PreTrainedTokenizerFast
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

from proxy.tokens import encoder
from proxy.tokens.loading import load_tokenizer
from tests.support.fake_endpoint import MODEL

PIECES = [
    "a",
    "PAR",
    "it",
    "'s",
    "'",
    " ",
    "  ",
    "\n",
    "\n\n",
    "\r",
    "\t",
    ",",
    ";",
    ".",
    "/",
    "1",
    "é",
    "\u0301",
    "🦑",
]
PIECES += ["<|im_end|>", "<|im_start|>", "\u00a0"]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def trained(splitter, normalizer=None, added=()):
    """It learns every merge among the pieces that its splitter allows."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.normalizer = splitter, normalizer
    corpus = [a + b + c for a in PIECES for b in PIECES for c in PIECES]
    trainer = trainers.BpeTrainer(initial_alphabet=splitters.ByteLevel.alphabet(), show_progress=False)
    backend.train_from_iterator(corpus, trainer)
    backend.add_tokens(["<|im_end|>", *added])
    # transformers 4 overwrites the splitter's setting with its own.
    spaced = getattr(splitter, "add_prefix_space", False)
    return PreTrainedTokenizerFast(tokenizer_object=backend, add_prefix_space=spaced)


def byte_level(pattern):
    bytes_alone = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    return splitters.Sequence([splitters.Split(Regex(pattern), "isolated"), bytes_alone])


# With whether the cache can serve it.
KINDS = {
    "SmolLM2": (lambda: load_tokenizer(MODEL), True),
    "as Qwen": (lambda: trained(byte_level(PRETOKENIZE_REGEX), normalizers.NFC()), True),
    "as SentencePiece": (lambda: trained(splitters.Metaspace(split=False)), False),
    "merges across words": (lambda: trained(byte_level(r"[^\n]+")), False),
    "a space in front": (lambda: trained(splitters.ByteLevel(add_prefix_space=True)), False),
    "a token of two words": (lambda: trained(byte_level(PRETOKENIZE_REGEX), added=["it PAR"]), False),
    "a token that eats spaces": (
        lambda: trained(byte_level(PRETOKENIZE_REGEX), added=[AddedToken("PAR", rstrip=True)]),
        False,
    ),
}


@cache
def made(kind):
    tokenizer = KINDS[kind][0]()
    return tokenizer, encoder.encoder_for(tokenizer)


@pytest.mark.parametrize("kind", KINDS)
@given(text=texts)
def test_the_ids_are_the_tokenizer_s_own(kind, text):
    tokenizer, encode = made(kind)
    assert encode(text) == tokenizer.encode(text, add_special_tokens=False)


@pytest.mark.parametrize("kind", KINDS)
def test_the_cache_serves_byte_level_tokenizers_alone(kind):
    assert hasattr(made(kind)[1], "__self__") == KINDS[kind][1]


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(encoder, "_LINES", (50, 64))
    encode = encoder.encoder_for(load_tokenizer(MODEL))
    encode("".join(f"{number}x\n" for number in range(200)) + "y" * 100)
    assert 0 < len(encode.__self__) <= 50 and max(map(len, encode.__self__)) <= 64
