"""Loading tokenizers through transformers."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from proxy.errors import NoTokenizer

_LOCK = threading.Lock()


@contextmanager
def loading_quietly() -> Iterator[None]:
    """A context for loading anything from transformers, whose advice and progress bars are off only meanwhile.

    It is one thread at a time, since transformers imports its parts lazily, which goes wrong in two at once.
    """
    with _LOCK:
        logging.getLogger("transformers").addFilter(_is_error)
        import transformers

        switches = transformers.logging
        verbosity, had_bars = logging.getLogger("transformers").level, switches.is_progress_bar_enabled()
        switches.set_verbosity_error()
        if had_bars:
            switches.disable_progress_bar()
        try:
            yield
        finally:
            logging.getLogger("transformers").removeFilter(_is_error)
            switches.set_verbosity(verbosity)
            if had_bars:
                switches.enable_progress_bar()


@cache
def load_tokenizer(name: str) -> Any:
    with loading_quietly():
        from transformers import AutoTokenizer

        try:
            # Beside vLLM, a Mistral would otherwise load through mistral-common, which has no chat template.
            tokenizer = AutoTokenizer.from_pretrained(name, mistral_format=False)
        except (OSError, ValueError) as error:
            raise NoTokenizer(
                f"Cannot load the tokenizer {name!r} ({str(error).splitlines()[0]}). "
                "Set tokenizer_name to the model's Hugging Face name, or to a folder that holds its tokenizer."
            ) from None
    check_chat_tokenizer(tokenizer)
    return tokenizer


def check_chat_tokenizer(tokenizer: Any) -> None:
    if not tokenizer.chat_template or tokenizer.eos_token_id is None:
        raise NoTokenizer(
            f"The tokenizer {tokenizer.name_or_path!r} has no chat template or no end token. "
            "Set tokenizer_name to that of a chat model."
        )


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR
