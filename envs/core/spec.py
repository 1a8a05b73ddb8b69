"""A game as it is handed to the library and the commands: its seats, settings, bots and engine."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NoReturn

from envs.core.config.own_settings import taken_over
from envs.core.config.schema import Config, Env, EnvConfig
from envs.core.controls import Controls
from envs.core.drawing import Drawing
from envs.core.driven_match import Driver
from envs.core.game import Bot, Decision, Game, Seat, Snapshot
from envs.core.prompts import Prompts
from envs.core.record import Record


@dataclass(frozen=True)
class Command:
    """A command of one game's own. It takes the config's flags too, and `run` returns the exit status."""

    summary: str
    add_options: Callable[[ArgumentParser], None]
    run: Callable[["GameSpec[Any]", Config[Any], Namespace], Coroutine[Any, Any, int]]
    needs_engine: bool = True


# From a game and an action for each due seat: by how much they would change the score that each seat can expect.
# It leaves the game as it is.
Value = Callable[[Any, Mapping[Seat, Any]], Mapping[Seat, float]]
# The matches in a file that another program saved, as records. Empty if the file is not of that kind.
ImportSaved = Callable[[Path], list[Record]]


@dataclass(frozen=True)
class Expert:
    """The bot that `move_quality` holds a policy's decisions against, and how it weighs an action."""

    # For `bot_revisions`.
    name: str
    bot: Bot
    # From a view, an action and a seed for any chance: what the action is worth. None: this is no move to judge.
    worth: Callable[[Any, Any, int], float | None]


def _no_game(*_: object) -> NoReturn:
    raise TypeError("a GameSpec needs either `open` or `driver`")


@dataclass(frozen=True, kw_only=True)
class GameSpec(Generic[Env]):
    """All that the library and the commands need of one game."""

    name: str
    summary: str
    # Empty where the config names the seats.
    seats: tuple[Seat, ...]
    config: type[Env]
    prompts_dir: Path | None = None
    # The first is the default opponent. The one named `random`, or else the last, is what a noisy bot strays to.
    bots: Mapping[str, Bot]
    # Raise a bot's whenever its play changes, so that results against the old and the new are not mixed. Unset: 1.
    bot_revisions: Mapping[str, int] = field(default_factory=dict)
    # A game from the config, the prompts, a seed, and a snapshot unless it is new.
    open: Callable[[Env, Prompts, int, Snapshot | None], AbstractAsyncContextManager[Game[Any]]] = _no_game
    # In place of `open`, where something else runs the matches. It is entered once for a run.
    driver: Callable[[], AbstractAsyncContextManager[Driver]] | None = None
    # Decisions that use every template, and whose shortest wordings no real decision's exceeds.
    largest_decisions: Callable[[Env, Prompts], Iterable[Decision[Any]]]
    scorings: tuple[str, ...] = ("default",)
    seat_noun: str = "seat"
    # The bots whose actions a reply can spell, and so those that can be imitated. None: all.
    teachers: tuple[str, ...] | None = None
    # The bots that may be called from many threads at once, if they turn out to wait on something.
    thread_safe_bots: tuple[str, ...] = ()
    # The action behind a move of a record. Unlike a reply's, it may be one that only a bot can take.
    read_move: Callable[[Decision[Any], str], Any] = lambda decision, text: decision.read(text).action
    # Whether an evaluation plays each seed from every seat, as suits a game in which chance deals the hands.
    mirrored: bool = False
    # Whether its games are Forkable.
    forks: bool = False
    # What `credit: value` scores a decision by. It needs `forks`.
    value: Value | None = None
    expert: Expert | None = None
    # Snapshots from the game's own kind of saved file: of the named turn, or else one for each of its turns.
    read_saved: Callable[[Path, str | None], list[Snapshot]] | None = None
    # How `replay` opens that kind of file.
    import_saved: ImportSaved | None = None
    # A record as that kind of file: JSON, or the file's very text or bytes.
    export: Callable[[Record], Mapping[str, Any] | str | bytes] | None = None
    # Called before anything is played. It gets the engine ready, or raises SetupError with how to.
    prepare: Callable[[Env], None] = lambda env: None
    # Called when play is over. It ends those of the engine's processes that no match is using.
    release: Callable[[], Awaitable[None]] | None = None
    commands: Mapping[str, Command] = field(default_factory=dict)
    drawing: Drawing | None = None
    controls: Controls | None = None
    # From an evaluation's overall results, anything that whoever compares them should know.
    caveat: Callable[[Mapping[str, Any]], str | None] = lambda results: None
    # The game's own settings that have no bearing on how a match goes.
    operational_settings: tuple[str, ...] = ()

    def seats_in(self, env: EnvConfig) -> tuple[Seat, ...]:
        return self.seats or env.named_seats

    def run_name(self, env: EnvConfig) -> str:
        return env.wandb_name or env.env_name or self.name

    @property
    def stray_bot(self) -> str:
        """The name of the bot that plays a teacher's decision where `imitation_noise` makes it stray."""
        return "random" if "random" in self.bots else [*self.bots][-1]

    @property
    def own_settings(self) -> list[str]:
        """The settings that it adds to every game's, and `scoring`: together, the rules that make its scores."""
        ours = EnvConfig.model_fields.keys() - {"scoring", *taken_over(self.config, EnvConfig)}
        return [name for name in self.config.model_fields if name not in (*ours, *self.operational_settings)]
