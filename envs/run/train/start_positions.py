"""Positions to start cohorts from, out of our records or a game's own kind of saved file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from envs.core.config.schema import EnvConfig, for_core, for_game
from envs.core.game import Forkable, Seat, Snapshot
from envs.core.prompts import Prompts
from envs.core.record import Record, is_record, read_record
from envs.core.rehearsal import replay_step, scratch_match
from envs.core.spec import GameSpec
from proxy.errors import SetupError
from proxy.redaction import is_secret


@dataclass(frozen=True)
class StartPosition:
    """A position that a cohort may start from."""

    snapshot: Snapshot
    # The seats that have more to play from it.
    playing: frozenset[Seat]


async def load_starts(spec: GameSpec[Any], env: EnvConfig, prompts: Prompts) -> list[StartPosition]:
    starts = []
    for source in env.start_positions or ():
        name, _, turn = (source, "", "") if Path(source).expanduser().exists() else source.rpartition("#")
        found = []
        for path in _files(Path(name or source).expanduser()):
            turn = turn.strip().upper() if name else ""
            if spec.read_saved is None or is_record(path):
                snapshots = await _from_record(spec, env, prompts, path, turn)
            else:
                snapshots = spec.read_saved(path, turn or None)
            for snapshot in snapshots:
                async with scratch_match(spec, env, prompts, 0, snapshot) as match:
                    if match.decisions():
                        playing = frozenset(seat for seat, own in match.game.standings().items() if not own.out)
                        found.append(StartPosition(snapshot, playing))
        if not found:
            raise SetupError(
                f"start_positions: {source} has no position to play on from. "
                "Name a turn that it has, or make the match longer."
            )
        starts += found
    return starts


def _files(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise SetupError(f"start_positions: there is no file or folder {path}. Check the path.")
    if not path.is_dir():
        return iter([path])
    has_results = (path / "evaluation.json").exists() or (path / "tournament.json").exists()
    folder = path / "records" if has_results else path
    return (file for file in sorted(folder.glob("[!.]*")) if file.suffix.lower() in (".json", ".jsonl"))


async def _from_record(spec: GameSpec[Any], env: EnvConfig, prompts: Prompts, path: Path, turn: str) -> list[Snapshot]:
    """A record's positions. Its match is played again, which brings back what its seats remember."""
    record, snapshots = read_record(path), []
    if record.setup.game != spec.name:
        raise SetupError(f"start_positions: {path} is a record of {record.setup.game}, not {spec.name}. Take it out.")
    rules = _recorded_rules(spec, env, record)
    async with scratch_match(spec, rules, prompts, record.setup.seed, record.setup.start) as match:
        game, elapsed = match.game, None
        assert isinstance(game, Forkable)
        for step in [*record.steps, None]:
            if game.turn.upper() == turn or (not turn and game.elapsed != elapsed):
                snapshots.append(await game.snapshot())
            elapsed = game.elapsed
            if step and not await replay_step(spec, match, step):
                raise SetupError(
                    f"start_positions: {path} cannot be played again at {step.turn}: it breaks the rules, or was "
                    f"played at a server that hid the other seats. Take it out."
                )
    return snapshots


def _recorded_rules(spec: GameSpec[Any], env: EnvConfig, record: Record) -> EnvConfig:
    """The game's settings as a record has them. One that it hides, or lacks though it is required, is as in `env`."""
    recorded, present = record.setup.config.get("env", {}), for_game(env)
    values = present.model_dump(mode="json")
    rules = {
        name: recorded[name] if name in recorded else getattr(present, name)
        for name in spec.own_settings
        if name in recorded or spec.config.model_fields[name].is_required() or is_secret(name, values.get(name))
    }
    with suppress(ValidationError):
        replayed: EnvConfig = for_core(spec.config.model_validate(rules))
        return replayed
    return env
