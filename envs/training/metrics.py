"""Rates and means over finished matches."""

from envs.core.record import Record


class Ratios:
    """Named sums, each over a count of its own."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self.counts: dict[str, float] = {}

    def add(self, name: str, amount: float, count: float = 1) -> None:
        self._sums[name] = self._sums.get(name, 0) + amount
        self.counts[name] = self.counts.get(name, 0) + count

    def merge(self, other: "Ratios") -> None:
        for name, amount in other._sums.items():
            self.add(name, amount, other.counts[name])

    def values(self) -> dict[str, float]:
        return {name: amount / self.counts[name] for name, amount in self._sums.items() if self.counts[name]}

    def get(self, name: str) -> float | None:
        return self._sums[name] / self.counts[name] if self.counts.get(name) else None


def add_outcomes(ratios: Ratios, record: Record, prefix: str) -> None:
    """Add a match's outcomes. It counts once for each seat of the policy, however many rows it gave."""
    for seat in record.setup.policy_seats:
        for name, value in record.outcomes[seat].measures().items():
            ratios.add(f"{prefix}/{name}", value)


def add_model_conduct(ratios: Ratios, record: Record) -> None:
    """Add how each model behaved in a match: replies cut off, prompts shed, tokens used and defaults played.

    Opponents count too: one that silently holds would spoil an experiment. Where seats talk, each model's
    statistics count as well, since how it deals is conduct too.
    """
    seats = {call.seat: call.model for call in record.calls}
    for call in record.calls:
        ratios.add(f"models/{call.model}/cut_off_rate", call.finish == "length")
        ratios.add(f"models/{call.model}/shed_rate", call.shed > 0)
        ratios.add(f"models/{call.model}/filtered_rate", call.filtered > 0)
        ratios.add(f"models/{call.model}/reasoning_rate", call.reasoning is not None)
        ratios.add(f"models/{call.model}/avg_reply_tokens", call.reply_tokens)
        ratios.add(f"models/{call.model}/avg_reasoning_tokens", call.reasoning_tokens)
    for step in record.steps:
        for seat, move in step.moves.items():
            if seat in seats:
                ratios.add(f"models/{seats[seat]}/default_rate", move.faults, move.parts)
    if any(move.talk for step in record.steps for move in step.moves.values()):
        for seat, outcome in record.outcomes.items():
            for name, value in outcome.statistics().items() if seat in seats else ():
                ratios.add(f"models/{seats[seat]}/{name}", value)
