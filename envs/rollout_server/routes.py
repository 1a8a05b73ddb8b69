"""The routes: all of Atropos's, and /queue."""

import asyncio
import logging
import sqlite3
import uuid
import zlib
from collections.abc import Sequence
from http import HTTPStatus

from aiohttp import web

from envs.rollout_server.exchange import Exchange
from envs.rollout_server.guard import Guard
from envs.rollout_server.headers import KEY_HEADER
from envs.rollout_server.overview import overview
from envs.rollout_server.wire import EnvId, Environment, Integer, Refusal, Trainer, decode

log = logging.getLogger(__name__)

# How long a trainer may stop reading a batch before it is put back.
_STALL_SECONDS = 30
_EXAMPLE_FIELDS = (
    *("tokens", "masks", "scores", "advantages", "ref_logprobs"),
    *("generation_params", "inference_logprobs", "messages", "images"),
)


def application(exchange: Exchange, token: str | None = None) -> web.Application:
    guard = Guard(exchange, token)
    routes = Routes(exchange, guard)
    app = web.Application(middlewares=[guard.middleware], client_max_size=exchange.limits.body_bytes)
    app.on_response_prepare.append(guard.name_the_run)
    app.add_routes(
        [
            web.get("/", routes.root),
            web.get("/info", routes.info),
            web.get("/wandb_info", routes.wandb_info),
            web.get("/status", routes.status),
            web.get("/status-env", routes.status_env),
            web.get("/latest_example", routes.latest_example),
            web.get("/queue", routes.queue),
            web.get("/batch", routes.batch, allow_head=False),
            web.get("/reset_data", routes.reset_data, allow_head=False),
            web.post("/register", routes.register),
            web.post("/register-env", routes.register_env),
            web.post("/disconnect-env", routes.disconnect_env),
            web.post("/scored_data", routes.scored_data),
            web.post("/scored_data_list", routes.scored_data_list),
        ]
    )
    return app


class Routes:
    """A handler for each route."""

    def __init__(self, exchange: Exchange, guard: Guard) -> None:
        self._exchange, self._store, self._guard = exchange, exchange.store, guard
        # Held while a batch goes out, and by whatever would move the step under it.
        self._serving = asyncio.Lock()

    async def root(self, _: web.Request) -> web.Response:
        return web.json_response({"message": "AtroposLib API"})

    async def info(self, _: web.Request) -> web.Response:
        trainer = self._store.run.trainer
        batch_size, longest = (trainer.batch_size, trainer.max_token_len) if trainer else (-1, -1)
        return web.json_response({"batch_size": batch_size, "max_token_len": longest})

    async def wandb_info(self, _: web.Request) -> web.Response:
        trainer = self._store.run.trainer
        group, project = (trainer.wandb_group, trainer.wandb_project) if trainer else (None, None)
        return web.json_response({"group": group, "project": project})

    async def status(self, _: web.Request) -> web.Response:
        groups = sum(tally.groups for tally in self._store.tallies())
        return web.json_response({"current_step": self._store.run.step, "queue_size": groups})

    async def status_env(self, request: web.Request) -> web.Response:
        return web.json_response(self._exchange.status_of(decode(await request.read(), EnvId).env_id))

    async def latest_example(self, _: web.Request) -> web.Response:
        if body := self._store.newest_body():
            return web.json_response(body=body)
        return web.json_response({name: [] for name in _EXAMPLE_FIELDS})

    async def queue(self, _: web.Request) -> web.Response:
        return web.json_response(overview(self._exchange) | {"refused": self._guard.refused})

    async def reset_data(self, _: web.Request) -> web.Response:
        async with self._serving:
            self._exchange.reset()
        return web.Response(text="Reset successful")

    async def register(self, request: web.Request) -> web.Response:
        trainer = decode(await request.read(), Trainer)
        async with self._serving:
            self._exchange.register_trainer(trainer)
        return web.json_response({"uuid": uuid.uuid4().int, "step": self._store.run.step})

    async def register_env(self, request: web.Request) -> web.Response:
        return web.json_response(self._exchange.register_environment(decode(await request.read(), Environment)))

    async def disconnect_env(self, request: web.Request) -> web.Response:
        env_id = decode(await request.read(), EnvId).env_id
        try:
            self._exchange.disconnect(env_id)
        except Refusal as refusal:
            return web.json_response({"status": "failure", "error": str(refusal)})
        return web.json_response({"status": "success"})

    async def scored_data(self, request: web.Request) -> web.Response:
        self._exchange.post(await request.read(), _key_of(request), is_list=False)
        return web.json_response({"status": "received"})

    async def scored_data_list(self, request: web.Request) -> web.Response:
        count = self._exchange.post(await request.read(), _key_of(request), is_list=True)
        return web.json_response({"status": "received", "groups_processed": count})

    async def batch(self, request: web.Request) -> web.StreamResponse:
        """The next batch, or with `?step=N` that of step N.

        A batch counts as served just before its last bytes go out. So one that is seen to break off earlier is
        still queued, and one that arrives whole can never be served again as a new one.
        """
        asked = _step_asked(request)
        async with self._serving:
            if self._store.run.trainer is None:
                message = "Trainer not registered. Call /register first."
                return web.json_response({"status": "error", "message": message, "batch": []})
            step, new = self._store.run.step + 1, None
            if asked not in (None, step):
                step, ids = asked, self._exchange.earlier_batch(asked)
            elif (new := self._exchange.next_batch()).groups:
                ids = [group.id for group in new.groups]
            else:
                return web.json_response({"batch": None})
            stream = _Stream(request)
            try:
                await self._send_groups(stream, ids)
                if new:
                    self._exchange.served(new)
            except (ConnectionError, TimeoutError, sqlite3.OperationalError) as error:
                log.warning("The batch of step %d broke off (%r). It can be asked for again.", step, error)
                return stream.abort()
        return await stream.end(b'],"step":%d}' % step)

    async def _send_groups(self, stream: "_Stream", ids: Sequence[int]) -> None:
        await stream.begin()
        for index, number in enumerate(ids):
            await stream.write((b"," if index else b'{"batch":[') + self._store.body(number))


class _Stream:
    """A JSON answer that goes out in pieces, zipped if the client takes that."""

    def __init__(self, request: web.Request) -> None:
        self._request = request
        self._response = web.StreamResponse(headers={"Content-Type": "application/json"})
        self._zipper = None
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            self._response.headers["Content-Encoding"] = "gzip"
            self._zipper = zlib.compressobj(level=1, wbits=31)  # aiohttp's own level takes four times the CPU.

    async def begin(self) -> None:
        await self._response.prepare(self._request)

    async def write(self, piece: bytes) -> None:
        async with asyncio.timeout(_STALL_SECONDS):
            await self._response.write(self._zipper.compress(piece) if self._zipper else piece)
        await asyncio.sleep(0)  # Posts and polls go on meanwhile.

    async def end(self, piece: bytes) -> web.StreamResponse:
        await self._response.write_eof(self._zipper.compress(piece) + self._zipper.flush() if self._zipper else piece)
        return self._response

    def abort(self) -> web.StreamResponse:
        if self._request.transport:
            self._request.transport.abort()
        return self._response


def _key_of(request: web.Request) -> str:
    return request.headers.get(KEY_HEADER, "").encode(errors="backslashreplace").decode()


def _step_asked(request: web.Request) -> int | None:
    if "step" not in request.query:
        return None
    try:
        return decode(request.query["step"].encode(errors="replace"), Integer)
    except Refusal:
        raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "step must be a whole number.") from None
