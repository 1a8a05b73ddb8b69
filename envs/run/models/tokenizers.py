"""Finding a model's tokenizer. Every command asks here, so that all of them see the same prompts and rows."""

import copy
import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from proxy.endpoint import Endpoint, FamilySettings
from proxy.errors import NoTokenizer, SetupError
from proxy.tokens.loading import check_chat_tokenizer, load_tokenizer, loading_quietly
from proxy.tokens.template import ChatTemplate


class Tokenizers:
    """The finder of each model's tokenizer. Its methods may block for a download, so call them in a thread."""

    def __init__(self, config: Config[EnvConfig], given: Any = None) -> None:
        """`given` is the policy's tokenizer, where a caller has the very object."""
        if given is not None:
            if not hasattr(given, "added_tokens_decoder"):
                raise SetupError(f"tokenizer: give a name or a transformers tokenizer, not a {type(given).__name__}.")
            check_chat_tokenizer(given)
        self._config = config
        self._given = given
        self._given_template: ChatTemplate | None = None

    def of_policy(self) -> ChatTemplate | None:
        """The policy's template, so far as it can be found with no server to ask."""
        return self.find(POLICY, self._config.openai[0] if self._config.openai else None)

    def find(self, name: str, entry: Endpoint | None, served: str | None = None) -> ChatTemplate | None:
        """The template of the first there is: the given tokenizer, a tokenizer_name, or the model's own name.

        `served` is that name as a server has it that is to be sent ids. Only without it may there be none.
        """
        env, stated = self._config.env, entry.family if entry else FamilySettings()
        effort = entry.reasoning_effort if entry else env.reasoning_effort
        variables: dict[str, JsonValue] = ({"reasoning_effort": effort} if effort else {}) | env.template_kwargs
        if name == POLICY and self._given is not None:
            if self._given_template is None:
                # A copy, since padding or truncation that its owner asks for later would stay on for us too.
                with loading_quietly():
                    self._given_template = ChatTemplate(copy.deepcopy(self._given), variables, stated)
            return self._given_template
        if wanted := (name == POLICY and env.tokenizer_name) or (entry and entry.tokenizer_name) or served:
            return _template(wanted, json.dumps(variables), stated)
        # A hosted model's name has no owner in front, and is not worth a request to the hub.
        if entry and ("/" in entry.model_name or Path(entry.model_name).is_dir()):
            with suppress(NoTokenizer):
                return _template(entry.model_name, json.dumps(variables), stated)
        return None


@cache
def _template(tokenizer_name: str, variables: str, stated: FamilySettings) -> ChatTemplate:
    """A tokenizer's template, made once for all the models that edits bring.

    Each template has a cache of its own, and every worker keeps a copy.
    """
    return ChatTemplate(load_tokenizer(tokenizer_name), json.loads(variables), stated)
