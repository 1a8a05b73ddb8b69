"""An evaluation's folder. Its records are the truth; the other files are made from them."""

import fcntl
import io
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML

from envs.core.config.yaml_text import read_yaml_file
from envs.core.disk import append_whole, writing
from envs.core.evaluation_format import EVALUATION_VERSION, SAMPLES_FILE
from envs.core.record import Record, Setup, read_record
from envs.core.spec import GameSpec
from envs.evaluation.corrections import REVISION, STYLES_REVISION, corrections_between
from envs.evaluation.identity import Identity, differences, rule_differences
from envs.evaluation.samples import Sample
from proxy.errors import SetupError
from proxy.redaction import redacted

log = logging.getLogger(__name__)

_IDENTITY = "evaluation.json"
_CONFIG = "evaluate_config.yaml"
_MADE = ("metrics.json", SAMPLES_FILE, _CONFIG, "records")


class _Versioned(BaseModel):
    """What an evaluation.json of any version holds."""

    version: int


class _Summary(BaseModel):
    """The part of metrics.json that is read back."""

    complete: bool
    num_scheduled: int
    results: dict[str, dict[str, Any]]


class EvaluationFolder:
    """The folder that holds one evaluation: its identity, config, records, samples and metrics."""

    def __init__(self, path: Path, *, is_main: bool = True) -> None:
        """Unless it `is_main`, the results go elsewhere too, and a failure to write here stops nothing."""
        self.path = path
        self._is_main = is_main
        # By name, the files that say which evaluation it is.
        self._heading: dict[str, str] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other evaluations out of the folder. The system lifts the lock however the process ends."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".lock").open("w")
        except OSError as error:
            raise SetupError(f"Cannot write in {self.path}: {error.strerror}. Change data_dir_to_save_evals.") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SetupError(
                    f"Another evaluation is running in {self.path}. Wait, or name another folder."
                ) from None
            yield

    def identity(self) -> Identity | None:
        path = self.path / _IDENTITY
        if not path.is_file():
            if theirs := [name for name in _MADE if (self.path / name).exists()]:
                raise SetupError(f"{self.path} holds {theirs[0]}, but no evaluation of ours. Name another folder.")
            return None
        try:
            if (version := _Versioned.model_validate_json(content := path.read_bytes()).version) > EVALUATION_VERSION:
                raise SetupError(
                    f"{self.path} is an evaluation of format version {version}, and this release reads up to "
                    f"{EVALUATION_VERSION}. Upgrade turnhall."
                )
            return Identity.model_validate_json(content)
        except ValidationError:
            raise SetupError(f"{path} is not an evaluation's. Restore it, or name another folder.") from None

    def take_over(self, spec: GameSpec[Any], new: Identity) -> Identity:
        """The identity to go on with: `new`, or that of the same evaluation begun earlier, with the most episodes."""
        old = self.identity()
        if old is None:
            return new
        # An earlier release stored some settings that now count as secrets.
        opponents = {label: [*map(redacted, lineup)] for label, lineup in old.opponents.items()}
        old = old.model_copy(update={"policy": redacted(old.policy), "opponents": opponents})
        unlike = rule_differences(spec, old, new)
        for name in ("policy", "opponents", "schedule"):
            unlike += differences(name, getattr(old, name), getattr(new, name))
        unlike += differences("move_quality's expert", old.expert, new.expert)
        if unlike and _had_older_prompts(spec, old, new):
            raise SetupError(
                f"{self._holds_another(unlike)} Or, since it was begun with an earlier release's prompts, finish it "
                "with --env.prompt_style legacy."
            )
        if unlike:
            raise self._holds_another(unlike)
        return old.model_copy(update={"episodes": max(old.episodes, new.episodes), "reward_code": new.reward_code})

    def check_played_alike(self, new: Identity) -> None:
        """Refuse to go on where the policy would not be played as it has been here so far."""
        if (old := self.identity()) is None:
            return
        if old.revision > REVISION:
            raise SetupError(f"{self.path} was played by a later release, which has corrected it. Upgrade turnhall.")
        if changes := corrections_between(old, self, new):
            raise self._holds_another(f"it was begun before a correction: {change}" for change in changes)
        unlike = list(differences("the policy's transcript", old.transcript or new.transcript, new.transcript))
        if old.revision and bool(old.tokenizer) != bool(new.tokenizer):
            unlike += differences("the policy's tokenizer", old.tokenizer, new.tokenizer)
        if unlike:
            raise self._holds_another(unlike)

    def begin(self, identity: Identity, config: Mapping[str, Any]) -> None:
        YAML().dump(dict(config), text := io.StringIO())
        self._heading = {_IDENTITY: identity.model_dump_json(indent=2), _CONFIG: text.getvalue()}
        with writing(self.path, is_main=self._is_main):
            self._write_heading()

    def config(self) -> dict[str, Any]:
        """The config that it was last played with, less its secrets."""
        return read_yaml_file(self.path / _CONFIG) if (self.path / _CONFIG).is_file() else {}

    def record_path(self, setup: Setup) -> Path:
        return self.path / "records" / f"{setup.match_id}.jsonl"

    def earlier_record(self, setup: Setup) -> Record | None:
        path = self.record_path(setup)
        if not path.exists():
            return None
        with path.open("rb") as file:
            begun = file.readline().endswith(b"\n")
        if not begun:  # Killed while its first line was being written.
            path.unlink()
        return read_record(path) if begun else None

    def finished_records(self) -> Iterator[Record]:
        for path in sorted((self.path / "records").glob("*.jsonl")):
            with suppress(SetupError):  # Playing on or replaying will name a damaged one.
                if (record := read_record(path)).finished:
                    yield record

    def samples(self) -> list[Sample]:
        path = self.path / SAMPLES_FILE
        # The last line has no end if the evaluation is running, or was killed.
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        try:
            return [Sample.model_validate_json(line) for line in lines if line.strip()]
        except ValidationError:
            raise SetupError(
                f"{path} is damaged. Run that evaluation again, to make it anew from its records."
            ) from None

    def finished_samples(self) -> dict[str, Sample]:
        """By match id. A damaged file has none, and is made anew from the records."""
        with suppress(SetupError):
            return {sample.match_id: sample for sample in self.samples() if sample.status == "finished"}
        return {}

    def is_complete(self) -> bool:
        summary = self._summary()
        return summary.complete and summary.num_scheduled == len(self.samples())

    def overall_results(self) -> dict[str, Any]:
        return self._summary().results.get("all", {})

    def _summary(self) -> _Summary:
        try:
            return _Summary.model_validate_json((self.path / "metrics.json").read_bytes())
        except (OSError, ValidationError):
            return _Summary(complete=False, num_scheduled=0, results={})

    def is_new_to_wandb(self, what: str) -> bool:
        """Whether `what` has yet to be logged. So running an evaluation again adds no second point to a curve."""
        mark = self.path / ".logged"
        return not (mark.exists() and mark.read_text() == what)

    def mark_as_logged(self, what: str) -> None:
        with writing(self.path, is_main=False):
            self._replace(".logged", what)

    def write_samples(self, samples: Iterable[Sample]) -> None:
        with self._writing():
            self._replace(SAMPLES_FILE, "".join(sample.model_dump_json() + "\n" for sample in samples))

    def add_sample(self, sample: Sample) -> None:
        with self._writing():
            append_whole(self.path / SAMPLES_FILE, f"{sample.model_dump_json()}\n".encode(), os.O_CREAT)

    def write_metrics(self, metrics: Mapping[str, Any]) -> None:
        with self._writing():
            self._replace("metrics.json", json.dumps(metrics, indent=2))

    def _holds_another(self, unlike: Iterable[str]) -> SetupError:
        return SetupError(
            f"{self.path} holds a different evaluation: {'; '.join(dict.fromkeys(unlike))}. "
            "Name a new folder, on the command line with --env.data_dir_to_save_evals."
        )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with writing(self.path, is_main=self._is_main):
            if self._heading and not os.path.exists(self.path / _IDENTITY):  # noqa: PTH110 - never raises
                with writing(self.path, is_main=self._is_main):
                    self._write_heading()
                    log.warning("%s is made anew. Its results will be whole, but not its records.", self.path)
            yield

    def _write_heading(self) -> None:
        (self.path / "records").mkdir(parents=True, exist_ok=True)
        for name, text in self._heading.items():
            self._replace(name, text)

    def _replace(self, name: str, text: str) -> None:
        partial = self.path / f".{name}.partial"
        partial.write_text(text, encoding="utf-8")
        partial.replace(self.path / name)


def _had_older_prompts(spec: GameSpec[Any], old: Identity, new: Identity) -> bool:
    """Whether the prompts differ, and the old ones are from before a game that has a `legacy` style changed them."""
    has_changed = bool(spec.prompts_dir and (spec.prompts_dir / "legacy").is_dir()) and old.revision < STYLES_REVISION
    hashes = [(one.get("prompts"), other.get("prompts")) for one, other in zip(old.players, new.players, strict=False)]
    return has_changed and any(one and other and one != other for one, other in hashes)
