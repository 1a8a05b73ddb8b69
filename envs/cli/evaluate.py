"""`evaluate`: play a fixed schedule of matches, and report the results with their intervals."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from rich.progress import Progress

from envs.cli.signals import INTERRUPTED
from envs.cli.tables import print_results
from envs.core.config.schema import Config, EnvConfig
from envs.core.disk import CannotWrite
from envs.core.spec import GameSpec
from envs.core.tasks import short_collections
from envs.evaluation.folder import EvaluationFolder
from envs.run.assembly import Assembly
from envs.run.evaluate.evaluation import Evaluation
from envs.run.evaluate.schedule import eval_players
from envs.run.models.model_set import endpoints_of
from envs.run.monitor.console import StatusDisplay
from envs.run.monitor.report import conduct_warnings
from envs.run.monitor.results_report import log_as_a_run
from envs.run.play.executor import Executor

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25


async def evaluate(spec: GameSpec[Any], config: Config[EnvConfig]) -> int:
    env, names = config.env, eval_players(spec, config.env)
    endpoints_of(config, names)  # So that no folder is made for a policy that has none.
    assembly, status = Assembly(spec, config), 0
    folder, budget = EvaluationFolder(env.data_dir_to_save_evals or Path("evals") / spec.name), assembly.pools.budget
    with folder.locked():
        async with assembly:
            evaluation = Evaluation(assembly, config, folder)
            if done := len(evaluation.samples):
                log.info("%s already holds %d of the %d matches.", folder.path, done, evaluation.scheduled)
            if evaluation.has_work():
                await assembly.connect(names)
                await assembly.start_workers()
                status = await _until_stopped(evaluation, assembly)
        print_results(metrics := evaluation.metrics())
        evaluation.save(metrics)
    for warning in conduct_warnings(evaluation.conduct).values():
        log.warning("%s", warning)
    if len(metrics["weight_versions"]) > 1:
        log.warning("The policy's weights changed meanwhile: %s.", ", ".join(metrics["weight_versions"]))
    if metrics["num_filtered"]:
        log.warning("A filter or a refusal stopped %d attempt(s) at a call. None is scored.", metrics["num_filtered"])
    overall = metrics["results"]["all"]
    if overall["num_void"]:
        log.warning("%d void match(es) are not scored. Run this again to try them once more.", overall["num_void"])
    point = ascii((overall["num_completed"], env.wandb_project, env.wandb_group))
    if metrics["complete"] and overall["num_completed"] and env.use_wandb and folder.is_new_to_wandb(point):
        about = spec.run_name(env), config, assembly.runner.prompts.hash
        if await asyncio.to_thread(log_as_a_run, *about, metrics, evaluation.samples):
            folder.mark_as_logged(point)
    if not metrics["complete"]:
        capped = f"max_cost is reached, with {budget.spent:.4g} spent. Raise it, and r"
        log.warning("These results are INCOMPLETE. %sun this again to go on.", capped if budget.exhausted else "R")
    print(f"Results and records: {folder.path}")
    return status or int(overall["num_void"] > 0 and not overall["num_completed"])


async def _until_stopped(evaluation: Evaluation, assembly: Assembly) -> int:
    try:
        async with _progress(len(evaluation.samples), evaluation.scheduled, assembly.executor) as advance:
            with short_collections():
                await evaluation.play(assembly.pools.current, advance)
    except asyncio.CancelledError:
        return INTERRUPTED
    except CannotWrite as error:  # What has finished is still shown.
        log.warning("%s", error)
        return 2
    return 0


@asynccontextmanager
async def _progress(done: int, total: int, executor: Executor) -> AsyncIterator[Callable[[], None]]:
    display = StatusDisplay()
    bar = Progress(*Progress.get_default_columns())
    task = bar.add_task("Evaluating", total=total, completed=done)

    async def show() -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if display.due():
                display.show(
                    {"matches": f"{bar.tasks[0].completed:.0f} of {total} are played", **executor.status()}, bar
                )

    showing = asyncio.create_task(show())
    try:
        yield lambda: bar.advance(task)
    finally:
        showing.cancel()
        display.close()
