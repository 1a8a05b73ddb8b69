"""`remote`: seat the policy, play until the server is done, and report whatever was played."""

import asyncio
import logging
from pathlib import Path
from typing import Any

from envs.cli.signals import INTERRUPTED
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config
from envs.core.spec import GameSpec
from envs.core.tasks import short_collections
from envs.evaluation.folder import EvaluationFolder
from envs.evaluation.identity import Identity, identity_of
from envs.hearts.config import RULE_SETTINGS
from envs.hearts.remote.results import Results
from envs.hearts.remote.seat import RemoteSeat
from envs.hearts.remote.visit import Options, Visit
from envs.run.assembly import Assembly
from envs.run.evaluate.evaluation import as_played
from proxy.errors import SetupError

log = logging.getLogger(__name__)


async def remote(spec: GameSpec[Any], config: Config[Any], options: Options) -> int:
    env = config.env
    if changed := [name for name in RULE_SETTINGS if getattr(env, name)]:
        raise SetupError(f"env.{changed[0]}: a hearts-gym server does not play by that rule. Take it out.")
    assembly = Assembly(spec, config)
    prompts, budget = assembly.runner.prompts, assembly.pools.budget
    folder = EvaluationFolder(env.data_dir_to_save_evals or Path("evals") / "hearts-remote")
    status, problem = 0, None
    with folder.locked():
        async with assembly:
            # Before we join the server, since it waits only two seconds for a name.
            await assembly.connect([POLICY])
            results = Results(folder, _identity(assembly, folder, options.address), config)
            seat = RemoteSeat(assembly.runner, assembly.pools.current, folder, options.address, results.add)
            visit = Visit(options, seat, results.begin, lambda: budget.exhausted)
            try:
                with short_collections():
                    await visit.play()
            except asyncio.CancelledError:
                status = INTERRUPTED
            except SetupError as error:
                problem = error
        if len(results.samples) > results.earlier:
            complete = not problem and visit.deals_played >= (visit.deals_due or 0)
            metrics = results.conclude(visit.deals_due, complete=complete)
            results.show(metrics)
            if visit.deals_played:
                await asyncio.to_thread(results.log_to_wandb, spec.run_name(env), metrics, prompts.hash)
    if budget.exhausted:
        log.warning("max_cost is reached, with %.4g spent, so no further round was played.", budget.spent)
    if results.unsaved:
        raise SetupError(f"{problem or ''} {results.unsaved} The results are printed above.".lstrip())
    if problem and visit.deals_played:
        raise SetupError(f"{problem} The {visit.deals_played} finished deal(s) are kept.")
    if problem:
        raise problem
    return status


def _identity(assembly: Assembly, folder: EvaluationFolder, address: str) -> Identity:
    """What identifies these deals, checked against the folder's. The server's address stands for the opponents."""
    new = identity_of(assembly.spec, assembly.config, {}, assembly.runner.styles)
    new = new.model_copy(update={"opponents": {address: [{"server": "hearts-gym"}]}})
    identity = as_played(folder.take_over(assembly.spec, new), assembly.pools.current)
    folder.check_played_alike(identity)
    return identity
