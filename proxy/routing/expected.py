"""What every replica of a model must be and hold, whenever it joins or returns."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from proxy.backends.base import Backend
from proxy.errors import LacksAdapter, SetupError
from proxy.tokens.template import ChatTemplate

_ADAPTER_STEP = re.compile(r"step[-_]?(\d+)$")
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
        if self.trainer_step is None or step < self.trainer_step:
            # A trainer has begun. It cannot have made an adapter for a step that it has not reached.
            self.earlier_adapters = {
                backend.endpoint.label: set(steps.values())
                for backend in backends
                if backend.endpoint.adapter and max(steps := _by_step(backend.adapters), default=0) > step
            }
            self.adapter_steps = {}
        if step != self.trainer_step:
            self.trainer_step, self.cache_salt = step, secrets.token_hex(8)

    def check_context(self, backend: Backend) -> None:
        if (length := backend.context_length) and length < self.context:
            raise SetupError(f"its context of {length} is below this run's {self.context}")

    def check_origin(self, before: str | None, now: str | None) -> None:
        """Refuse a server that has come back with another model under the old name. A trainer's checkpoint is none."""
        if before and now and before != now and not (self.trainer_step is not None and _CHECKPOINT.search(now)):
            raise SetupError(f"it now serves {now[:200]}, and before {before[:200]}; start it with that again")

    def adapter_for(self, backend: Backend) -> str | None:
        """The adapter to sample from. Raises LacksAdapter while the server lacks the one that it should have."""
        label = backend.endpoint.label
        if backend.has_global_adapter:
            adapter = backend.default_adapter
            step = max(_by_step([adapter]), default=0) if adapter else None
        elif backend.endpoint.adapter:
            earlier = self.earlier_adapters.get(label, set())
            earlier &= set(backend.adapters)  # Once one is unloaded, the trainer can use its name.
            ours = _by_step(name for name in backend.adapters if name not in earlier)
            step = max(ours, default=None)
            adapter = backend.default_adapter if step is None else ours[step]
            if earlier and step is None and self.trainer_step:
                raise LacksAdapter(f"it holds only adapters of an earlier run, such as {min(earlier)}; unload those")
        else:
            return backend.default_adapter
        if step is None and self.adapter_steps:
            raise LacksAdapter(
                "it lacks the trainer's adapter, and would sample the base model; have that loaded again"
            )
        if step is not None:
            if not backend.has_global_adapter and step < self.adapter_steps.get(label, 0):
                raise LacksAdapter(
                    f"its newest adapter is {adapter}, though it had one of step {self.adapter_steps[label]}"
                )
            self.adapter_steps[label] = step
        return adapter


def _by_step(adapters: Iterable[str]) -> dict[int, str]:
    return {int(step[1]): name for name in adapters if (step := _ADAPTER_STEP.search(name))}
