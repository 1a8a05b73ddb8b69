"""`serve`: play cohorts as the gate allows, and send their groups to the rollout server."""

import asyncio
import secrets
from contextlib import aclosing

from envs.core.config.schema import EnvConfig
from envs.core.config.source import Loaded
from envs.core.tasks import cancel_all
from envs.run.evaluate.schedule import eval_players
from envs.run.models.weights_watch import WeightsWatch
from envs.run.sinks.atropos.sink import AtroposSink
from envs.run.train.live_config import LiveConfig
from envs.run.train.periodic_evaluation import PeriodicEvaluation
from envs.run.train.sizing import SizingAdvice
from envs.run.train.training_run import TrainingRun, check_training_settings
from proxy.errors import SetupError


async def serve(loaded: Loaded) -> None:
    spec, env = loaded.source.spec, loaded.config.env
    check_servable(env)
    evaluated = eval_players(spec, env) if env.steps_per_eval > 0 else []
    async with (
        TrainingRun(spec, loaded.config, evaluated) as run,
        LiveConfig(loaded).watched(run),
        aclosing(AtroposSink(env, run.name, run.pools, run.report.totals)) as sink,
        aclosing(PeriodicEvaluation(run)) as evaluations,
    ):
        wandb = await sink.open()
        run.step = sink.step
        # Nothing but chance sets apart runs on other machines, and those from before a restart of the server.
        run.scheduler.stream = (secrets.randbits(64),)
        await run.start_tracker("serve", wandb.project, wandb.group)
        weights = WeightsWatch(run.pools)
        await weights.begin(run.step)
        advice = SizingAdvice(sink.gate, run.pools, run.seats)

        def each_round(step_before: int) -> None:
            weights.follow_trainer(run.step)
            evaluations.on_step(step_before, run.step)
            advice.give_if_due()

        watching = asyncio.create_task(weights.watch(lambda: run.step))
        try:
            await run.feed(sink, each_round)
            await evaluations.finish()
        finally:
            await cancel_all([watching])


def check_servable(env: EnvConfig) -> None:
    if env.imitates:
        cause = f"the policy is the bot {env.policy}" if env.policy != "model" else "imitation_top is set"
        raise SetupError(f"serve has no tokens to train on, since {cause}. That is for `process` and `evaluate`.")
    check_training_settings(env)
