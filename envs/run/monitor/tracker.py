"""W&B. It never prompts, and never sees the command line or the console, where a key might be."""

import inspect
import logging
import os
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from envs.core.config.schema import Config, EnvConfig
from envs.core.every import Every

log = logging.getLogger(__name__)

STEP = "trainer_step"
CHECKPOINT = "checkpoint_step"
# For all of a run's tables. W&B keeps each about three times over.
MOST_TABLE_CHARACTERS = 30_000_000
_WARNING_SECONDS = 600
# W&B would stage tables and cache them under the user's home, where an offline run leaves them for good.
_OWN_FOLDERS = {"WANDB_DATA_DIR": "data", "WANDB_CACHE_DIR": "cache"}


class Tracker:
    """One W&B run. Until it is started, or where W&B is off, its methods do nothing. None of them raises."""

    def __init__(self) -> None:
        self._run: Any = None
        self.has_logged = False
        self._folder = Path(os.environ.get("WANDB_DIR") or Path.cwd()) / "wandb"
        # The environment variables that it has set.
        self._variables: dict[str, str] = {}
        self._table_room = MOST_TABLE_CHARACTERS
        self._warnings = Every(_WARNING_SECONDS)

    def start(
        self,
        config: Config[EnvConfig],
        *,
        name: str,
        job: str,
        prompts_hash: str,
        project: str | None = None,
        group: str | None = None,
    ) -> None:
        """Start the W&B run, offline if it cannot be online. It blocks for seconds, so call it in a thread."""
        if config.env.use_wandb:
            with self._guarded():
                self._start(config, name, job, prompts_hash, project, group)

    def _start(
        self, config: Config[EnvConfig], name: str, job: str, prompts_hash: str, project: str | None, group: str | None
    ) -> None:
        env = config.env
        self._variables = {key: str(self._folder / part) for key, part in _OWN_FOLDERS.items() if key not in os.environ}
        os.environ.update(self._variables)
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        import wandb

        def init(mode: Any) -> Any:
            return wandb.init(
                project=env.wandb_project or project or "turnhall",
                group=env.wandb_group or group,
                name=f"{name}-{time.strftime('%Y-%m-%d')}-{secrets.token_hex(3)}",
                job_type=job,
                config={**config.public(), "prompts_hash": prompts_hash},
                mode=mode,
                dir=str(self._folder.parent),
                settings=wandb.Settings(x_disable_meta=True, console="off", disable_git=True, save_code=False),
            )

        mode = os.environ.get("WANDB_MODE")
        why = f"WANDB_MODE is {mode}"
        try:
            if mode not in ("offline", "disabled", "dryrun") and not _is_logged_in(wandb):
                mode, why = "offline", "there is no W&B login"
            self._run = init(mode)
        except wandb.Error as error:
            why = f"W&B could not be started ({type(error).__name__})"
            self._run = init("offline")
        # W&B drops what is logged at a lower step of its own, and the trainer's step can fall.
        self._run.define_metric("*", step_metric=CHECKPOINT if job == "evaluate" else STEP)
        self.table(["first"], [[""]])  # The first one loads for 0.3 s, which must not fall on the event loop.
        if self._run.offline:
            folder = Path(self._run.dir).parent
            log.info("Logging offline, because %s. To upload later: wandb sync %s", why, folder)
        elif self._run.url:
            log.info("Logging to %s", self._run.url)

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        """Log a row. If its tables cannot be written, its figures go without them."""
        if not self._run:
            return
        import wandb

        row = {name: value for name, value in metrics.items() if value is not None} | {STEP: step}
        figures = {name: value for name, value in row.items() if not isinstance(value, wandb.Table)}
        for attempt in (row, figures) if len(figures) < len(row) else (row,):
            with self._guarded():
                self._run.log(attempt)
                self.has_logged = True
                return

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> Any:
        """A table to log; or None, once the run's tables have reached their limit."""
        if not self._run or self._table_room < 0:
            return None
        import wandb

        self._table_room -= sum(len(str(cell)) for row in rows for cell in row)
        if self._table_room < 0:
            log.info("W&B gets no further tables, since they have reached %d MB.", MOST_TABLE_CHARACTERS // 10**6)
            return None
        with self._guarded():
            return wandb.Table(columns=list(columns), data=[list(row) for row in rows])
        return None

    def update_config(self, config: Config[EnvConfig]) -> None:
        if self._run:
            with self._guarded():
                self._run.config.update(config.public(), allow_val_change=True)

    def finish(self) -> None:
        if self._run:
            with self._guarded():
                self._run.finish()
        for name in self._variables:
            os.environ.pop(name, None)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Not all of W&B's errors are its own kind.
            if self._warnings.due():
                place = getattr(error, "filename", None) or self._folder
                log.warning("W&B failed at %s (%s). The run goes on without that.", place, repr(error)[:300])


def _is_logged_in(wandb: Any) -> bool:
    if "prompt" in inspect.signature(wandb.login).parameters:
        return bool(wandb.login(prompt=False, verify=False))
    # Before 0.30, `login` cannot be told not to prompt.
    return bool(os.environ.get("WANDB_IDENTITY_TOKEN_FILE") or wandb.api.api_key)
