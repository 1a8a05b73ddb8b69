"""`process`: play a number of cohorts, and write their groups, or examples to imitate, to a file."""

from pathlib import Path
from typing import Any

from envs.core.config.source import Loaded
from envs.run.sinks.files import ExampleFile, GroupFile
from envs.run.sinks.jsonl_file import JsonlFile
from envs.run.sinks.sink import Sink
from envs.run.train.live_config import LiveConfig
from envs.run.train.training_run import TrainingRun
from proxy.errors import SetupError


async def process(loaded: Loaded) -> None:
    spec, env = loaded.source.spec, loaded.config.env
    if env.total_steps < 0:
        raise SetupError("total_steps is -1, but process has no trainer to ask. Give the number of cohorts to play.")
    async with TrainingRun(spec, loaded.config) as run, LiveConfig(loaded).watched(run):
        wanted = env.data_path_to_save_groups or Path("data") / f"{spec.name}.jsonl"
        output = JsonlFile(wanted, "Examples" if env.imitates else "Groups")
        await run.start_tracker("process")
        if env.imitates:
            sink: Sink[Any] = ExampleFile(output, env.total_steps, env.imitation_top or 1)
        else:
            sink = GroupFile(output, env.total_steps, run.report.totals)
        await run.feed(sink, longest_pause=env.endpoint_patience)
    if not run.step and not run.at_cap():
        raise SetupError(f"Every cohort was dropped, so {output.path} is empty. The warnings above say why.")
