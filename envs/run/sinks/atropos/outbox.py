"""The groups that are finished and not yet at the rollout server. None is ever posted twice."""

import asyncio
import logging
from collections import Counter, deque

from envs.run.sinks.atropos.client import RolloutClient
from envs.run.sinks.atropos.groups import EncodedGroup
from envs.run.sinks.jsonl_file import JsonlFile

log = logging.getLogger(__name__)

# One group a post could not keep up with a busy event loop. But if a post breaks off, all its groups are in doubt.
_GROUPS_A_POST = 32


class Outbox:
    """The queue of finished groups that wait to be posted to the rollout server."""

    def __init__(self, client: RolloutClient, totals: Counter[str]) -> None:
        self.groups: deque[EncodedGroup] = deque()
        # A file that gets every group that is posted.
        self.copy: JsonlFile | None = None
        # How many groups have been posted, or are being posted, since the server last told the size of its queue.
        self.posted = 0
        self._client = client
        self._totals = totals

    async def post_some(self, token_limit: int) -> None:
        taken = [self.groups.popleft() for _ in range(min(len(self.groups), _GROUPS_A_POST))]
        groups = [group for group in taken if group.longest_row <= token_limit]
        if dropped := len(taken) - len(groups):
            log.warning("%d group(s) are dropped: the trainer came back with a lower max_token_len.", dropped)
            self._totals["groups_lost"] += dropped
        if not groups:
            return
        self.posted += len(groups)
        # A stop that comes now must neither cut the post short nor forget how it went.
        posting = asyncio.create_task(self._deliver(groups))
        try:
            await asyncio.shield(posting)
        except asyncio.CancelledError:
            await posting
            raise

    def give_up(self) -> None:
        """Drop the groups that are left, and count them as lost."""
        if self.groups:
            log.warning("%d finished groups could not be sent.", len(self.groups))
            self._totals["groups_lost"] += len(self.groups)
            self.groups.clear()

    async def _deliver(self, groups: list[EncodedGroup]) -> None:
        lines = [group.json for group in groups]
        delivery = await self._client.post(lines)
        if delivery == "unsent":
            self.posted -= len(groups)
            self.groups.extendleft(reversed(groups))
            return
        self._totals[f"groups_{delivery}"] += len(groups)
        if self.copy:
            self.copy.append(lines)
