"""Sharing out `max_cost` among workers, which hear of a change only a moment later."""

from collections.abc import Sequence
from dataclasses import dataclass

from proxy.routing.budget import Budget


@dataclass
class Grant:
    """The run's account of one actor's spending. The actor's own side of it is an `Allowance`."""

    spent: float = 0.0
    # The most that it was last told it may spend in all.
    allowance: float = 0.0
    # It may still use an earlier, higher allowance, until a heartbeat shows that it has heard of the new one.
    ceiling: float = 0.0

    def renew(self, budget: Budget, grants: Sequence["Grant"]) -> float | None:
        """Allow it an even part of what is left, so far as none of the other `grants` holds that."""
        if budget.cap is None:
            return None
        left = budget.cap - budget.spent
        held = sum(max(0.0, other.ceiling - other.spent) for other in grants if other is not self)
        self.allowance = self.spent + min(left / len(grants), left - held)
        self.ceiling = max(self.ceiling, self.allowance)
        return self.allowance

    def note(self, budget: Budget, spent: float, heard: float) -> None:
        """Take a heartbeat's news: what the actor has spent in all, and the allowance that it has last heard of."""
        budget.add(spent - self.spent)
        self.spent, self.ceiling = spent, max(heard, self.allowance)
