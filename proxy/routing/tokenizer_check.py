"""Whether a server reads ids as our tokenizer does."""

import re
from difflib import SequenceMatcher

from proxy.backends.base import Backend
from proxy.calls import Reply
from proxy.errors import Down, Failed, Refused, SetupError, WrongModel
from proxy.tokens.template import ChatTemplate

_SENTENCE = "Nobody knew whether the quiet harbour would stay neutral through another winter, least of all its governor"
# Two builds of one tokenizer may differ at a text's first word. Two vocabularies differ nearly everywhere.
_LEAST_SHARED_IDS = 0.7
# Servers differ in the spaces that they keep, and in half characters.
_NOT_COMPARED = re.compile(r"[^A-Za-z0-9]")
_FEWEST_LETTERS = 12
_MOST_LETTERS = 200
_LEAST_ALIKE = 0.6
_FIX = "set tokenizer_name to that of the model it serves"


async def compare_tokenizers(backend: Backend, template: ChatTemplate) -> bool:
    """Have the server encode a text, so that no id is sent. False if it cannot; raises SetupError if it differs."""
    controls = template.control_tokens()
    try:
        theirs = set(await backend.tokenize(f"{_SENTENCE}\n{''.join(controls.values())}"))
    except (Refused, Failed, Down) as error:
        if isinstance(error, Down) and error.status not in (403, 404):
            raise
        return False
    if not theirs:
        return False
    ours = template.encode(_SENTENCE)
    if sum(id_ in theirs for id_ in ours) < _LEAST_SHARED_IDS * len(ours):
        raise SetupError(f"its tokenizer is not {template.name}; {_FIX}")
    missing = [token for id_, token in controls.items() if id_ not in theirs]
    # Mistral's own tokenizer reads no control token in a text.
    if missing and (len(missing) < len(controls) or backend.dies_of_unknown_ids):
        raise SetupError(f"its tokenizer has not the token {missing[0]} of {template.name}; {_FIX}")
    return True


def check_reply(reply: Reply, template: ChatTemplate) -> None:
    """Raise WrongModel if a reply's ids are beyond our vocabulary, or spell another text to us than to the server."""
    try:
        template.check_ids(reply.ids)
    except ValueError as error:
        raise WrongModel(f"its reply is of another vocabulary: {error}; {_FIX}") from None
    if not reply.text:
        return
    text, _ = template.split_reply(reply.ids, stopped=reply.finish == "stop")
    if text != reply.text and not any(_are_alike(ours, reply.text) for ours in (text, template.plain_text(reply.ids))):
        raise WrongModel(f"it reads its ids as {reply.text[:40]!r}, and we as {text[:40]!r}; {_FIX}")


def _are_alike(ours: str, theirs: str) -> bool:
    ours, theirs = _NOT_COMPARED.sub("", ours), _NOT_COMPARED.sub("", theirs)
    # A server may put the prompt in front, or cut a stop string off.
    if len(ours) < _FEWEST_LETTERS or ours in theirs or theirs in ours:
        return True
    return SequenceMatcher(None, ours[:_MOST_LETTERS], theirs[:_MOST_LETTERS], autojunk=False).ratio() >= _LEAST_ALIKE
