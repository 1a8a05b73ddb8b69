"""Our seat at a server's table: the deals in play, and a card for each of them by a deadline."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from envs.core.config.parts import POLICY
from envs.core.failures import Failures
from envs.core.record import End, Record, Setup
from envs.core.recorder import Recorder
from envs.core.scoring import ScoreSheet
from envs.core.seeds import match_seed
from envs.core.tasks import cancel_all
from envs.evaluation.folder import EvaluationFolder
from envs.hearts.cards import SEATS, Play, names
from envs.hearts.decision import CardDecision
from envs.hearts.remote.deal import RemoteDeal
from envs.hearts.remote.messages import Ending
from envs.hearts.remote.wire import ServerFault
from envs.hearts.view import View
from envs.run.models.model_set import ModelSet
from envs.run.play.runner import MatchRunner

_OTHER_PLAYER = "remote"


class RemoteSeat:
    """The policy's seat in all the deals that a server has in play at once."""

    def __init__(
        self,
        runner: MatchRunner,
        models: ModelSet,
        folder: EvaluationFolder,
        lineup: str,
        on_end: Callable[[Record], None],
    ) -> None:
        self._runner = runner
        self._models = models
        self._env: Any = runner.env
        self._public_config = models.config.public()
        self._prompts = runner.prompts
        self._failures = Failures()
        self._folder = folder
        self._lineup = lineup
        self._on_end = on_end
        # The number of the round's first deal. Adding a deal's index in the round gives its own.
        self._round_begins = _first_free_number(folder)
        self._deals: dict[int, RemoteDeal] = {}
        self._asking: set[asyncio.Task[None]] = set()
        # Deals that are over, and wait for a moment in which the server expects nothing of us.
        self._ended: deque[tuple[RemoteDeal, Ending]] = deque()
        # Deals that are over and being scored. A judge model must not hold up our answer to the server.
        self._scoring: list[asyncio.Task[None]] = []

    @property
    def in_play(self) -> int:
        return len(self._deals)

    async def choose(self, views: Mapping[int, View], last_plays: Mapping[int, Play], deadline: float) -> list[int]:
        """For each view, its card's position in the hand. `deadline` is on the event loop's clock."""
        loop, tasks = asyncio.get_running_loop(), []
        while self._scoring and self._scoring[-1].done():
            self._scoring.pop().result()
        for index, view in views.items():
            if index not in self._deals:
                self._deals[index] = self._new_deal(self._round_begins + index, view)
            remembered = self._deals[index].memory.recall(view, last_plays.get(index))
            if len(view.legal) > 1:
                await self._deals[index].show(CardDecision(remembered, self._env, self._prompts))
        try:
            for index, view in views.items():
                if len(view.legal) > 1 and loop.time() < deadline:
                    tasks.append(task := asyncio.create_task(self._deals[index].ask()))
                    self._asking.add(task)
                    task.add_done_callback(self._asking.discard)
                    # Encoding a prompt blocks the loop, and hundreds in a row would overrun the deadline unseen.
                    await asyncio.sleep(0)
            if waiting := [task for task in tasks if not task.done()]:
                await asyncio.wait(waiting, timeout=deadline - loop.time())
            for task in tasks:
                if task.done():
                    task.result()
        finally:
            for task in tasks:
                task.cancel()
        return [view.hand.index(self._deals[index].settle(view)) for index, view in views.items()]

    def finish(self, endings: Mapping[int, Ending]) -> None:
        """End a round's deals, and leave their scores and records to `catch_up`."""
        matching = endings.keys() == self._deals.keys()
        for index, ending in endings.items():
            if index in self._deals:
                self._ended.append((self._deals.pop(index), ending))
        if not matching:
            raise ServerFault("ended other deals than those in play")
        self._round_begins += max(endings) + 1

    async def catch_up(self, until: float) -> None:
        """Score and record ended deals, one at least, until that time on the event loop's clock."""
        while self._ended:
            self._score_next()
            await asyncio.sleep(0)
            if asyncio.get_running_loop().time() >= until:
                return

    async def leave(self, end: End) -> None:
        """Score every deal that has ended, and give those still in play this `end`."""
        while self._ended:
            self._score_next()
        await cancel_all(self._asking)
        # Lets the scoring tasks start before anything below can fail, or be cancelled.
        await asyncio.sleep(0)
        for index in list(self._deals):
            self._on_end(self._deals.pop(index).end(end))
        for outcome in await asyncio.gather(*self._scoring, return_exceptions=True):
            if outcome:
                raise outcome

    def _score_next(self) -> None:
        self._scoring.append(asyncio.create_task(self._finish(*self._ended.popleft())))

    def _new_deal(self, number: int, view: View) -> RemoteDeal:
        setup = self._setup(number, view)
        recorder = Recorder(setup, self._folder.record_path(setup))
        sheet = ScoreSheet(self._env, self._runner.reward, recorder)
        return RemoteDeal(recorder, self._runner.table(recorder, self._models), sheet)

    async def _finish(self, deal: RemoteDeal, ending: Ending) -> None:
        self._on_end(record := await deal.finish(ending))
        self._failures.note([record.end] if record.end else [])

    def _setup(self, number: int, view: View) -> Setup:
        return Setup(
            game="hearts",
            purpose="eval",
            match_id=f"remote-{number:06d}",
            cohort_id=f"remote-{number:06d}",
            cohort=number,
            index=0,
            # The server keeps its seed to itself. The hand stands for the deal, so that `compare` can pair it.
            seed=match_seed("eval", self._env.seed, *names(view.hand)),
            policy_seats=(view.seat,),
            players={seat: POLICY if seat == view.seat else _OTHER_PLAYER for seat in SEATS},
            lineup=self._lineup,
            config=self._public_config,
            prompts_hash=self._prompts.hash,
        )


def _first_free_number(folder: EvaluationFolder) -> int:
    """The number for our first deal, since a folder may hold the deals of earlier visits."""
    taken = [path.stem for path in folder.path.glob("*/remote-*.jsonl")]
    # A result may have outlived its record.
    numbers = [name.removeprefix("remote-") for name in (*taken, *(sample.match_id for sample in folder.samples()))]
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=-1)
