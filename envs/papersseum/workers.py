"""The processes in which the engine runs. It is plain Python, so a thread would take the event loop's time.

A worker keeps nothing between jobs, and ends when its input closes or its parent is gone, so none outlives us.
Threads wait on the pipes, which ties the workers to no one event loop. multiprocessing would run a user's
script again in each worker, and leave the workers behind after a kill.
"""

import asyncio
import atexit
import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from queue import Empty, LifoQueue

from envs.papersseum.position import Opening, Period, Played
from proxy.errors import GaveUp

_MOST_WORKERS = 8


class _Worker:
    """One engine process, which takes pickled jobs and answers them over its pipes."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "envs.papersseum.engine"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            # Ctrl-C is for us, and we may still want to finish what is in play.
            start_new_session=True,
        )

    def ask(self, job: Opening | Period) -> Played | Exception:
        assert self.process.stdin and self.process.stdout
        pickle.dump(job, self.process.stdin)
        self.process.stdin.flush()
        answer: Played | Exception = pickle.load(self.process.stdout)
        return answer

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


class Workers:
    """The pool of engine processes, which start as they are needed."""

    def __init__(self, most: int) -> None:
        self._threads = ThreadPoolExecutor(most, "papersseum")
        self._idle: LifoQueue[_Worker] = LifoQueue()
        self._running: set[Future[Played]] = set()
        atexit.register(self.close_idle)

    async def run(self, job: Opening | Period) -> Played:
        self._running.add(running := self._threads.submit(self._run, job))
        running.add_done_callback(self._running.discard)
        return await asyncio.wrap_future(running)

    async def stop_idle(self) -> None:
        """End the idle workers, once the jobs of any matches that were abandoned have run out."""
        await asyncio.to_thread(wait, self._running.copy())
        self.close_idle()

    def close_idle(self) -> None:
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()

    def _run(self, job: Opening | Period) -> Played:
        try:
            return self._ask(self._idle.get_nowait(), job)
        except (Empty, GaveUp):  # A job has no side effects, so a new worker can take over from a dead one.
            return self._ask(_Worker(), job)

    def _ask(self, worker: _Worker, job: Opening | Period) -> Played:
        try:
            answer = worker.ask(job)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                worker.close()
            raise GaveUp(f"the engine's process ended with status {worker.process.wait()}") from None
        self._idle.put(worker)
        if isinstance(answer, Exception):
            raise answer
        return answer


def _spare_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores - 1)


WORKERS = Workers(min(_MOST_WORKERS, _spare_cores()))
