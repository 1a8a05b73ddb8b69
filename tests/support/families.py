"""A stand-in for a model of another family: SmolLM2's vocabulary, with that family's template and control tokens."""

import copy
import re
import tempfile
from pathlib import Path

from proxy.tokens.loading import load_tokenizer
from tests.support.fake_endpoint import MODEL, odd_ids

CONTROL_TOKEN = re.compile(r"(<[|｜][^<> {}'\"]*>|<\w+\|>|</?(?:think|ponder)>|<\w+_of_turn>|\[/?(?:INST|THINK)\])")


def stand_in_tokenizer(template, spelt="", eos="<|endoftext|>"):
    """With the control tokens of `template` and `spelt`. Its end token is a base model's, and so ends no turn."""
    tokenizer = copy.deepcopy(load_tokenizer(MODEL))
    tokenizer.add_tokens(sorted(set(CONTROL_TOKEN.findall(template + spelt))), special_tokens=True)
    tokenizer.chat_template, tokenizer.eos_token = template, eos
    return tokenizer


def serve_as(endpoint, tokenizer, turn_end):
    """Make a fake endpoint that model, which invents a next turn unless it is stopped. Gives its tokenizer's folder."""

    def spell(text):
        pieces = CONTROL_TOKEN.split(f"{text}{turn_end}<orders>A PAR - GAS</orders>{tokenizer.eos_token}")
        spelt = [[tokenizer.convert_tokens_to_ids(p)] if at % 2 else odd_ids(p) for at, p in enumerate(pieces)]
        return [token for piece in spelt for token in piece]

    endpoint.tokenizer, endpoint.spell = tokenizer, spell
    tokenizer.save_pretrained(folder := tempfile.mkdtemp(dir="."))
    return str(Path(folder).resolve())
