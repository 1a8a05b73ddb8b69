"""Playing what is left of an evaluation or a tournament, under a progress bar."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from rich.markup import escape
from rich.progress import Progress

from envs.cli.signals import INTERRUPTED
from envs.core.disk import CannotWrite
from envs.core.tasks import short_collections
from envs.run.assembly import Assembly
from envs.run.evaluate.scheduled_matches import ScheduledMatches
from envs.run.monitor.console import StatusDisplay
from envs.run.play.executor import Executor
from proxy.routing.budget import Budget

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25


async def play_the_rest(matches: ScheduledMatches[Any], assembly: Assembly, players: Sequence[str], title: str) -> int:
    """Connect the players if there is work, and play until that is done or stopped. Gives the exit status."""
    if not matches.has_work():
        return 0
    await assembly.connect(players)
    await assembly.start_workers()
    try:
        async with _progress(title, matches, assembly.executor) as advance:
            with short_collections():
                await matches.play(assembly.pools.current, advance)
    except asyncio.CancelledError:
        return INTERRUPTED
    except CannotWrite as error:  # What has finished is still shown.
        log.warning("%s", error)
        return 2
    return 0


def warn_of_incomplete_results(budget: Budget) -> None:
    capped = f"max_cost is reached, with {budget.spent:.4g} spent. Raise it, and r"
    log.warning("These results are INCOMPLETE. %sun this again to go on.", capped if budget.exhausted else "R")


@asynccontextmanager
async def _progress(
    title: str, matches: ScheduledMatches[Any], executor: Executor
) -> AsyncIterator[Callable[[], None]]:
    display, total = StatusDisplay(), matches.scheduled
    bar = Progress(*Progress.get_default_columns())
    task = bar.add_task(escape(title), total=total, completed=total - matches.left)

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
