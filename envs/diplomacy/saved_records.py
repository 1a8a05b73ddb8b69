"""Saved games as records, for the replay pages.

The positions are the file's. What became of each order is our adjudication, since not every program saves that.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from envs.core.record import End, Move, Outcome, Record, Setup, Start, Step, is_record
from envs.diplomacy.memory import EVERYONE, Played
from envs.diplomacy.rules.board import FIRST_YEAR, POWERS
from envs.diplomacy.rules.orders import Order, Verb
from envs.diplomacy.rules.position import Position
from envs.diplomacy.rules.results import Result
from envs.diplomacy.saved_files import SavedGame, SavedPhase, broken_rule, looks_saved, position_of, read_saved_file
from proxy.errors import SetupError

Results = Mapping[str, tuple[Result, ...]]


class _Message(BaseModel):
    """One message of a saved game's press."""

    sender: str
    recipient: str
    message: str

    def as_sent(self) -> dict[str, str]:
        recipient = EVERYONE if self.recipient == "GLOBAL" else self.recipient
        # Cicero's files have a marker for a line break.
        return {"sender": self.sender, "recipient": recipient, "text": re.sub(" ?~N~ ?", "\n", self.message)}


class _Agent(BaseModel):
    """What AI_Diplomacy saves of a power's player."""

    model: str = Field("", alias="model_id")


class _Phase(SavedPhase):
    """A saved game's phase, with what was said and ordered in it."""

    # AI_Diplomacy's own validator allows the word for no orders.
    orders: dict[str, list[str] | Literal["null"] | None] | None = None
    messages: list[_Message] | None = None
    state_agents: dict[str, _Agent] | None = None

    @property
    def given(self) -> dict[str, list[str]]:
        return {power: own for power, own in sorted((self.orders or {}).items()) if own and isinstance(own, list)}


def import_saved_games(path: Path) -> list[Record]:
    """A record for each game in a file. There are none if it is no saved game."""
    if not looks_saved(path) or is_record(path):
        return []
    games = read_saved_file(path, SavedGame[_Phase])
    names = [f"{path.stem}, game {number + 1}" for number in range(len(games))] if len(games) > 1 else [path.stem]
    return [_record(path, name, game.phases) for name, game in zip(names, games, strict=True)]


def _record(path: Path, name: str, phases: Sequence[_Phase]) -> Record:
    if not phases:
        raise SetupError(f"{path} has a game with no phases. Save it again once it has begun.")
    positions: list[Position] = []
    for phase in phases:
        positions.append(position_of(path, phase, positions[-1].year if positions else FIRST_YEAR))
    record = Record(_setup(name, phases), Start(frame={"state": positions[0].to_state(), "results": {}}))
    disputed = []
    for phase, position, after in zip(phases, positions, [*positions[1:], None], strict=True):
        if phase.messages:
            frame = {"state": position.to_state(), "results": {}, "press": [sent.as_sent() for sent in phase.messages]}
            record.add(Step(turn=f"{position.name} press", moves={}, frame=frame))
        if after and _is_called_off(position, after):
            record.add(_step(position, {}, {}, after))
        elif after:
            try:
                ours, results = position.resolve(phase.given)
            except ValueError as error:
                raise broken_rule(path, phase, str(error)) from None
            if position.phase == "A":
                results = _with_removals_as_saved(position, results, after)
            elif ours.units != after.units:
                disputed.append(position.name)
            record.add(_step(position, phase.given, results, after))
    record.add(_end(positions[-1], disputed))
    return record


def _setup(name: str, phases: Sequence[_Phase]) -> Setup:
    models = {power: agent.model for phase in phases for power, agent in (phase.state_agents or {}).items()}
    return Setup(
        game="diplomacy",
        purpose="eval",
        match_id=name,
        cohort_id=name,
        cohort=0,
        index=0,
        seed=0,
        policy_seats=(),
        players={power: models.get(power, "") for power in POWERS},
        lineup="",
        config={},
        prompts_hash="",
    )


def _is_called_off(position: Position, after: Position) -> bool:
    """Whether the game was drawn in this phase, whose orders were then never played."""
    return after.completed and not after.winner and after.units == position.units


def _with_removals_as_saved(position: Position, results: Results, after: Position) -> Results:
    """A winter's results with the removals that the file shows: programs differ on which units civil disorder takes."""
    revised = {}
    for power, own in results.items():
        given = [result for result in own if not (result.default and str(result.order).endswith(" D"))]
        removals = (Order(Verb.DISBAND, unit) for unit in position.units[power] if unit not in after.units[power])
        unordered = [order for order in removals if all(result.order != order for result in given)]
        revised[power] = (*given, *(Result(order, default=True) for order in unordered))
    return revised


def _step(position: Position, given: Mapping[str, list[str]], results: Results, after: Position) -> Step:
    moves = {power: Move(action="\n".join(own), parts=len(own), faults=0, rejected=()) for power, own in given.items()}
    frame = {"state": after.to_state(), "results": Played.of(position.name, results).results}
    return Step(turn=position.name, moves=moves, frame=frame)


def _end(last: Position, disputed: Sequence[str]) -> End:
    notes = [
        "" if last.winner else "It ended in a draw." if last.completed else f"The saved game stops at {last.name}.",
        "Each score is a power's supply centres.",
        f"In {', '.join(disputed)}, our rules give the orders another result than the file shows." * bool(disputed),
    ]
    outcomes = {
        power: Outcome(score=len(own), parts={"centers": len(own)}, won=power == last.winner, stats={}, invalid_share=0)
        for power, own in last.centers.items()
    }
    return End(status="finished", reason=" ".join(filter(None, notes)), outcomes=outcomes)
