"""What every replica of a model must be and hold, whenever it joins or returns."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from proxy.backends.base import Backend
from proxy.checkpoints import BASE, NEWEST, by_step, step_of
from proxy.errors import LacksAdapter, SetupError
from proxy.tokens.template import ChatTemplate

_CHECKPOINT = re.compile(r"^[/.~]|(step|checkpoint)[-_]?\d", re.IGNORECASE)


@dataclass
class Expected:
    """What the replicas of one model are held to. They share it, so a change holds for all at once."""

    # The least context, and the tokenizer where they are sent ids.
    context: int = 0
    template: ChatTemplate | None = None
    # These are set only under a trainer.
    trainer_step: int | None = None
    # By replica, the adapters that an earlier training run left on it.
    earlier_adapters: dict[str, set[str]] = field(default_factory=dict)
    # By replica, the step of the last of the trainer's adapters that it was sampled from.
    adapter_steps: dict[str, int] = field(default_factory=dict)
    # It is new whenever the weights may be.
    cache_salt: str = field(default_factory=lambda: secrets.token_hex(8))

    def follow_trainer(self, step: int, backends: Iterable[Backend]) -> None:
        has_begun = self.trainer_step is None or step < self.trainer_step
        if step != self.trainer_step:
            self.trainer_step, self.cache_salt = step, secrets.token_hex(8)
        if has_begun:
            self.earlier_adapters, self.adapter_steps = {}, {}
            for backend in backends:
                self.note_earlier_adapters(backend, slack=0)

    def note_earlier_adapters(self, backend: Backend, slack: int = 1) -> None:
        """Take a server's adapters for an earlier run's, if one is of a step that our trainer has not reached.

        The step that we know may be `slack` behind the trainer's own.
        """
        if self.trainer_step is not None:
            steps = by_step(_trainer_s_adapters(backend))
            if max(steps, default=0) > max([self.trainer_step + slack, *self.adapter_steps.values()]):
                self.earlier_adapters[backend.endpoint.label] = set(steps.values())

    def check_context(self, backend: Backend) -> None:
        if (length := backend.context_length) and length < self.context:
            raise SetupError(f"its context of {length} is below this run's {self.context}")

    def check_origin(self, before: str | None, now: str | None) -> None:
        """Refuse a server that has come back with another model under the old name. A trainer's checkpoint is none."""
        if before and now and before != now and not (self.trainer_step is not None and _CHECKPOINT.search(now)):
            raise SetupError(f"it now serves {now[:200]}, and before {before[:200]}; start it with that again")

    def adapter_for(self, backend: Backend) -> str | None:
        """The adapter to sample from. Raises LacksAdapter while the server lacks the one that it should have."""
        if pinned := backend.endpoint.pinned_adapter:
            return _pinned(backend, pinned)
        if not (backend.endpoint.adapter or backend.has_global_adapter):
            return backend.default_adapter
        label, loaded = backend.endpoint.label, _trainer_s_adapters(backend)
        earlier = self.earlier_adapters.get(label, set())
        earlier &= set(loaded)  # Once one is unloaded, the trainer can use its name.
        ours = by_step(name for name in loaded if name not in earlier)
        if ours:
            if (step := max(ours)) < (before := self.adapter_steps.get(label, 0)):
                raise LacksAdapter(f"its newest adapter is {ours[step]}, though it had one of step {before}")
            self.adapter_steps[label] = step
            return ours[step]
        if earlier and (self.trainer_step or backend.has_global_adapter):
            raise LacksAdapter(f"it holds only adapters of an earlier run, such as {min(earlier)}; unload those")
        if backend.has_global_adapter and loaded:  # Its name tells no step.
            self.adapter_steps.setdefault(label, 0)
        elif self.adapter_steps:
            raise LacksAdapter("it lacks the trainer's adapter, and would sample the base model; load that again")
        return backend.default_adapter


def _trainer_s_adapters(backend: Backend) -> list[str]:
    if backend.has_global_adapter:
        return [backend.default_adapter] if backend.default_adapter else []
    return backend.adapters if backend.endpoint.adapter == NEWEST else []


def _pinned(backend: Backend, name: str) -> str | None:
    """The adapter that an entry names, as the server spells it."""
    if backend.has_global_adapter:
        raise SetupError(f"it has one adapter for all requests, so {name} cannot be chosen; serve it with vLLM itself")
    if name == BASE:
        return None
    # A trainer may write step-100 where a user types step_100. Any other name must be met to the letter.
    same_step = by_step(backend.adapters).get(step_of(name) or 0) if name.startswith("step") else None
    if name not in backend.adapters and not (same_step and same_step.startswith("step")):
        held = ", ".join(backend.adapters)[:300] or "none"
        raise SetupError(f"it has no checkpoint {name}; load that, or name one of those that it has: {held}")
    return name if name in backend.adapters else same_step
