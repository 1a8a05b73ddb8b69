"""A Node process that is replaced whenever it is lost, and the thread that talks to it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NamedTuple

from envs.pokemon.simulator.install import Installation
from envs.pokemon.simulator.process import Json, Lost, NodeProcess

log = logging.getLogger(__name__)

ATTEMPTS = 3
# Waking a process costs about as much as a turn, so what is waiting goes together.
BATCH = 32
# Writes a message as it is sent, given the numbers of the battles that the process holds, which it may update.
# A new process holds none.
Compose = Callable[[set[int]], Json]


class _Job(NamedTuple):
    """A message waiting to be composed and sent, and the future for its reply."""

    compose: Compose
    reply: Future[Json]


class Worker:
    """A thread that sends batches of messages to a Node process, and replaces the process when it is lost.

    It belongs to no event loop, so it serves any number of them.
    """

    def __init__(self, installation: Installation) -> None:
        self.process: NodeProcess | None = None
        self.load = 0
        self._installation = installation
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="simulator", daemon=True)
        self._thread.start()

    def submit(self, compose: Compose) -> Future[Json]:
        """Queues a message. The future of its reply raises Lost if this very message loses process after process."""
        job = _Job(compose, Future())
        self._jobs.put(job)
        return job.reply

    def stop(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def _serve(self) -> None:
        stopping = False
        while not stopping:
            waiting = [self._jobs.get()]
            while len(waiting) < BATCH and not self._jobs.empty():
                waiting.append(self._jobs.get())
            stopping = None in waiting
            jobs = [job for job in waiting if job and job.reply.set_running_or_notify_cancel()]
            # After a loss they go one by one, so that only the battle that causes it is blamed.
            if len(jobs) == 1 or (jobs and self._attempt(jobs)):
                for job in jobs:
                    self._persist(job)
        if self.process:
            self.process.stop()

    def _persist(self, job: _Job) -> None:
        """Tries one job on its own, up to ATTEMPTS times, and then fails its future."""
        for _ in range(ATTEMPTS):
            if not (error := self._attempt([job])):
                return
        job.reply.set_exception(Lost(f"{ATTEMPTS} workers in a row were lost; of the last, {error}"))

    def _attempt(self, jobs: list[_Job]) -> Exception | None:
        """Sends the jobs as one batch and sets their replies, or returns the error that lost the process."""
        try:
            process = self.process = self.process or NodeProcess(self._installation)
            replies = process.ask([job.compose(process.battles) for job in jobs])
        except (Lost, OSError) as error:
            log.warning("Replacing a simulator worker and rebuilding its battles: %s", error)
            self.process = None
            return error
        for job, reply in zip(jobs, replies, strict=True):
            job.reply.set_result(reply)
        return None
