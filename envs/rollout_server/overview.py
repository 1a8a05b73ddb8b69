"""The answer to /queue: what is queued, the mix, and the age of what was served."""

import time
from typing import Any

from envs.rollout_server.exchange import Exchange


def overview(exchange: Exchange) -> dict[str, Any]:
    run, tallies = exchange.store.run, exchange.store.tallies()
    return {
        "step": run.step,
        "batch_size": run.trainer and run.trainer.batch_size,
        "queue": {
            "groups": sum(tally.groups for tally in tallies),
            "rows": sum(tally.rows for tally in tallies),
            "bytes": sum(tally.bytes for tally in tallies),
            "max_bytes": exchange.limits.queue_bytes,
            "oldest_seconds": max((round(time.time() - tally.oldest_at, 1) for tally in tallies), default=None),
        },
        "environments": _environments(exchange),
        "served": [
            {
                "step": part.step,
                "environment": exchange.roll_call.name(part.environment),
                "rows": part.rows,
                "mean_age_seconds": round(part.mean_age_seconds, 1),
                "max_age_seconds": round(part.max_age_seconds, 1),
                "max_age_steps": part.max_age_steps,
            }
            for part in exchange.store.served()
        ],
    }


def _environments(exchange: Exchange) -> list[dict[str, Any]]:
    calls, tallies, served = exchange.roll_call, exchange.store.tallies(), exchange.store.served()
    environment_of = [*map(calls.environment_of, range(len(exchange.store.run.registrations)))]
    awaited = {*calls.awaited().values()}
    shares = calls.shares(awaited | {tally.environment for tally in tallies})
    served_rows = max(1, sum(part.rows for part in served))
    return [
        {
            "name": calls.name(key),
            "env_ids": [env_id for env_id, environment in enumerate(environment_of) if environment == key],
            "weight": calls.claim(key).weight,
            "min_batch_allocation": calls.claim(key).allocation,
            "share": round(shares.get(key, 0), 4),
            "served_share": round(sum(part.rows for part in served if part.environment == key) / served_rows, 4),
            "queued_rows": sum(tally.rows for tally in tallies if tally.environment == key),
            "awaited": key in awaited,
            "wanted": key in calls.wanted,
        }
        for key in sorted({*environment_of, *shares, *(part.environment for part in served)})
    ]
