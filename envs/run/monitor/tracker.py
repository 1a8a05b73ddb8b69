"""W&B. It never prompts, and never sees the command line or the console, where a key might be."""

import inspect
import logging
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from envs.core.config.schema import Config, EnvConfig

log = logging.getLogger(__name__)

STEP = "trainer_step"
CHECKPOINT = "checkpoint_step"


class Tracker:
    """One W&B run. Until it is started, or where W&B is off, its methods do nothing."""

    def __init__(self) -> None:
        self._run: Any = None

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
        env = config.env
        if not env.use_wandb:
            return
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
                dir=os.environ.get("WANDB_DIR") or str(Path.cwd()),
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
            try:
                self._run = init("offline")
            except wandb.Error as refusal:
                log.warning("Nothing is logged to W&B: %s", refusal)
                return
        # W&B drops what is logged at a lower step of its own, and the trainer's step can fall.
        self._run.define_metric("*", step_metric=CHECKPOINT if job == "evaluate" else STEP)
        self.table(["first"], [[""]])  # The first one loads for 0.3 s, which must not fall on the event loop.
        if self._run.offline:
            folder = Path(self._run.dir).parent
            log.info("Logging offline, because %s. To upload later: wandb sync %s", why, folder)
        elif self._run.url:
            log.info("Logging to %s", self._run.url)

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        if self._run:
            self._run.log({**metrics, STEP: step})

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> Any:
        if not self._run:
            return None
        import wandb

        return wandb.Table(columns=list(columns), data=[list(row) for row in rows])

    def update_config(self, config: Config[EnvConfig]) -> None:
        if self._run:
            self._run.config.update(config.public(), allow_val_change=True)

    def finish(self) -> None:
        if self._run:
            self._run.finish()


def _is_logged_in(wandb: Any) -> bool:
    if "prompt" in inspect.signature(wandb.login).parameters:
        return bool(wandb.login(prompt=False, verify=False))
    # Before 0.30, `login` cannot be told not to prompt.
    return bool(os.environ.get("WANDB_IDENTITY_TOKEN_FILE") or wandb.api.api_key)
