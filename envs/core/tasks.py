"""Running coroutines side by side."""

import asyncio
import gc
from collections.abc import Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """As asyncio.run, but also where a loop is running already, as in a notebook. It then runs in a thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, coroutine).result()
    return asyncio.run(coroutine)


async def gather_or_cancel(coroutines: Iterable[Coroutine[Any, Any, Result]]) -> list[Result]:
    """Run them in a TaskGroup, but raise the first error as it is, so that callers can catch it by type."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    return [task.result() for task in tasks]


async def cancel_all(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel, and wait until each has cleaned up."""
    pending = list(tasks)
    for task in pending:
        task.cancel()
    await asyncio.gather(*pending, return_exceptions=True)


@contextmanager
def short_collections() -> Iterator[None]:
    """Keep the garbage collector off all that start-up made, and off the matches in play until objects pile up.

    Scanning either stalls the loop for 0.1 s, and play makes next to no cycles.
    """
    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000, 4, 4)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
        gc.unfreeze()
