"""Stopping a run whose game or reward fails again and again."""

from collections.abc import Sequence

from envs.core.record import End
from proxy.errors import SetupError

FAILURES_TO_STOP = 5


class Failures:
    """A count of the cohorts, or an evaluation's matches, that the game or an async reward has failed in a row."""

    def __init__(self) -> None:
        self._in_a_row = 0

    @property
    def are_many(self) -> bool:
        return self._in_a_row >= FAILURES_TO_STOP

    def note(self, ends: Sequence[End], *, others_in_play: bool = False) -> None:
        """Count a cohort or a match, by its ends. Raises SetupError once going on would only waste calls.

        Those that the game fails end first, so it is not blamed while there are `others_in_play`.
        """
        failed = next((end for end in ends if end.reward_failed or end.game_failed), None)
        if failed is None:
            self._in_a_row = 0 if any(end.status == "finished" for end in ends) else self._in_a_row
            return
        self._in_a_row += 1
        if not self.are_many or (failed.game_failed and others_in_play):
            return
        last = f"the last {self._in_a_row} cohorts or matches"
        if failed.game_failed:
            raise SetupError(f"The game failed in {last}. In the last, {failed.reason}. The log has its traceback.")
        raise SetupError(
            f"scoring: {last} could not be scored. In the last, {failed.reason}. "
            "Mend the reward, or the service that it calls."
        )
