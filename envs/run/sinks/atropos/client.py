"""A rollout server, ours or Atropos's, as an environment speaks to it.

Ours names its run in every answer and keeps each post's key, so a post can be repeated until it is answered.
Atropos's gives no receipts and does not say when it has restarted. So nothing is posted there after a broken
connection until the registration has been checked.
"""

import asyncio
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import aiohttp
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from envs.core.config.schema import EnvConfig
from envs.rollout_server.headers import KEY_HEADER, RUN_HEADER, TOKEN_VARIABLE
from proxy.backends.connection import Shape, outbound_proxy
from proxy.errors import SetupError

log = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=5)
# Atropos's server divides by the sum of the weights, though its own configs use -1 for "ignore".
_LEAST_WEIGHT = 1e-6
_SIGN_OFF_SECONDS = 20
# What ours says of a request that no repeating would mend.
_REFUSED_FOR_GOOD = (HTTPStatus.UNAUTHORIZED, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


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
    # The rest are only from ours: see `Gate`.
    backlog_rows: int | None = None
    queued_rows: int | None = None
    batch_share: float = 1
    wanted: bool = False


class _Registered(BaseModel):
    """The reply from /register-env. It has no `env_id` until the trainer has asked for a batch."""

    env_id: int | None = None
    wandb_name: str = ""
    starting_step: int = 0
    num_steps: int = -1
    max_body_bytes: int | None = None

    @property
    def namesakes(self) -> int:
        """How many registered under the same name before us."""
        return int(self.wandb_name.rpartition("_")[2])


class _Receipt(BaseModel):
    """The reply to a post. `buffered` counts the groups that the server holds back from its queue."""

    status: str
    buffered: int = 0


class _Refusal(BaseModel):
    """What ours answers when it turns a request down."""

    detail: str


@dataclass
class RolloutClient:
    """An HTTP client for the rollout server. It keeps our registration, and notices when the server restarts."""

    env: EnvConfig
    name: str
    registration: _Registered | None = None
    # A connection broke, so the registration may belong to a server that is gone.
    in_doubt: bool = False
    restarts: int = 0
    # The run that the last answer named. Atropos's server names none.
    _run: str | None = None
    _step: int = 0

    def __post_init__(self) -> None:
        self.url = self.env.rollout_server_url
        self._proxy = outbound_proxy(self.url)
        self._headers = {"Content-Type": "application/json"}
        if token := os.environ.get(TOKEN_VARIABLE, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise SetupError(f"{TOKEN_VARIABLE} holds characters that no token has. Set it to the server's token.")
            self._headers["Authorization"] = f"Bearer {token}"
        self._reusing = aiohttp.ClientSession(timeout=_TIMEOUT)
        # With no receipts, only a fresh connection that fails proves that nothing was sent.
        self._fresh = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True), timeout=_TIMEOUT)

    @property
    def is_ours(self) -> bool:
        return self._run is not None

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
                f"{self.url} is not a rollout server ({error}). Set rollout_server_url to where one listens."
            ) from None
        if info.batch_size <= 0:
            self._forget()
            raise ServerAway("no trainer has registered")
        return info

    async def wandb_info(self) -> WandbInfo:
        return await self._call("GET", "/wandb_info", WandbInfo)

    async def register(self, max_token_length: int) -> bool:
        """Register, or make sure of the registration that we have. Gives whether it is a new one."""
        if self.registration and self.is_ours:  # Any answer from another run would have dropped it.
            self.in_doubt = False
            return False
        weight = self.env.inference_weight
        body = {
            "max_token_length": max_token_length,
            "desired_name": self.name,
            "weight": weight if self.is_ours else max(weight, _LEAST_WEIGHT),
            "group_size": self.env.group_size,
            "min_batch_allocation": self.env.min_batch_allocation,
            **({"max_batches_offpolicy": self.env.max_batches_offpolicy} if self.is_ours else {}),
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
        return self.registration is new

    async def status(self) -> QueueStatus:
        assert self.registration
        status = await self._call("GET", "/status-env", QueueStatus, {"env_id": self.registration.env_id})
        if status.current_step < self._step and not self.is_ours:
            self._forget()
            raise ServerAway("its step has fallen")
        self._step = status.current_step
        return status

    async def post(self, groups: Sequence[bytes], key: str) -> None:
        """Post groups, each as JSON. Raises ServerAway unless they are known to be queued."""
        assert self.registration
        opening, pieces = b'{"env_id":%d,' % (self.registration.env_id or 0), list[bytes | memoryview]()
        for group in groups:
            pieces += b"," if pieces else b"[", opening, memoryview(group)[1:]
        body = b"".join([*pieces, b"]"])
        if (await self._call("POST", "/scored_data_list", _Receipt, body, key)).buffered:
            self._forget()
            raise ServerAway("it holds groups back as of the wrong size, so our id is now another's")

    async def aclose(self) -> None:
        """Sign off and close, since a dead registration with a min_batch_allocation would block every batch."""
        try:
            async with asyncio.timeout(_SIGN_OFF_SECONDS):
                if self.registration and self.in_doubt:
                    await self.register(self.env.max_token_length)  # To find out which id is ours.
                if self.registration:
                    await self._disconnect(self.registration)
        except (ServerAway, SetupError, TimeoutError) as error:
            log.warning("Could not sign off at the rollout server: %s.", error or "it does not answer")
        await self._reusing.close()
        await self._fresh.close()

    async def _disconnect(self, registration: _Registered) -> None:
        await self._call("POST", "/disconnect-env", _Receipt, {"env_id": registration.env_id})

    def _forget(self) -> None:
        """Drop our registration, since the server has restarted."""
        if self.registration:
            log.warning(
                "The rollout server has restarted, and lost its queue; `turnhall rollout-server --dir FOLDER` keeps "
                "one. Unsent groups are kept until we have registered again."
            )
            self.registration = None
            self.restarts += 1

    async def _call(
        self, method: str, route: str, shape: type[Shape], body: dict[str, Any] | bytes | None = None, key: str = ""
    ) -> Shape:
        was_in_doubt, self.in_doubt = self.in_doubt, True
        run = self._run if self.registration else None
        try:
            async with (self._reusing if run else self._fresh).request(
                method,
                self.url + route,
                data=to_json(body) if isinstance(body, dict) else body,
                headers=self._headers | {name: text for name, text in ((RUN_HEADER, run), (KEY_HEADER, key)) if text},
                proxy=self._proxy,
            ) as response:
                content = await response.read()
            self._check(route, response, content)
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

    def _check(self, route: str, response: aiohttp.ClientResponse, content: bytes) -> None:
        """Raise unless this is a good answer, from the run that we are registered with."""
        run, status = response.headers.get(RUN_HEADER), response.status
        if run is None and status != HTTPStatus.OK:  # It may be a proxy's, so it says nothing of the run.
            raise (_NotThere if status == HTTPStatus.NOT_FOUND else ServerAway)(f"{route} gave HTTP {status}")
        run_before, self._run = self._run, run
        if self.registration and run != run_before:
            self._forget()
            raise ServerAway("it has begun another run", reached=status == HTTPStatus.OK)
        if status == HTTPStatus.OK:
            return
        if response.content_type != "application/json":
            raise (_NotThere if status == HTTPStatus.NOT_FOUND else ServerAway)(f"{route} gave HTTP {status}")
        reason = _Refusal.model_validate_json(content).detail
        if status in _REFUSED_FOR_GOOD:
            raise SetupError(f"The rollout server at {self.url} refuses {route}. {reason}")
        raise ServerAway(reason.rstrip("."), reached=False)
