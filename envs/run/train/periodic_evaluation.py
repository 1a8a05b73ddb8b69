"""Evaluation inside `serve`. It has slots of its own, and leaves the training matches alone."""

import asyncio
import importlib
import logging
from dataclasses import replace

from envs.core.config.parts import POLICY
from envs.core.tasks import cancel_all
from envs.evaluation.folder import EvaluationFolder
from envs.run.evaluate.evaluation import Evaluation
from envs.run.monitor.report import conduct_warnings
from envs.run.monitor.results_report import log_metrics
from envs.run.play.record_store import make_folder
from envs.run.train.training_run import TrainingRun

log = logging.getLogger(__name__)


class PeriodicEvaluation:
    """The evaluations of a `serve`: one every steps_per_eval steps, in the background, and never two at once."""

    def __init__(self, run: TrainingRun) -> None:
        self._run = run
        # The opponents stay as they were at start-up, so that the points of a curve can be compared.
        self._models = run.pools.current
        self._task: asyncio.Task[None] | None = None
        self._count = 0
        if run.env.steps_per_eval > 0:
            run.held.append(self._models)
            # Now, since loading scipy takes a second of the event loop's core and tens of megabytes.
            importlib.import_module("envs.evaluation.results")
            if run.env.data_dir_to_save_evals:
                make_folder(run.env.data_dir_to_save_evals, "data_dir_to_save_evals")

    def on_step(self, before: int, step: int) -> None:
        if self._task and self._task.done():
            self._task.result()
            self._task = None
        every = self._run.env.steps_per_eval
        if every <= 0 or step // every <= before // every:
            return
        if self._task:
            log.warning("No evaluation at step %d, since the last is still running. Raise steps_per_eval.", step)
        else:
            self._task = asyncio.create_task(self._evaluate(step))

    async def finish(self) -> None:
        if self._task:
            log.info("Waiting for the evaluation that is running.")
            await self._task

    async def aclose(self) -> None:
        await cancel_all([self._task] if self._task else [])

    async def _evaluate(self, first_step: int) -> None:
        run, saved = self._run, self._run.env.data_dir_to_save_evals
        self._count += 1
        folder = None
        if saved:
            # The count keeps folders apart where a restarted trainer comes to one step twice.
            name = f"{run.scheduler.run_id}-{self._count:04d}-step-{first_step}"
            folder = EvaluationFolder(saved / name, is_main=False)
        config = self._models.config
        config = config.model_copy(update={"env": config.env.model_copy(update={"checkpoint_step": first_step})})
        models = replace(self._models, config=config).with_models({POLICY: run.pools.policy})
        evaluation = Evaluation(run.assembly, config, folder)
        log.info("Step %d: evaluating over %d matches.", first_step, evaluation.scheduled)
        try:
            await evaluation.play(models)
        finally:
            metrics = await asyncio.to_thread(evaluation.conclude, (first_step, run.step))
        log_metrics(run.report.tracker, metrics, evaluation.samples, first_step)
        overall = metrics["results"]["all"]
        score, wins = (format(overall[name] or 0, form) for name, form in (("avg_score", ".2f"), ("win_rate", ".0%")))
        log.info(
            "The evaluation spanned steps %d to %d: %d matches, %d void%s.",
            *(*metrics["steps"], overall["num_completed"], overall["num_void"]),
            f", score {score}, win rate {wins}" if overall["num_completed"] else "",
        )
        for warning in conduct_warnings(evaluation.conduct).values():
            log.warning("In evaluation: %s", warning)
