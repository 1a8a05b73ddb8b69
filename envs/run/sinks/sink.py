"""What the training loop needs of the place where its cohorts go."""

from typing import Protocol

from envs.run.play.cohort_result import CohortResult, Encoder, Item


class Sink(Protocol[Item]):
    """Where finished cohorts go. It also decides how many may be in play, and when there have been enough."""

    @property
    def encode(self) -> Encoder[Item]: ...

    @property
    def step(self) -> int:
        """The trainer's step, or what stands for it."""

    @property
    def rows_queued(self) -> int:
        """How many rows wait for the trainer."""

    @property
    def held_by(self) -> str | None:
        """What keeps it from admitting a cohort, unless it only waits for those in play."""

    def admits(self, in_play: int) -> bool:
        """Whether one more cohort may start."""

    def put(self, result: CohortResult[Item]) -> None:
        """Take a cohort that has ended, whole or not."""

    def is_full(self) -> bool:
        """Whether it has all that it needs. Raises whatever has broken it."""

    async def flush(self) -> None:
        """Deliver all that it still holds, since no more is to come."""
