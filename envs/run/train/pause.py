"""Pausing a run whose cohorts are all dropped, until there is a sign that one could finish."""

import asyncio
import logging
import time
from typing import Any

from envs.core.every import Every
from envs.core.tasks import cancel_all
from envs.run.models.pools import ModelPools
from envs.run.play.cohort_result import CohortResult
from proxy.calls import SEED_RANGE, Caller, FailedCall
from proxy.errors import CapReached, GaveUp, PromptTooLong, SetupError

log = logging.getLogger(__name__)

DROPS_TO_PAUSE = 3
_WARNING_SECONDS = 60
# The first wait between trial cohorts, which then doubles.
_TRIAL_SECONDS = 30
_LONGEST_TRIAL_SECONDS = 3600
# A trial comes this much later where the call that failed still fails, in case the fault lay in its prompt.
_UNANSWERED_SECONDS = 900
# The longest wait between tries of a failed call, where those are free and where they are billed.
_RETRY_SECONDS = 30
_BILLED_RETRY_SECONDS = 900


class Pause:
    """A run's circuit breaker. It lets single trial cohorts through, and closes when a cohort finishes.

    A trial waits until the call that failed is answered, which is tried alone, so that no opponent is paid.
    """

    def __init__(self, pools: ModelPools) -> None:
        self._pools = pools
        self._config = pools.current.config
        self._drops = 0
        self._reason = ""
        self._since: float | None = None
        self._trials = 0
        self._trial_at = 0.0
        self._retrying: asyncio.Task[None] | None = None
        self._warnings = Every(_WARNING_SECONDS)

    @property
    def is_on(self) -> bool:
        return self._since is not None

    def note(self, result: CohortResult[Any]) -> None:
        """Count a cohort that has ended. For one that the game or the reward failed, see `Failures`."""
        if result.whole:
            self._resume("a cohort has finished")
        elif reasons := [end.reason for end in result.ends if end.is_worth_repeating and not end.game_failed]:
            self._drops, self._reason = self._drops + 1, reasons[0]
            if self._drops >= DROPS_TO_PAUSE:
                self._wait_for_a_trial(result.failed_call)

    def admits(self, in_play: int) -> bool:
        """Whether a cohort may start. During a pause, one may now and then, as a trial."""
        if self.is_on and self._pools.current.config is not self._config:
            self._resume("the config was edited")
        if not self.is_on:
            return True
        if in_play or time.monotonic() < self._trial_at + _UNANSWERED_SECONDS * self._is_retrying:
            return False
        self._trials += 1
        return True

    def check(self, patience: float | None) -> None:
        """Say now and then why the run is paused. Raises SetupError once that has lasted for `patience`."""
        if self._since is None:
            return
        why = f"its last {self._drops} cohorts were dropped. In the last, {self._reason}"
        if self._warnings.due():
            log.warning("The run is paused, since %s. It goes on by itself once that is mended.", why)
        if patience is not None and time.monotonic() - self._since > patience:
            raise SetupError(f"The run was paused for endpoint_patience, {patience:g} s, since {why}. Mend that.")

    async def aclose(self) -> None:
        await cancel_all([self._retrying] if self._retrying else [])

    @property
    def _is_retrying(self) -> bool:
        return self._retrying is not None and not self._retrying.done()

    def _wait_for_a_trial(self, failed: FailedCall | None) -> None:
        if not self.is_on:
            self._since, self._config = time.monotonic(), self._pools.current.config
            self._warnings = Every(_WARNING_SECONDS)
            self.check(None)
        # The first trial follows an answered call at once.
        wait = 0 if failed and not self._trials else _TRIAL_SECONDS * 2 ** min(self._trials, 16)
        self._trial_at = time.monotonic() + min(wait, _LONGEST_TRIAL_SECONDS)
        if failed and not self._is_retrying:
            self._retrying = asyncio.create_task(self._retry(failed))

    def _resume(self, cause: str) -> None:
        if self.is_on:
            log.info("The run goes on, since %s.", cause)
        self._since, self._drops, self._trials = None, 0, 0
        if self._retrying:
            self._retrying.cancel()

    async def _retry(self, failed: FailedCall) -> None:
        request, wait = failed.request, 1.0
        while model := self._pools.current.by_name.get(failed.model):
            await asyncio.sleep(wait)
            request = request._replace(seed=(request.seed + 1) % SEED_RANGE)
            try:
                await model.sampler.call(request, Caller(lane="eval"))
            except (GaveUp, PromptTooLong, SetupError) as error:
                is_billed = isinstance(error, GaveUp) and error.cost > 0
                wait = min(2 * wait, _BILLED_RETRY_SECONDS if is_billed else _RETRY_SECONDS)
            except CapReached:
                return
            else:
                log.info("%s has answered the call that failed, so one cohort will be tried.", failed.model)
                return
