"""`remote`: seat the policy, play until the server is done, and report whatever was played."""

import asyncio
import logging
from pathlib import Path
from typing import Any

from envs.cli.signals import INTERRUPTED
from envs.core.config.schema import POLICY, Config
from envs.core.spec import GameSpec
from envs.core.tasks import short_collections
from envs.evaluation.folder import EvaluationFolder
from envs.evaluation.identity import Identity, differences, identity_of
from envs.hearts.config import RULE_SETTINGS
from envs.hearts.remote.results import Results
from envs.hearts.remote.seat import RemoteSeat
from envs.hearts.remote.visit import Options, Visit
from envs.run.models.pools import ModelPools
from envs.run.play.runner import MatchRunner
from proxy.errors import SetupError

log = logging.getLogger(__name__)


async def remote(spec: GameSpec[Any], config: Config[Any], options: Options) -> int:
    env = config.env
    if changed := [name for name in RULE_SETTINGS if getattr(env, name)]:
        raise SetupError(f"env.{changed[0]}: a hearts-gym server does not play by that rule. Take it out.")
    runner = MatchRunner(spec, env)
    prompts, players = runner.prompts, ModelPools(config, runner.barest_prompts)
    folder = EvaluationFolder(env.data_dir_to_save_evals or Path("evals") / "hearts-remote")
    status, problem = 0, None
    with folder.locked():
        try:
            # Before we connect, since the server waits only two seconds for a name.
            await players.seat_any_policy(config, [POLICY])
            results = Results(
                folder, _take_over(spec, folder, _identity(spec, config, options, players, prompts.hash)), config
            )
            seat = RemoteSeat(runner, players.model_set, folder, options.address, results.add)
            visit = Visit(options, seat, results.begin, lambda: players.budget.exhausted)
            try:
                with short_collections():
                    await visit.play()
            except asyncio.CancelledError:
                status = INTERRUPTED
            except SetupError as error:
                problem = error
        finally:
            await players.close()
        if len(results.samples) > results.earlier:
            complete = not problem and visit.deals_played >= (visit.deals_due or 0)
            metrics = results.conclude(visit.deals_due, complete=complete)
            if visit.deals_played:
                await asyncio.to_thread(results.log_to_wandb, spec.run_name(env), metrics, prompts.hash)
            results.show(metrics)
    if players.budget.exhausted:
        log.warning("max_cost is reached, with %.4g spent, so no further round was played.", players.budget.spent)
    if problem and visit.deals_played:
        raise SetupError(f"{problem} The {visit.deals_played} finished deal(s) are kept.")
    if problem:
        raise problem
    return status


def _identity(
    spec: GameSpec[Any], config: Config[Any], options: Options, players: ModelPools, prompts_hash: str
) -> Identity:
    """We cannot see who the opponents are, so the server's address stands for them."""
    model = players.model_set.by_name.get(POLICY)
    return identity_of(spec, config, {}, prompts_hash).model_copy(
        update={
            "opponents": {options.address: [{"server": "hearts-gym"}]},
            "transcript": model and (config.env.transcript if model.template else "fresh"),
        }
    )


def _take_over(spec: GameSpec[Any], folder: EvaluationFolder, new: Identity) -> Identity:
    identity = folder.take_over(spec, new)
    if unlike := list(differences("the policy's transcript", identity.transcript, new.transcript)):
        raise folder.holds_another(unlike)
    return identity
