"""The system's limit on open files. Each call in flight holds one."""

import logging
import resource
from collections.abc import Iterable
from contextlib import suppress

from proxy.routing.pool import Pool

log = logging.getLogger(__name__)

# For records, engines, harnesses, W&B and the rollout server.
_OTHER_FILES = 256


def fit_open_files(pools: Iterable[Pool]) -> None:
    """Raise the limit to what the pools' slots need. Where the system will not have that, lower the slots."""
    replicas = [replica for pool in pools for replica in pool.replicas if replica.endpoint.base_url]
    wanted = sum(replica.endpoint.slots + replica.endpoint.num_requests_for_eval for replica in replicas)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or wanted + _OTHER_FILES <= soft or not wanted:
        return
    with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit.
        raised = wanted + _OTHER_FILES if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    if (share := max(soft - _OTHER_FILES, soft // 2) / wanted) < 1:
        for replica in replicas:
            slots = {"train": replica.endpoint.slots, "eval": replica.endpoint.num_requests_for_eval}
            for lane in replica.slots:
                replica.slots[lane] = max(1, int(slots[lane] * share))
        log.warning(
            "This process may have %d files open, too few for %d slots, so only %.0f%% of them are used. "
            "Raise the hard limit: ulimit -n %d.",
            *(soft, wanted, 100 * share, wanted + _OTHER_FILES),
        )
