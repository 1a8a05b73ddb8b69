"""`process`: play a number of cohorts, and write their groups, or examples to imitate, to a file."""

from pathlib import Path

from envs.core.config.source import Loaded
from envs.core.tasks import short_collections
from envs.run.sinks.examples import ExampleFile
from envs.run.sinks.jsonl_file import JsonlFile
from envs.run.train.live_config import LiveConfig
from envs.run.train.training_run import TrainingRun
from proxy.errors import SetupError

_TICK_SECONDS = 0.5


async def process(loaded: Loaded) -> None:
    spec, env = loaded.source.spec, loaded.config.env
    if env.total_steps < 0:
        raise SetupError("total_steps is -1, but process has no trainer to ask. Give the number of cohorts to play.")
    async with TrainingRun(spec, loaded.config) as run, LiveConfig(loaded).watched(run):
        wanted = env.data_path_to_save_groups or Path("data") / f"{spec.name}.jsonl"
        output = JsonlFile(wanted, "Examples" if env.imitates else "Groups")
        await run.start_tracker("process")
        examples = ExampleFile(output, env.imitation_top or 1) if env.imitates else None

        async def save(wait_seconds: float) -> None:
            for harvest in await run.harvest(wait_seconds):
                if examples:
                    examples.add(harvest.examples)
                output.append(group.json for group in harvest.groups)
                run.report.totals["groups_sent"] += len(harvest.groups)
                run.step += 1

        to_start = env.total_steps
        try:
            with short_collections():
                while run.in_play or (to_start and not run.at_cap()):
                    while to_start and run.has_room():
                        run.start_cohort()
                        to_start -= 1
                    await save(_TICK_SECONDS)
                    run.show("max_num_workers" if to_start else "endpoints" if run.players.pools else "cpu")
        finally:
            await run.stop_cohorts()
            await save(0)
            if examples:
                examples.close()
    if not run.step and not run.at_cap():
        raise SetupError(f"Every cohort was dropped, so {output.path} is empty. The warnings above say why.")
