"""Taking up edits of the config file during a run."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from envs.core.config.schema import Config, EnvConfig, for_game
from envs.core.config.source import Loaded
from envs.core.tasks import cancel_all
from envs.run.train.training_run import TrainingRun
from proxy.errors import SetupError

log = logging.getLogger(__name__)

LIVE_SETTINGS = ("opponent_models", "opponent_pool", "pool_sampling")

_POLL_SECONDS = 0.4


class LiveConfig:
    """A run's config as its file is edited. The opponents and the models' entries can change; the rest cannot."""

    def __init__(self, loaded: Loaded) -> None:
        self.source, self._file, self.config = loaded.source, loaded.file, loaded.config
        self._first_env, self._first_models = loaded.file.get("env") or {}, loaded.file.get("models") or {}

    @asynccontextmanager
    async def watched(self, run: TrainingRun) -> AsyncIterator[None]:
        """Watch the file meanwhile, and take each edit up into `run`."""
        path = self.source.path
        watchers = [asyncio.create_task(self._watch(path, run))] if path and path.is_file() else []
        try:
            yield
        finally:
            await cancel_all(watchers)

    async def _watch(self, path: Path, run: TrainingRun) -> None:
        """Poll the file, one stat a tick: a network disk sends no events, and an editor or a mount may replace it."""
        previous = handled = None
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            stamp = _stamp(path)
            # Half a file can be a valid config, so it must have stood still for a tick.
            if stamp == previous and stamp != handled:
                handled = stamp
                await self.reload(run)
            previous = stamp

    async def reload(self, run: TrainingRun) -> None:
        try:
            file = self.source.read_file()
            if file == self._file:
                return
            config = self._live_part(file)
            self._name_overridden(file)
            if config != self.config:
                await run.connect(config)
                self._announce(config, run)
        except Exception as error:  # No edit may end a run of days.
            cause = error if isinstance(error, SetupError) else type(error).__name__
            log.warning(
                "The edit of %s is not taken up, and the old config stays until it is saved again: %s",
                *(self.source.path, cause),
            )
            run.report.totals["edits_refused"] += 1
        else:
            self._file, self.config = file, config

    def _live_part(self, file: Mapping[str, Any]) -> Config[EnvConfig]:
        """The config of the edited file, but with `env` as it was at start-up in all that cannot change."""
        edited, old = for_game(self.source.build(file)[0].env), for_game(self.config.env)
        for name in type(old).model_fields:
            if name not in LIVE_SETTINGS and getattr(old, name) != getattr(edited, name):
                log.warning("env.%s cannot change during a run. The edit takes effect at the next start.", name)
        env = {key: value for key, value in self._first_env.items() if key not in LIVE_SETTINGS}
        env |= {key: value for key, value in (file.get("env") or {}).items() if key in LIVE_SETTINGS}
        # Evaluation keeps the models that it began with, even one whose entry is gone.
        models = {**self._first_models, **(file.get("models") or {})}
        return self.source.build({**file, "env": env, "models": models})[0]

    def _name_overridden(self, file: Mapping[str, Any]) -> None:
        """Warn of each edit that a flag overrides."""
        for flag in self.source.flags:
            if self._in_file(file, flag) != self._in_file(self._file, flag):
                log.warning("The edit of %s has no effect: the flag --%s overrides it.", flag, flag)

    def _in_file(self, file: Mapping[str, Any], flag: str) -> list[Any]:
        """The values that a file gives the setting which `flag` names."""
        values: list[Any] = [file]
        for key in flag.split("."):
            holders = [item for value in values for item in (value if isinstance(value, list) else [value])]
            values = [
                item
                for holder in holders
                if isinstance(holder, Mapping)
                for name, item in holder.items()
                if self.source.field_name(name) == self.source.field_name(key)
            ]
        return [value for index, value in enumerate(values) if value not in values[:index]]

    def _announce(self, config: Config[EnvConfig], run: TrainingRun) -> None:
        changes = "; ".join(_changes("", self.config.public(), config.public()))
        lineup = " or ".join(each.label for each in config.env.training_lineups if each.weight)
        log.info(
            "Step %d: took up the edit of %s: %s. New cohorts play against %s; the policy has %d replica(s).",
            *(run.step, self.source.path, changes or "a key or a header changed", lineup, len(config.openai)),
        )
        run.report.totals["swaps"] += 1
        tracker = run.report.tracker
        tracker.update_config(config)
        tracker.log(
            run.step, {"run/swaps": run.report.totals["swaps"], "run/swap_step": run.step, "run/lineup": lineup}
        )


def _changes(place: str, old: Any, new: Any) -> Iterator[str]:
    """A phrase for each setting in which two public configs differ."""
    are_entries = all(
        isinstance(each, list) and all(isinstance(i, dict) and "base_url" in i for i in each) for each in (old, new)
    )
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _changes(f"{place}.{key}".lstrip("."), old.get(key), new.get(key))
    elif are_entries and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from _changes(f"{place}[{number}]", *pair)
    elif old != new:
        yield f"{place} was {_in_short(old)}, and is {_in_short(new)}"


def _in_short(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, dict) and "base_url" in item for item in value):
        value = [entry["base_url"] or entry["model_name"] for entry in value]
    return "unset" if value is None else json.dumps(value)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        stat = path.stat()
    except OSError:
        return ()
    return stat.st_ino, stat.st_mtime_ns, stat.st_size
