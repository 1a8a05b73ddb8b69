"""An evaluation's folder."""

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
from envs.core.spec import GameSpec
from envs.evaluation.corrections import REVISION, STYLES_REVISION, corrections_between
from envs.evaluation.identity import Identity, differences, rule_differences
from envs.evaluation.match_folder import MatchFolder
from envs.evaluation.samples import Sample
from proxy.errors import SetupError
from proxy.redaction import redacted

log = logging.getLogger(__name__)

_IDENTITY = "evaluation.json"
_CONFIG = "evaluate_config.yaml"
_MADE = ("metrics.json", SAMPLES_FILE, _CONFIG, "records", "checkpoints.json")


class _Summary(BaseModel):
    """The part of metrics.json that is read back."""

    complete: bool
    num_scheduled: int
    results: dict[str, dict[str, Any]]


class EvaluationFolder(MatchFolder):
    """The folder that holds one evaluation: its identity, config, records, samples and metrics."""

    noun = "evaluation"

    def __init__(self, path: Path, *, is_main: bool = True) -> None:
        """Unless it `is_main`, the results go elsewhere too, and a failure to write here stops nothing."""
        super().__init__(path)
        self._is_main = is_main
        # By name, the files that say which evaluation it is.
        self._heading: dict[str, str] = {}

    def identity(self) -> Identity | None:
        return self._read_heading(_IDENTITY, Identity, EVALUATION_VERSION, _MADE)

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

    def metrics(self) -> dict[str, Any] | None:
        """What metrics.json holds, unless it is missing or damaged."""
        return json.loads((self.path / "metrics.json").read_bytes()) if self._summary().results else None

    def _summary(self) -> _Summary:
        try:
            return _Summary.model_validate_json((self.path / "metrics.json").read_bytes())
        except (OSError, ValidationError):
            return _Summary(complete=False, num_scheduled=0, results={})

    def write_samples(self, samples: Iterable[Sample]) -> None:
        with self._writing():
            self.replace(SAMPLES_FILE, "".join(sample.model_dump_json() + "\n" for sample in samples))

    def add_sample(self, sample: Sample) -> None:
        with self._writing():
            append_whole(self.path / SAMPLES_FILE, f"{sample.model_dump_json()}\n".encode(), os.O_CREAT)

    def write_metrics(self, metrics: Mapping[str, Any]) -> None:
        with self._writing():
            self.replace("metrics.json", json.dumps(metrics, indent=2))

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
            self.replace(name, text)


def _had_older_prompts(spec: GameSpec[Any], old: Identity, new: Identity) -> bool:
    """Whether the prompts differ, and the old ones are from before a game that has a `legacy` style changed them."""
    has_changed = bool(spec.prompts_dir and (spec.prompts_dir / "legacy").is_dir()) and old.revision < STYLES_REVISION
    hashes = [(one.get("prompts"), other.get("prompts")) for one, other in zip(old.players, new.players, strict=False)]
    return has_changed and any(one and other and one != other for one, other in hashes)
