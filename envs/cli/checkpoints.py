"""`checkpoints`: evaluate each of a list of models on one schedule, and show them in one table and one curve."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from envs.cli.compare import comparable_pairs
from envs.cli.evaluate import evaluate_into
from envs.cli.progress import warn_of_incomplete_results
from envs.cli.tables import print_table, with_interval
from envs.core.config.names import EVERY_CHECKPOINT
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.prompt_styles import PromptStyles
from envs.core.spec import GameSpec
from envs.evaluation.checkpoints import Checkpoint, CheckpointsFolder, summary_of
from envs.evaluation.comparison import Pair
from envs.run.evaluate.schedule import eval_players
from envs.run.models.checkpoints import as_the_policy, step_named, with_checkpoints
from envs.run.models.checks import check_prices, has_prices
from envs.run.monitor.results_report import log_as_a_run, log_metrics
from envs.run.monitor.tracker import Tracker
from envs.viewer.curve import write_curve
from proxy.checkpoints import BASE
from proxy.errors import SetupError
from proxy.routing.budget import Budget
from proxy.routing.connect import checkpoints_on

log = logging.getLogger(__name__)

_HEADER = ("", "matches", "score [95% interval]", "win rate", "invalid", "against the first", "against the one before")


async def checkpoints(spec: GameSpec[Any], config: Config[EnvConfig]) -> int:
    env, asked = config.env, config.env.checkpoints or (EVERY_CHECKPOINT,)
    opponents = eval_players(spec, env)[1:]
    if POLICY in opponents:
        raise SetupError("Each checkpoint must meet the same opponents, so `policy` cannot be one. Name others.")
    config, names = await with_checkpoints(config, list(dict.fromkeys(asked)), spec.bots)
    check_prices(config, [*names, *opponents])
    folder = CheckpointsFolder(env.data_dir_to_save_evals or Path("checkpoints") / spec.name)
    with folder.locked():
        earlier = [*folder.names(), *folder.adapters()]
        # A server drops old adapters as a run goes on, but their results belong on the curve.
        shown = _with_unloaded(names, earlier) if EVERY_CHECKPOINT in asked else names
        budget, left = Budget(env.max_cost, folder.cost()), list(names)
        try:
            status = await _evaluate_each(spec, config, _still_held(config, left, asked), folder, budget)
        finally:
            opened = [each for name in shown if (each := folder.open(name, step_named(name)))]
            if opened:
                _report(spec, folder, opened)
        # One that is unloaded can never be finished, so it is not waited for.
        is_complete = set(left) <= {each.name for each in opened if each.metrics["complete"]}
        if is_complete:
            await _log_to_wandb(spec, config, folder, opened)
    if not is_complete:
        warn_of_incomplete_results(budget)
    print(f"Results and records: {folder.path}")
    return status


def _with_unloaded(names: Sequence[str], earlier: Sequence[str]) -> list[str]:
    """The names, and each earlier checkpoint of a step that they lack, in its place among the steps."""
    shown = list(names)
    for name in earlier:
        steps = [step_named(each) for each in shown]
        if (step := step_named(name)) is not None and step not in steps:
            before = [place for place, other in enumerate(steps, start=1) if other is not None and other < step]
            shown.insert(max(before, default=0), name)
    return shown


async def _still_held(config: Config[EnvConfig], names: list[str], asked: Sequence[str]) -> AsyncIterator[str]:
    """Each name in its turn. One that step_N stood for, and that is unloaded by then, is taken out of `names`."""
    for name in list(names):
        if name in asked or name == BASE or name in await checkpoints_on(config.openai):
            yield name
        else:
            log.warning("%s was unloaded before its turn came, so it is passed over.", name)
            names.remove(name)


async def _evaluate_each(
    spec: GameSpec[Any], config: Config[EnvConfig], names: AsyncIterator[str], folder: CheckpointsFolder, budget: Budget
) -> int:
    """Evaluate one after the other, under one cap on what they all cost. Gives the exit status."""
    worst, players = 0, eval_players(spec, config.env)
    async for name in names:
        own, config_of_one = folder.of(name), as_the_policy(config, name, players)
        before = own.cost()
        is_capped = budget.cap is not None and has_prices(config_of_one, players)
        if is_capped and budget.exhausted:
            continue
        cap = before + (budget.cap or 0) - budget.spent if is_capped else None
        config_of_one = config_of_one.model_copy(update={"env": config_of_one.env.model_copy(update={"max_cost": cap})})
        done = await evaluate_into(own, spec, config_of_one, name)
        budget.add(own.cost() - before)
        if (worst := max(worst, done.status)) > 1:  # It was interrupted, or the disk is full.
            break
    return worst


def _report(spec: GameSpec[Any], folder: CheckpointsFolder, opened: Sequence[Checkpoint]) -> None:
    def pairs(first: Checkpoint, second: Checkpoint) -> list[Pair]:
        try:
            return comparable_pairs(spec, first.path, second.path)
        except SetupError as error:
            log.warning("%s", error)
            return []

    summary = summary_of(spec.name, opened, pairs)
    rows = [_row(each) for each in summary["checkpoints"]]
    print_table("Checkpoints, with the change in score", _HEADER, rows)
    if len(opened) > 1 and (last := summary["checkpoints"][-1]["against_first"]):
        print(f"The last against the first, by score: {last['verdict']}.")
    folder.write_summary(summary)
    print(f"Curve: {write_curve(folder.path, summary, _HEADER, rows).resolve().as_uri()}")


def _row(checkpoint: Mapping[str, Any]) -> list[str]:
    def change(against: Mapping[str, Any] | None) -> str:
        if against is None:
            return "-"
        verdict = against["verdict"].partition(":")[0].partition(" from ")[0]
        return f"{with_interval('avg_score', against['difference'], None, None, sign='+')} {verdict}"

    results = checkpoint["results"]
    voids = f", {results['num_void']} void" if results["num_void"] else ""
    return [
        checkpoint["name"],
        f"{results['num_completed']}{voids}{'' if checkpoint['complete'] else ', incomplete'}",
        with_interval("avg_score", *(results.get(f"avg_score{end}") for end in ("", "_low", "_high"))),
        *(with_interval(name, results.get(name), None, None) for name in ("win_rate", "invalid_share")),
        change(checkpoint["against_first"]),
        change(checkpoint["against_previous"]),
    ]


async def _log_to_wandb(
    spec: GameSpec[Any], config: Config[EnvConfig], folder: CheckpointsFolder, opened: Sequence[Checkpoint]
) -> None:
    def log_curve(tracker: Tracker) -> None:
        by_step = all(each.step is not None for each in opened)
        for place, each in enumerate(opened):
            log_metrics(tracker, each.metrics, each.samples, (each.step or 0) if by_step else place)

    env = config.env
    curve = ascii(([(each.name, len(each.samples)) for each in opened], env.wandb_project, env.wandb_group))
    if env.use_wandb and folder.is_new_to_wandb(curve):
        prompts_hash = PromptStyles(spec.prompts_dir, env, config).of(config, POLICY).hash
        if await asyncio.to_thread(log_as_a_run, spec.run_name(env), config, "evaluate", prompts_hash, log_curve):
            folder.mark_as_logged(curve)
