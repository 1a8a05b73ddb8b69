"""`evaluate`: play a fixed schedule of matches, and report the results with their intervals."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from envs.cli.progress import play_the_rest, warn_of_incomplete_results
from envs.cli.tables import print_results
from envs.core.config.schema import Config, EnvConfig
from envs.core.spec import GameSpec
from envs.evaluation.folder import EvaluationFolder
from envs.evaluation.samples import Sample
from envs.run.assembly import Assembly
from envs.run.evaluate.evaluation import Evaluation
from envs.run.evaluate.schedule import eval_players
from envs.run.models.model_set import endpoints_of
from envs.run.monitor.report import conduct_warnings
from envs.run.monitor.results_report import log_as_a_run, log_metrics
from proxy.routing.budget import Budget

log = logging.getLogger(__name__)


async def evaluate(spec: GameSpec[Any], config: Config[EnvConfig]) -> int:
    env = config.env
    folder = EvaluationFolder(env.data_dir_to_save_evals or Path("evals") / spec.name)
    done = await evaluate_into(folder, spec, config, "Evaluating", print_results)
    metrics, overall = done.metrics, done.metrics["results"]["all"]
    point = ascii((overall["num_completed"], env.wandb_project, env.wandb_group))
    if metrics["complete"] and overall["num_completed"] and env.use_wandb and folder.is_new_to_wandb(point):
        log_it = partial(log_metrics, metrics=metrics, samples=done.samples, step=env.checkpoint_step or 0)
        if await asyncio.to_thread(log_as_a_run, spec.run_name(env), config, "evaluate", done.prompts_hash, log_it):
            folder.mark_as_logged(point)
    if not metrics["complete"]:
        warn_of_incomplete_results(done.budget)
    print(f"Results and records: {folder.path}")
    return done.status


@dataclass(frozen=True)
class EvaluationRun:
    """How an evaluation stands after one run of it."""

    metrics: dict[str, Any]
    samples: list[Sample]
    budget: Budget
    prompts_hash: str
    # For the command to exit with.
    status: int


async def evaluate_into(
    folder: EvaluationFolder,
    spec: GameSpec[Any],
    config: Config[EnvConfig],
    title: str,
    show: Callable[[dict[str, Any]], None] = lambda metrics: None,
) -> EvaluationRun:
    """Play what the folder lacks, and save the results. `show` gets them first, in case they cannot be saved."""
    names = eval_players(spec, config.env)
    endpoints_of(config, names)  # So that no folder is made for a policy that has none.
    assembly = Assembly(spec, config)
    with folder.locked():
        async with assembly:
            evaluation = Evaluation(assembly, config, folder)
            if done := len(evaluation.samples):
                log.info("%s already holds %d of the %d matches.", folder.path, done, evaluation.scheduled)
            status = await play_the_rest(evaluation, assembly, names, title)
        show(metrics := evaluation.metrics())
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
    status = status or int(overall["num_void"] > 0 and not overall["num_completed"])
    return EvaluationRun(metrics, evaluation.samples, assembly.pools.budget, assembly.runner.prompts.hash, status)
