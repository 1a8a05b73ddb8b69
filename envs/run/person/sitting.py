"""One sitting of a person at a match, and all that their page may know of it."""

import asyncio
import secrets
from pathlib import Path
from typing import Any

from envs.core.controls import replies_offered
from envs.core.record import End, Record, Setup
from envs.core.recorder import Recorder
from envs.run.assembly import Assembly
from envs.run.person.player import PERSON, Person, Question

_WATCH_SECONDS = 0.5


class Sitting:
    """A match with a person in one seat. Its `state` is made from that seat's decisions, and never from the record."""

    def __init__(self, assembly: Assembly, setup: Setup, path: Path, earlier: Record | None) -> None:
        self.spec, self.setup, self.path = assembly.spec, setup, path
        self.person = Person(assembly.runner.styles.for_a_person, self._show)
        # The browser tab that plays. Any other only looks on.
        self.tab: str | None = None
        self._assembly = assembly
        self._earlier = earlier
        # A resumed match goes through its old turns again. Of those, the page is shown only the last.
        self._long_past = set([call.turn for call in earlier.calls if call.model == PERSON][:-1] if earlier else ())
        self._question: dict[str, Any] | None = None
        self._silent_models: list[str] = []
        self._end: End | None = None
        # It differs after every change, and between sittings.
        self._version = secrets.token_hex(8)
        self._changed = asyncio.Event()

    async def play(self) -> End:
        """Play the match to its end, from where any earlier sitting left it."""
        runner, pools = self._assembly.runner, self._assembly.pools
        runner.guests[PERSON] = self.person.at
        pools.budget.add(self._earlier.cost if self._earlier else 0)
        watch = asyncio.create_task(self._watch_models())
        try:
            self._end = await runner.play_match(Recorder(self.setup, self.path, self._earlier), pools.current)
        finally:
            watch.cancel()
        self._note_change()
        return self._end

    @property
    def is_over(self) -> bool:
        return self._end is not None and self._end.status == "finished"

    def give_to(self, tab: str) -> None:
        self.tab = tab
        self._note_change()

    async def changed_since(self, version: str) -> None:
        if version == self._version:
            await self._changed.wait()

    def state(self) -> dict[str, Any]:
        if self._end:
            status = "over" if self.is_over else "broken"
        else:
            status = "asked" if self._question and self._question["sent"] is None else "waiting"
        return {
            "version": self._version,
            "match_id": self.setup.match_id,
            "seat": self.setup.policy_seats[0],
            "players": self.setup.players,
            "status": status,
            "silent": self._silent_models,
            "question": self._question,
        }

    def _show(self, question: Question) -> None:
        """Write a question out at once, since a view may hold only until its step is played."""
        if question.turn in self._long_past:
            return
        decision, prompt, controls = question.decision, question.prompt, self.spec.controls
        sent = question.reply.result() if question.reply.done() else None
        self._question = {
            "turn": question.turn,
            "rules": "\n\n".join(message["content"] for message in prompt if message["role"] == "system"),
            "view": "\n\n".join(message["content"] for message in prompt if message["role"] != "system"),
            "choices": replies_offered(decision, "choices"),
            "examples": replies_offered(decision, "examples"),
            "panel": controls and controls.panel(decision),
            "sent": sent,
            "preview": None if sent is None else controls and controls.preview(decision, decision.read(sent).action),
        }
        self._note_change()

    async def _watch_models(self) -> None:
        while pools := self._assembly.pools.open:
            if (silent := [pool.name for pool in pools if pool.is_stalled]) != self._silent_models:
                self._silent_models = silent
                self._note_change()
            await asyncio.sleep(_WATCH_SECONDS)

    def _note_change(self) -> None:
        self._version = secrets.token_hex(8)
        self._changed.set()
        self._changed = asyncio.Event()
