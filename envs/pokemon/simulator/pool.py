"""Battles on long-lived workers. A battle is its seeds and its inputs, so any worker can rebuild it."""

import asyncio
import atexit
import itertools
import os
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from envs.pokemon.dex import Dex
from envs.pokemon.simulator.install import Installation, ensure_installed
from envs.pokemon.simulator.process import Json, Lost
from envs.pokemon.simulator.worker import Compose, Worker
from proxy.errors import GaveUp, SetupError

# A process costs as much memory as thousands of battles, so a second one is only worth it for the CPU.
BATTLES_PER_WORKER = 256
_NUMBERS = itertools.count()


@dataclass
class Battle:
    """One battle on a simulator worker, with the seeds and inputs from which a new process can rebuild it."""

    worker: Worker
    format: str
    seeds: dict[str, str]
    inputs: list[dict[str, str]]
    number: int = field(default_factory=lambda: next(_NUMBERS))

    async def begin(self) -> Json:
        """Open the battle, and give the report of everything so far."""
        return await self._report(lambda held: {"op": "open", **self._address(held)}, "its start")

    async def play(self, choices: dict[str, str]) -> Json:
        """Play the players' choices, and give the report of what is new."""
        report = await self._report(lambda held: {"op": "play", "input": choices, **self._address(held)}, choices)
        self.inputs.append(choices)
        return report

    async def forecast(self, positions: list[Json]) -> list[list[Json]]:
        """What each position's moves would do. The worker is not told which battle asks."""
        message = {"op": "forecast", "format": self.format, "positions": positions}
        forecasts: list[list[Json]] = (await self._report(lambda held: message, "a forecast"))["forecasts"]
        return forecasts

    def close(self) -> None:
        """Have the worker forget the battle. Returns at once, so that a cancelled match need not wait."""

        def compose(held: set[int]) -> Json:
            held.discard(self.number)
            return {"op": "close", "id": self.number}

        self.worker.submit(compose)

    def _address(self, held: set[int]) -> Json:
        """A message's fields for this battle: its number and, if the process lacks it, all that rebuilds it."""
        if self.number in held:
            return {"id": self.number}
        held.add(self.number)
        return {"id": self.number, "build": {"format": self.format, "seeds": self.seeds, "inputs": self.inputs}}

    async def _report(self, compose: Compose, moment: object) -> Json:
        try:
            report = await asyncio.wrap_future(self.worker.submit(compose))
        except Lost as error:
            raise GaveUp(f"the simulator could not get past {moment}: {error}") from None
        if "fault" in report:
            raise GaveUp("\n".join([f"the simulator failed at {moment}: {report['fault']}", *report["log"]]))
        return report


class Pool:
    """The simulator's workers, which start as battles need them, and each format's dex."""

    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self._installation: Installation | None = None
        self._dexes: dict[str, Dex] = {}
        self._fetching: dict[str, Future[Json]] = {}

    def prepare(self) -> Installation:
        """Install the simulator, unless it is there."""
        self._installation = self._installation or ensure_installed()
        return self._installation

    async def dex(self, format: str) -> Dex:
        if format not in self._dexes:
            if format not in self._fetching:
                self._fetching[format] = self._least_busy().submit(lambda held: {"op": "dex", "format": format})
            try:
                # Shielded, because the battles that start together all wait for this one reply.
                facts = await asyncio.shield(asyncio.wrap_future(self._fetching[format]))
            except Lost as error:
                folder = self.prepare().modules.parent
                raise SetupError(f"The simulator does not start: {error}. Delete {folder} to reinstall it.") from None
            finally:
                self._fetching.pop(format, None)
            self._dexes[format] = self._dexes.get(format) or Dex.of(facts)
        return self._dexes[format]

    @asynccontextmanager
    async def battle(
        self, format: str, seeds: dict[str, str], inputs: Sequence[dict[str, str]] = ()
    ) -> AsyncIterator[Battle]:
        worker = self._least_busy()
        battle = Battle(worker, format, seeds, [*inputs])
        worker.load += 1
        try:
            yield battle
        finally:
            worker.load -= 1
            battle.close()

    def stop(self) -> None:
        while self.workers:
            self.workers.pop().stop()

    async def stop_idle(self) -> None:
        idle = [worker for worker in self.workers if not worker.load]
        self.workers = [worker for worker in self.workers if worker not in idle]
        await asyncio.gather(*(asyncio.to_thread(worker.stop) for worker in idle))

    def _least_busy(self) -> Worker:
        full = all(worker.load >= BATTLES_PER_WORKER for worker in self.workers)
        if full and len(self.workers) < (os.cpu_count() or 1):
            self.workers.append(Worker(self.prepare()))
        return min(self.workers, key=lambda worker: worker.load)


POOL = Pool()
atexit.register(POOL.stop)
