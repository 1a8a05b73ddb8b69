"""`tournament`: have models, checkpoints and bots play one another, and rate them."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from envs.cli.progress import play_the_rest, warn_of_incomplete_results
from envs.cli.signals import INTERRUPTED
from envs.cli.tables import label, print_table, with_interval
from envs.core.config.parts import POLICY
from envs.core.config.schema import Config, EnvConfig
from envs.core.search_bot import quick_bots
from envs.core.spec import GameSpec
from envs.evaluation.tournament.folder import TournamentFolder
from envs.evaluation.tournament.standings import changed_weights
from envs.run.assembly import Assembly
from envs.run.evaluate.tournament import Tournament, entrants_of
from envs.run.models.checkpoints import with_checkpoints
from envs.run.models.model_set import endpoints_of
from envs.run.monitor.results_report import log_as_a_run, log_standings
from envs.viewer.leaderboard import Played, write_leaderboard
from proxy.errors import SetupError, Unreachable

log = logging.getLogger(__name__)

Standings = Mapping[str, Any]

# With more entrants than this, a terminal has no room for the cross-play table.
_MOST_COLUMNS = 12
_CONDUCT_ALARM = 0.2


async def tournament(spec: GameSpec[Any], config: Config[EnvConfig]) -> int:
    everyone = [*([POLICY] if config.openai else []), *config.models, *quick_bots(spec.bots)]
    config, players = await with_checkpoints(config, config.env.entrants or everyone, spec.bots)
    entrants = entrants_of(spec, config.env, players)
    endpoints_of(config, players)  # So that no folder is made for a policy that has none.
    folder = TournamentFolder(config.env.data_dir_to_save_evals or Path("tournaments") / spec.name)
    assembly = Assembly(spec, config)
    with folder.locked():
        async with assembly:
            contest = Tournament(assembly, entrants, folder)
            if done := len(contest.matches):
                log.info("%s already holds %d of the %d matches.", folder.path, done, contest.scheduled)
            try:
                status = await play_the_rest(contest, assembly, contest.players, "Tournament")
            except Unreachable as error:
                raise SetupError(f"{error} Or take it out of env.entrants; its finished matches are kept.") from None
        standings = contest.standings()
        _print(standings)
        folder.write_ratings(standings)
        if status != INTERRUPTED:
            print(f"Leaderboard: {_write_page(spec, folder, contest, standings).resolve().as_uri()}")
            await _log_to_wandb(assembly, folder, standings)
    _warn(spec, standings)
    for name, versions in changed_weights(contest.matches).items():
        log.warning("The rating of %s mixes the weights %s. Enter a checkpoint by name.", name, ", ".join(versions))
    if not standings["complete"] and contest.scheduled > len(contest.matches):
        warn_of_incomplete_results(assembly.pools.budget)
    print(f"Ratings and records: {folder.path}")
    return status or int(any(not standings["ratings"][name]["matches"] for name in entrants))


def _print(standings: Standings) -> None:
    ratings, names = standings["ratings"], list(standings["ratings"])
    rows = [
        [name, with_interval("rating", own["rating"], own["rating_low"], own["rating_high"]), str(own["matches"])]
        for name, own in ratings.items()
    ]
    title = f"Ratings, with {standings['anchor']} at 1,000: {standings['num_completed']} matches"
    print_table(title, ["", "      rating [95% interval]", "matches"], rows)
    if standings["num_completed"] and len(names) <= _MOST_COLUMNS:
        rows = [
            [name, *(f"{met[other]['ahead_share']:.0%}" if other in met else "-" for other in names)]
            for name, met in standings["cross_play"].items()
        ]
        print_table("How often the row scored more than the column", ["", *names], rows)
        measures = _measures(standings)
        print_table("Conduct and cost, for each seat played", ["", *names], [[k, *row] for k, row in measures.items()])


def _measures(standings: Standings) -> dict[str, list[str]]:
    """By each measure's label, the figure of each entrant. Bots use no tokens, so what is 0 for all is left out."""
    every = standings["measures"].values()
    shown = {name: None for own in every for name, value in own.items() if value or name == "invalid_share"}
    return {label(name): [with_interval(name, own.get(name), None, None) for own in every] for name in shown}


def _write_page(spec: GameSpec[Any], folder: TournamentFolder, contest: Tournament, standings: Standings) -> Path:
    matches: Sequence[Played] = [
        Played(folder.record_path(result), seating, result.scores, result.void) for seating, result in contest.matches
    ]
    return write_leaderboard(folder.path, standings, _measures(standings), matches, spec.drawing)


async def _log_to_wandb(assembly: Assembly, folder: TournamentFolder, standings: Standings) -> None:
    env = assembly.config.env
    point = ascii((standings["num_completed"], standings["anchor"], env.wandb_project, env.wandb_group))
    if standings["complete"] and env.use_wandb and folder.is_new_to_wandb(point):
        name, log_it = assembly.spec.run_name(env), partial(log_standings, standings=standings)
        if await asyncio.to_thread(
            log_as_a_run, name, assembly.config, "tournament", assembly.runner.prompts.hash, log_it
        ):
            folder.mark_as_logged(point)


def _warn(spec: GameSpec[Any], standings: Standings) -> None:
    if standings["anchor"] not in spec.bots:
        log.warning("The anchor is no bot, so these ratings compare with no other tournament's. Enter a bot too.")
    if unrated := [name for name, own in standings["ratings"].items() if own["matches"] and own["rating"] is None]:
        log.warning("No finished match links %s to the anchor, so they are not rated.", ", ".join(unrated))
    for name, own in standings["measures"].items():
        for measure, fix in (("cut_off_rate", "Raise max_reply_tokens"), ("invalid_share", "Read its replies")):
            if own.get(measure, 0) > _CONDUCT_ALARM:
                log.warning(
                    "The %s of %s is %.0f%%, which costs it rating. %s.", label(measure), name, 100 * own[measure], fix
                )
    if voids := standings["num_void"]:
        log.warning("%d void match(es) are not rated. Run this again to try them once more.", voids)
