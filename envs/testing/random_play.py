"""The random matches of `check_game`. As a program, it plays them again in a second process."""

import asyncio
import importlib
import json
import pickle
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig, for_game
from envs.core.config.source import ConfigSource
from envs.core.record import Event, Record, read_record
from envs.core.recorder import Recorder
from envs.core.rehearsal import bare_setup
from envs.core.spec import GameSpec
from envs.core.teacher import Teacher
from envs.run.models.model_set import ModelSet
from envs.run.play.runner import MatchRunner

MOST_STEPS = 10_000


class _BoundedRecorder(Recorder):
    """A recorder that ends a game which would not end by itself."""

    def add(self, event: Event) -> None:
        if self.tally.steps > MOST_STEPS:
            raise RuntimeError(f"it was still going after {MOST_STEPS} steps")
        super().add(event)


async def play_at_random(spec: GameSpec[Any], config: Config[EnvConfig], seed: int) -> Record:
    """A match as it is read back from its file, with every seat's prompts. The default bot plays half of it."""
    setup = bare_setup(spec.name, seed, policy_seats=spec.seats, players=dict.fromkeys(spec.seats, POLICY))
    with tempfile.TemporaryDirectory() as folder:
        path, runner = Path(folder, "record.jsonl"), MatchRunner(spec, config.env)
        runner.teacher = Teacher(next(iter(runner.bots.values())), runner.bots[spec.stray_bot], 0.5, None, 0)
        end = await runner.play_match(_BoundedRecorder(setup, path), ModelSet(config, {}))
        if end.status != "finished":
            raise RuntimeError(f"the match was void: {end.reason}")
        return read_record(path)


def transcript_of(record: Record) -> list[str]:
    """A line for each turn, with all that was seen and done in it."""
    prompts = {(call.turn, call.seat): call.messages for call in record.calls}
    turns = [f"{s.turn}: {[prompts[s.turn, seat] for seat in s.moves]} {s.model_dump_json()}" for s in record.steps]
    return [f"the start: {record.start and record.start.frame}", *turns, f"the end: {record.end}"]


def _play_again(path: list[str], home: tuple[str, str] | bytes, settings: bytes, matches: int) -> list[list[str]]:
    sys.path[:] = path
    if isinstance(home, bytes):
        spec = pickle.loads(home)
    else:
        module, name = home
        spec = (runpy.run_path(module) if module.endswith(".py") else vars(importlib.import_module(module)))[name]
    config = ConfigSource(spec).build({"env": pickle.loads(settings)})[0]
    spec.prepare(for_game(config.env))
    return [transcript_of(asyncio.run(play_at_random(spec, config, seed))) for seed in range(matches)]


if __name__ == "__main__":
    print("\n" + json.dumps(_play_again(*pickle.load(sys.stdin.buffer))))
