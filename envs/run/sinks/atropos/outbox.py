"""The groups that are finished and not yet at the rollout server. None is ever queued there twice."""

import asyncio
import logging
import uuid
from collections import Counter, deque
from dataclasses import dataclass, field

from envs.run.sinks.atropos.client import RolloutClient, ServerAway
from envs.run.sinks.atropos.groups import EncodedGroup
from envs.run.sinks.jsonl_file import JsonlFile

log = logging.getLogger(__name__)

# One group a post could not keep up with a busy event loop. But at Atropos's server, a post that breaks off leaves
# all its groups in doubt.
_GROUPS_WITH_NO_RECEIPT = 32
_POST_BYTES = 16 * 2**20


@dataclass
class _Post:
    """Groups that go in one request, and the key that our server knows them by."""

    groups: list[EncodedGroup]
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    # If it may have arrived: how many times the server had lost its run by then.
    broke_off_in: int | None = None


class Outbox:
    """The queue of finished groups that wait to be posted to the rollout server."""

    def __init__(self, client: RolloutClient, totals: Counter[str]) -> None:
        self.groups: deque[EncodedGroup] = deque()
        # A file that gets every group that is posted.
        self.copy: JsonlFile | None = None
        self._client = client
        self._totals = totals
        self._open: _Post | None = None
        self._posted = 0

    @property
    def is_empty(self) -> bool:
        return not (self.groups or self._open)

    @property
    def awaits_receipt(self) -> bool:
        """Whether a post broke off, and repeating it would tell if it arrived."""
        return self._open is not None and self._open.broke_off_in == self._client.restarts

    @property
    def uncounted(self) -> int:
        """How many of our groups the server's last count of its queue may have missed."""
        return self._posted + len(self.groups) + len(self._open.groups if self._open else ())

    def note_counted(self) -> None:
        self._posted = 0

    async def post_some(self, token_limit: int) -> None:
        """Make or repeat one post. Raises ServerAway if it is not known to have arrived."""
        if self._open and not self.awaits_receipt:
            self._settle("unsure")
        if not self._open and (groups := self._take(token_limit)):
            self._open = _Post(groups)
        if not self._open:
            return
        # A stop that comes now must neither cut the post short nor forget how it went.
        posting = asyncio.create_task(self._deliver(self._open))
        try:
            await asyncio.shield(posting)
        except asyncio.CancelledError:
            await asyncio.gather(posting, return_exceptions=True)
            raise

    def give_up(self) -> None:
        """Drop the groups that are left, and count them."""
        if self._open:
            self._settle("unsure")
        if self.groups:
            log.warning("%d finished groups could not be sent.", len(self.groups))
            self._totals["groups_lost"] += len(self.groups)
            self.groups.clear()

    def _take(self, token_limit: int) -> list[EncodedGroup]:
        assert self._client.registration
        # Half the limit leaves room for what the client adds to each group.
        room = min(_POST_BYTES, (self._client.registration.max_body_bytes or 2 * _POST_BYTES) // 2)
        taken: list[EncodedGroup] = []
        while self.groups and (self._client.is_ours or len(taken) < _GROUPS_WITH_NO_RECEIPT):
            room -= len(self.groups[0].json)
            if taken and room < 0:
                break
            taken.append(self.groups.popleft())
        groups = [group for group in taken if group.longest_row <= token_limit]
        if dropped := len(taken) - len(groups):
            log.warning("%d group(s) are dropped: the trainer came back with a lower max_token_len.", dropped)
            self._totals["groups_lost"] += dropped
        return groups

    async def _deliver(self, post: _Post) -> None:
        restarts = self._client.restarts
        self._totals["posts_repeated"] += post.broke_off_in is not None
        try:
            await self._client.post([group.json for group in post.groups], post.key)
            self._settle("sent")
        except ServerAway as error:
            if error.reached:
                post.broke_off_in = restarts
                if not self._client.is_ours:
                    self._settle("unsure")
            raise
        finally:
            if self._open and post.broke_off_in is None:  # It certainly did not arrive.
                self.groups.extendleft(reversed(post.groups))
                self._open = None

    def _settle(self, outcome: str) -> None:
        assert self._open
        groups, self._open = self._open.groups, None
        if outcome == "unsure":
            log.warning("%d group(s) may not have reached the rollout server. They are not sent again.", len(groups))
        self._posted += len(groups)
        self._totals[f"groups_{outcome}"] += len(groups)
        if self.copy:
            self.copy.append(group.json for group in groups)
