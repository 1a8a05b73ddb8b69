"""Pausing a run whose cohorts are all dropped, until there is a sign that one could finish."""

import asyncio
import logging
import time
from dataclasses import replace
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
# The first wait before a trial cohort, which then doubles. A failed call can be tried for less, and so far sooner.
_TRIAL_SECONDS = 30
_TRIAL_SECONDS_BESIDE_A_CALL = 900
# The longest wait between tries of a failed call, where those are free and where they are billed.
_RETRY_SECONDS = 30
_BILLED_RETRY_SECONDS = 900


class Pause:
    """A run's circuit breaker. While it is open, the call that failed is tried alone, so no opponent is paid."""

    def __init__(self, pools: ModelPools) -> None:
        self._pools = pools
        self._models = pools.current
        self._drops = 0
        self._reason = ""
        self._since: float | None = None
        self._trial_wait = self._trial_at = 0.0
        self._retrying: asyncio.Task[None] | None = None
        self._warnings = Every(_WARNING_SECONDS)

    @property
    def is_on(self) -> bool:
        return self._since is not None

    def note(self, result: CohortResult[Any]) -> None:
        """Count a cohort that has ended. One that the reward could not score has a rule of its own."""
        if result.whole:
            self._drops = 0
            self._resume("a cohort has finished")
        elif reasons := [end.reason for end in result.ends if end.is_worth_repeating]:
            self._drops, self._reason = self._drops + 1, reasons[0]
            if self._drops >= DROPS_TO_PAUSE and not self.is_on:
                self._begin(result.failed_call)

    def admits(self, in_play: int) -> bool:
        """Whether a cohort may start. During a pause, one may now and then, as a trial."""
        if self.is_on and self._pools.current.config is not self._models.config:
            self._resume("the config was edited")
        if not self.is_on:
            return True
        if in_play or time.monotonic() < self._trial_at:
            return False
        self._trial_wait = min(2 * self._trial_wait, 3600)
        self._trial_at = time.monotonic() + self._trial_wait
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

    def _begin(self, failed: FailedCall | None) -> None:
        self._since, self._models = time.monotonic(), self._pools.current
        self._trial_wait = _TRIAL_SECONDS_BESIDE_A_CALL if failed else _TRIAL_SECONDS
        self._trial_at = self._since + self._trial_wait
        self._retrying = asyncio.create_task(self._retry(failed)) if failed else None
        self._warnings = Every(_WARNING_SECONDS)
        self.check(None)

    def _resume(self, cause: str) -> None:
        if self.is_on:
            self._since = None
            if self._retrying:
                self._retrying.cancel()
            log.info("The run goes on, since %s.", cause)

    async def _retry(self, failed: FailedCall) -> None:
        request, wait = failed.request, 1.0
        while model := self._pools.current.by_name.get(failed.model):
            await asyncio.sleep(wait)
            request = replace(request, seed=(request.seed + 1) % SEED_RANGE)
            try:
                await model.sampler.call(request, Caller(lane="eval"))
            except (GaveUp, PromptTooLong, SetupError) as error:
                is_billed = isinstance(error, GaveUp) and error.cost > 0
                wait = min(2 * wait, _BILLED_RETRY_SECONDS if is_billed else _RETRY_SECONDS)
            except CapReached:
                return
            else:
                self._resume(f"{failed.model} has answered the call that failed")
                return
