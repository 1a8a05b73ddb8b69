"""Atropos's rollout server, as an environment speaks to it.

The server keeps everything in memory, gives no receipts and does not say when it has restarted.
So nothing is posted after a broken connection until the registration has been checked.
"""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import aiohttp
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from envs.core.config.schema import EnvConfig
from proxy.backends.connection import Shape, outbound_proxy
from proxy.errors import SetupError

log = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=5)
# The server divides by the sum of the weights, and Atropos's own configs use -1 for "ignore".
_LEAST_WEIGHT = 1e-6
_SIGN_OFF_SECONDS = 20

Delivery = Literal["sent", "unsent", "unsure"]


class ServerAway(Exception):
    """The server cannot be used just now. `reached`: the request may have arrived all the same."""

    def __init__(self, why: str, *, reached: bool = True) -> None:
        super().__init__(why)
        self.reached = reached


class _NotThere(ServerAway):
    """What answers is no rollout server: it lacks the route, or its answer has another shape."""


class TrainerInfo(BaseModel):
    """The reply from /info: the trainer's batch size and its longest row."""

    batch_size: int
    max_token_len: int


class WandbInfo(BaseModel):
    """The reply from /wandb_info: the trainer's place in W&B."""

    project: str | None
    group: str | None


class QueueStatus(BaseModel):
    """The reply from /status-env: the trainer's step, and how many groups are queued, in all and of ours."""

    current_step: int
    queue_size: int
    self_queue_size: int = 0
    unallocated_fraction: float = 1


class _Registered(BaseModel):
    """The reply from /register-env. It has no `env_id` until the trainer has asked for a batch."""

    env_id: int | None = None
    wandb_name: str = ""
    starting_step: int = 0
    num_steps: int = -1

    @property
    def namesakes(self) -> int:
        """How many registered under the same name before us."""
        return int(self.wandb_name.rpartition("_")[2])


class _Receipt(BaseModel):
    """The reply to a post. `buffered` counts the groups that the server holds back from its queue."""

    status: str
    buffered: int = 0


@dataclass
class RolloutClient:
    """An HTTP client for the rollout server. It keeps our registration, and notices when the server restarts."""

    env: EnvConfig
    name: str
    registration: _Registered | None = None
    # A connection broke, so the registration may belong to a server that is gone.
    in_doubt: bool = False
    restarts: int = 0
    _step: int = 0

    def __post_init__(self) -> None:
        self.url = self.env.rollout_server_url
        self._proxy = outbound_proxy(self.url)
        # A fresh connection each time: only then does a failure to connect prove that nothing was sent.
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True), timeout=_TIMEOUT)

    @property
    def registered(self) -> bool:
        return self.registration is not None and not self.in_doubt

    async def trainer(self) -> TrainerInfo:
        try:
            info = await self._call("GET", "/info", TrainerInfo)
        except _NotThere as error:
            if self.registration or self.restarts:
                raise
            raise SetupError(
                f"{self.url} is not an Atropos rollout server ({error}). Set rollout_server_url to where run-api is."
            ) from None
        if info.batch_size <= 0:
            self._forget()
            raise ServerAway("no trainer has registered")
        return info

    async def wandb_info(self) -> WandbInfo:
        return await self._call("GET", "/wandb_info", WandbInfo)

    async def register(self, max_token_length: int) -> None:
        body = {
            "max_token_length": max_token_length,
            "desired_name": self.name,
            "weight": max(self.env.inference_weight, _LEAST_WEIGHT),
            "group_size": self.env.group_size,
            "min_batch_allocation": self.env.min_batch_allocation,
        }
        new = await self._call("POST", "/register-env", _Registered, body)
        if new.env_id is None:
            self._forget()
            raise ServerAway("the trainer has not yet asked for a batch")
        old = self.registration
        if old and new.env_id > (old.env_id or 0) and new.namesakes > old.namesakes and new.starting_step >= self._step:
            # The server still knows us. The old entry stays, since our queued groups carry its id.
            await self._disconnect(new)
        else:
            self._forget()
            self.registration, self._step = new, new.starting_step
        self.in_doubt = False

    async def status(self) -> QueueStatus:
        assert self.registration
        status = await self._call("GET", "/status-env", QueueStatus, {"env_id": self.registration.env_id})
        if status.current_step < self._step:
            self._forget()
            raise ServerAway("its step has fallen")
        self._step = status.current_step
        return status

    async def post(self, groups: Sequence[bytes]) -> Delivery:
        """Post groups, each as JSON. Those that are `unsure` may be in the queue, and must never be posted again."""
        assert self.registration
        opening = b'{"env_id":%d,' % (self.registration.env_id or 0)
        body = b"[%b]" % b",".join(opening + group.removeprefix(b"{") for group in groups)
        try:
            receipt = await self._call("POST", "/scored_data_list", _Receipt, body)
        except ServerAway as error:
            if error.reached:
                log.warning(
                    "%d group(s) may not have reached the rollout server (%s). They are not sent again.",
                    *(len(groups), error),
                )
            return "unsure" if error.reached else "unsent"
        if not receipt.buffered:
            return "sent"
        log.warning("The rollout server holds groups back as of the wrong size: our id is now another's.")
        self._forget()
        return "unsure"

    async def aclose(self) -> None:
        """Sign off and close, since a dead registration with a min_batch_allocation would block every batch."""
        try:
            async with asyncio.timeout(_SIGN_OFF_SECONDS):
                if self.registration and self.in_doubt:
                    await self.register(self.env.max_token_length)  # To find out which id is ours.
                if self.registration:
                    await self._disconnect(self.registration)
        except (ServerAway, TimeoutError) as error:
            log.warning("Could not sign off at the rollout server: %s.", error or "it does not answer")
        await self._session.close()

    async def _disconnect(self, registration: _Registered) -> None:
        await self._call("POST", "/disconnect-env", _Receipt, {"env_id": registration.env_id})

    def _forget(self) -> None:
        """Drop our registration, since the server has restarted."""
        if self.registration:
            log.warning("The rollout server has restarted. Unsent groups are kept until we have registered again.")
            self.registration = None
            self.restarts += 1

    async def _call(
        self, method: str, route: str, shape: type[Shape], body: dict[str, Any] | bytes | None = None
    ) -> Shape:
        was_in_doubt, self.in_doubt = self.in_doubt, True
        try:
            async with self._session.request(
                method,
                self.url + route,
                data=to_json(body) if isinstance(body, dict) else body,
                headers={"Content-Type": "application/json"},
                proxy=self._proxy,
            ) as response:
                content = await response.read()
            if response.status != 200:
                raise (_NotThere if response.status == 404 else ServerAway)(f"{route} gave HTTP {response.status}")
            answer = shape.model_validate_json(content)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise ServerAway("nothing answers there", reached=False) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ServerAway(f"{route} broke off with {type(error).__name__}") from None
        except asyncio.CancelledError:
            self.in_doubt = was_in_doubt  # We broke it off, not the server.
            raise
        except ValidationError:
            raise _NotThere(f"{route} gave an answer of another shape") from None
        self.in_doubt = was_in_doubt
        return answer
