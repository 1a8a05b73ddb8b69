"""Records of Diplomacy, played with no endpoint."""

import random
from pathlib import Path

from envs.core.record import Call, End, Move, Outcome, Setup, Start, Step
from envs.core.recorder import Recorder
from envs.diplomacy.bots import BOTS
from envs.diplomacy.memory import Played
from envs.diplomacy.rules.board import POWERS
from envs.diplomacy.rules.position import Position


def set_up_match(match_id="m0", **changes):
    fields = {
        "game": "diplomacy",
        "cohort_id": "c0",
        "cohort": 0,
        "index": 0,
        "seed": 0,
        "policy_seats": ("FRANCE",),
        "players": dict.fromkeys(POWERS, "dumbbot") | {"FRANCE": "policy"},
        "lineup": "dumbbot",
        "config": {},
        "prompts_hash": "",
    }
    return Setup(match_id=match_id, **fields | changes)


def frame(position, results=None):
    return {"state": position.to_state(), "results": Played.of("", results or {}).results}


def call(turn, seat="FRANCE", *, prompt="Your orders?", reply="A PAR H", reasoning=None, finish="stop"):
    counts = dict.fromkeys(("seed", "retries", "shed", "prompt_tokens", "reply_tokens", "reasoning_tokens"), 0)
    said = {"messages": [{"role": "user", "content": prompt}], "reply": reply, "reasoning": reasoning, "finish": finish}
    return Call(turn=turn, seat=seat, model="policy", replica="", weight_versions=[], tokens=None, **said, **counts)


class Match:
    """Writes a record step by step. With no path it is only kept in memory."""

    def __init__(self, path=None, position=None, **setup):
        self.path = path and Path(path)
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            setup.setdefault("match_id", self.path.stem)
        self.position = position or Position.opening()
        self._recorder = Recorder(set_up_match(**setup), self.path)
        self.record = self._recorder.record
        self.add(Start(frame=frame(self.position)))

    def add(self, event):
        self._recorder.add(event)
        return self

    def order(self, orders, rejected=()):
        turn = self.position.name
        self.position, results = self.position.resolve(orders)
        moves = {
            power: Move(action="\n".join(map(str, own)), parts=len(own), faults=len(rejected), rejected=rejected)
            for power, own in orders.items()
        }
        return self.add(Step(turn=turn, moves=moves, frame=frame(self.position, results)))

    def press(self, number, *messages):
        sent = [dict(zip(("sender", "recipient", "text"), message, strict=True)) for message in messages]
        turn = f"{self.position.name} press {number}"
        return self.add(Step(turn=turn, moves={}, frame=frame(self.position) | {"press": sent}))

    def bots(self, phases, seed=0):
        rng = random.Random(seed)
        for _ in range(phases):
            if not self.position.completed:
                owing = filter(self.position.orders_owed, POWERS)
                self.order({power: BOTS["dumbbot"](self.position, power, rng) for power in owing})
        return self

    def finish(self, reviews=None, **scores):
        outcomes = {
            power: Outcome(
                score=(score := scores.get(power, len(own))) - (share := self._recorder.tally.invalid_share(power)),
                parts={"centers": score, "invalid": 0.0 - share},
                won=self.position.winner == power,
                stats={"turns": float(len(self.record.steps))},
                invalid_share=share,
            )
            for power, own in self.position.centers.items()
        }
        return self.add(End(status="finished", outcomes=outcomes, reviews=reviews))
