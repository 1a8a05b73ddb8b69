"""Which prompts each model gets."""

import dataclasses
from pathlib import Path
from typing import Any

from envs.core.config.parts import POLICY, PromptSettings
from envs.core.config.schema import Config
from envs.core.game import Action, Decision
from envs.core.prompts import Prompts
from proxy.endpoint import Endpoint
from proxy.errors import SetupError


class PromptStyles:
    """A run's sets of prompts, each read once. A model has those of `env`, unless its entry names others."""

    def __init__(self, shipped: Path | None, env: PromptSettings, config: Config[Any] | None = None) -> None:
        self._shipped, self._usual = shipped, (env.prompt_style, env.prompts_dir)
        self._loaded: dict[tuple[str, Path | None], Prompts] = {}
        # A game is opened with these, and words its decisions by them.
        self.policy = self.of(config, POLICY) if config else self._load(*self._usual)
        if config:
            for name in config.models:
                self.of(config, name)

    def of(self, config: Config[Any], name: str) -> Prompts:
        entries: tuple[Endpoint, ...] = config.openai if name == POLICY else config.models.get(name, ())
        if entries and (entries[0].prompt_style or entries[0].prompts_dir):
            return self._load(entries[0].prompt_style or self._usual[0], entries[0].prompts_dir)
        return self._load(*self._usual)

    def for_a_person(self, decision: Decision[Action]) -> Decision[Action]:
        """The decision in the prompts that teach the game, where it has such and the config leaves the style open."""
        has_full = self._shipped and (self._shipped / "full").is_dir() and hasattr(decision, "templates")
        is_open = self._usual == ("compact", None)
        return self.worded_by(self._load("full", None), decision) if has_full and is_open else decision

    def worded_by(self, prompts: Prompts, decision: Decision[Action]) -> Decision[Action]:
        """The decision as a model with those prompts gets it."""
        if prompts is self.policy:
            return decision
        if not (dataclasses.is_dataclass(decision) and hasattr(decision, "templates")):
            raise SetupError(
                "This game gives all its models the same prompts. Set prompt_style and prompts_dir under env, or "
                "make its decisions dataclasses that keep their prompts in a field named `templates`."
            )
        return dataclasses.replace(decision, templates=prompts)

    def _load(self, style: str, folder: Path | None) -> Prompts:
        if (style, folder) not in self._loaded:
            self._loaded[style, folder] = Prompts(self._shipped, folder, style)
        return self._loaded[style, folder]
