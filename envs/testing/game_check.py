"""`check_game`: play a game at random, and hold it to the rules that exact data depends on."""

import itertools
import json
import os
import pickle
import random
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

from envs.core.bot_player import BotPlayer
from envs.core.config.schema import Config, EnvConfig, for_game
from envs.core.config.source import ConfigSource
from envs.core.game import Decision, Forkable, Game
from envs.core.players import Play
from envs.core.prompts import Prompts
from envs.core.record import Record
from envs.core.rehearsal import replay_step, scratch_match
from envs.core.search_bot import quick_bots
from envs.core.spec import GameSpec
from envs.core.tasks import run_blocking
from envs.run.models.limits import SLACK, barest_prompts
from envs.run.models.tokenizers import Tokenizers
from envs.testing.random_play import play_at_random, transcript_of
from proxy.calls import Messages

_GARBAGE = ("", " \n", "\x00\x1b[0m \U0001f991", "{[<(" * 2000, "Lorem ipsum dolor.", "</script><|im_end|>")
# Without a tokenizer. Text in capitals and symbols, as games' is, comes near this.
_CHARACTERS_A_TOKEN = 2
_SECOND_PROCESS = "TURNHALL_CHECKING"


class BrokenRule(AssertionError):
    """A rule that a game breaks. The message states it, and where."""


def check(spec: GameSpec[Any], settings: Mapping[str, Any], matches: int) -> None:
    """The work of `check_game`: play random matches, repeat them in a second process, and replay each record."""
    if _SECOND_PROCESS in os.environ:
        raise SystemExit('check_game was called as its script was loaded. Put it under `if __name__ == "__main__"`.')
    # Before any play, which might change what the game's module holds.
    job = pickle.dumps((sys.path, _home_of(spec) or _pickled(spec), cloudpickle.dumps(dict(settings)), matches))
    config = ConfigSource(spec).build({"env": dict(settings)})[0]
    spec.prepare(for_game(config.env))
    checker, records = _Checker(spec, config), []
    for seed in range(matches):
        with _rule("A game must play to its end, with frames of JSON and finite scores", f"seed {seed}"):
            records.append(run_blocking(play_at_random(spec, config, seed)))
    _check_another_process(job, records)
    for record in records:
        run_blocking(checker.replay(record))


@contextmanager
def _rule(rule: str, place: str) -> Iterator[None]:
    """Report whatever goes wrong inside as a breach of this rule."""
    try:
        yield
    except BrokenRule:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, _Breach) else f"it raised {error!r}"
        raise BrokenRule(f"{rule}. At {place}: {cause}.") from error


class _Breach(Exception):
    """A failed `_require`. The `_rule` around it turns it into a `BrokenRule`, adding the rule and the place."""


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise _Breach(otherwise)


def _home_of(spec: GameSpec[Any]) -> tuple[str, str] | None:
    """A module or script that holds the spec, and its name there. One from a notebook has none."""
    homes = [
        (module.__spec__.name if module.__spec__ else str(module.__file__), name)
        for module in list(sys.modules.values())
        if Path(getattr(module, "__dict__", {}).get("__file__") or "").is_file()
        for name, value in list(vars(module).items())
        if value is spec
    ]
    # A script only as a last resort, since loading it runs it.
    return min(homes, key=lambda home: home[0].endswith(("__main__", ".py")), default=None)


def _pickled(spec: GameSpec[Any]) -> bytes:
    try:
        pickled: bytes = cloudpickle.dumps(spec)
    except Exception as error:  # A user's game can hold anything.
        raise ValueError(
            f"check_game cannot send the game to a second process ({error}). Assign its spec to a name in a module."
        ) from None
    return pickled


def _check_another_process(job: bytes, records: list[Record]) -> None:
    hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    rule = "One seed must give one match in any process: use no global random state, clock or order of a set"
    with _rule(rule, "a second process"):
        other = subprocess.run(
            [sys.executable, "-m", "envs.testing.random_play"],
            input=job,
            capture_output=True,
            env=os.environ | {"PYTHONHASHSEED": hash_seed, _SECOND_PROCESS: "1"},
        )
        _require(other.returncode == 0, f"it failed with {other.stderr[-500:].decode(errors='replace')}")
        for record, theirs in zip(records, json.loads(other.stdout.splitlines()[-1]), strict=True):
            for ours, their in zip(transcript_of(record), theirs, strict=False):
                _require(ours == their, f"seed {record.setup.seed} went otherwise from {ours.partition(':')[0]}")


class _Checker:
    """The checks that are made as a record is played again."""

    def __init__(self, spec: GameSpec[Any], config: Config[EnvConfig]) -> None:
        self._spec = spec
        self._env = env = config.env
        self._bots = {name: BotPlayer(bot) for name, bot in spec.bots.items()}
        self._prompts = Prompts(spec.prompts_dir, env.prompts_dir, env.prompt_style)
        self._template = Tokenizers(config).of_policy()
        with _rule("The largest bare prompt and a reply must fit max_token_length", "start-up"):
            self._bound = (
                max(map(self._size, barest_prompts(spec.largest_decisions(for_game(env), self._prompts)))) * SLACK
            )
            _require(self._bound + env.max_reply_tokens <= env.max_token_length, f"it takes {self._bound:.0f} tokens")

    async def replay(self, record: Record) -> None:
        spec, seed = self._spec, record.setup.seed
        with _rule("Each step of a match must have a `turn` of its own", f"seed {seed}"):
            _require(len({step.turn for step in record.steps}) == len(record.steps), "a name comes twice")
        async with scratch_match(spec, self._env, self._prompts, seed) as match:
            for index, step in enumerate(record.steps):
                place = f"seed {seed}, {step.turn}"
                for seat, decision in match.decisions().items():
                    await self._check_decision(decision, f"{place}, {seat}")
                if spec.forks and index in (0, len(record.steps) // 2):
                    await self._check_forks(match.game, place)
                with _rule("A match must replay from the moves in its record", place):
                    replayed = await replay_step(spec, match, step)
                    _require(replayed, "it is at another turn, or asks other seats")
                    _require(replayed and _as_json(replayed.frame) == step.frame, "the frame differs")
        async with scratch_match(spec, self._env, self._prompts, seed) as match:
            with _rule("A game must play on with the defaults that garbage gets", f"seed {seed}"):
                for garbage in itertools.islice(itertools.cycle(_GARBAGE), 1 + seed, 13 + seed):
                    if decisions := match.decisions():
                        await match.step({seat: Play(each.read(garbage)) for seat, each in decisions.items()})

    async def _check_decision(self, decision: Decision[Any], place: str) -> None:
        spec = self._spec
        with _rule("A legal action must survive being written and read", place):
            for name in spec.teachers or quick_bots(spec.bots):
                action = await self._bots[name].choose(decision.view, random.Random(0))
                text = decision.write(action)
                reading = decision.read(text)
                _require(not reading.faults, f"{text!r} is read as faulty")
                # An action with no equality of its own can be compared only as text.
                same = reading.action == action or not any("__eq__" in vars(kind) for kind in type(action).__mro__[:-1])
                _require(same and decision.write(reading.action) == text, f"{text!r} comes back as another action")
        with _rule("A garbage reply must get the default, with every part counted as a fault", place):
            for garbage in _GARBAGE:
                reading = decision.read(garbage)
                is_silence = reading.talk and not garbage.strip()
                _require(
                    is_silence or 0 < reading.faults == reading.parts, f"{garbage[:20]!r} has {reading.faults} faults"
                )
                decision.write(reading.action)
        with _rule("No decision's shortest prompt may be larger than those of largest_decisions", place):
            size = self._size(list(decision.prompts())[-1])
            _require(size <= self._bound, f"it takes about {size:.0f} tokens, against {self._bound:.0f}")

    async def _check_forks(self, game: Game[Any], place: str) -> None:
        with _rule("A fork must start where its snapshot was taken, and share nothing with any other game", place):
            assert isinstance(game, Forkable)
            snapshot, before = await game.snapshot(), _appearance(game)
            stored, endings, bot = _as_json(snapshot), [], self._bots[self._spec.stray_bot]
            for start in (snapshot, snapshot, stored):
                async with scratch_match(self._spec, self._env, self._prompts, 0, start) as fork:
                    _require(_appearance(fork.game) == before, "a fork has other prompts or scores than its origin")
                    for _ in range(3):
                        if decisions := fork.decisions():
                            await fork.step({seat: await bot.act(each, "", 0) for seat, each in decisions.items()})
                    endings.append(_as_json(fork.game.frame()))
            _require(_appearance(game) == before, "playing a fork changed the original")
            _require(endings[0] == endings[1] == endings[2], "forks with one seed and the same actions part ways")

    def _size(self, messages: Messages) -> float:
        if self._template:
            return float(self._template.count(messages))
        return sum(len(message["content"]) for message in messages) / _CHARACTERS_A_TOKEN


def _appearance(game: Game[Any]) -> object:
    """All that can be seen of a game now, to compare: its turn, its prompts and its scores."""
    prompts = {seat: next(iter(decision.prompts())) for seat, decision in game.decisions().items()}
    return game.turn, game.elapsed, prompts, {seat: dict(own.parts) for seat, own in game.standings().items()}


def _as_json(value: object) -> Any:
    return json.loads(json.dumps(value))
