"""The HTTP server behind a person's page. It listens on loopback, and answers only its own page."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

from envs.run.person.player import Incomplete, Refused, TooLate
from envs.run.person.sitting import Sitting
from envs.viewer.pages import write_pages
from envs.viewer.play_page import play_page
from proxy.errors import SetupError, first_problem

_HOST = "127.0.0.1"
# With any port, since a tunnel may lead here from another.
_OUR_NAMES = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_MAX_BODY_BYTES = 64 * 1024
_LONGEST_WAIT_SECONDS = 25
_HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}


class _FromTab(BaseModel):
    """What every post holds: the name that its tab has drawn for itself."""

    tab: str = Field(min_length=1, max_length=100)


class _Reply(_FromTab):
    """A reply to the decision of one turn."""

    match_id: str
    turn: str
    reply: str
    accept_defaults: bool = False


@asynccontextmanager
async def serving(sitting: Sitting, port: int, replays: Path) -> AsyncIterator[str]:
    """Serve a sitting's page, and give its address. The replay page is saved in `replays`."""
    routes = _Routes(sitting, replays)
    app = web.Application(middlewares=[_guard], client_max_size=_MAX_BODY_BYTES)
    app.add_routes([web.get("/", routes.page), web.get("/state", routes.state), web.get("/replay", routes.replay)])
    app.add_routes([web.post("/sit", routes.sit), web.post("/read", routes.read), web.post("/answer", routes.answer)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, _HOST, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise SetupError(f"Cannot listen on port {port}: {cause}. Name another with --port.") from None
        yield f"http://{_HOST}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


class _Routes:
    """What each route does."""

    def __init__(self, sitting: Sitting, replays: Path) -> None:
        self._sitting = sitting
        self._replays = replays
        self._page = play_page(sitting.spec.name, sitting.spec.controls)

    async def page(self, _: web.Request) -> web.Response:
        html, policy = self._page
        return web.Response(text=html, content_type="text/html", headers={"Content-Security-Policy": policy})

    async def state(self, request: web.Request) -> web.Response:
        """The state, once it is another than the version `after`."""
        sitting = self._sitting
        with suppress(TimeoutError):
            await asyncio.wait_for(sitting.changed_since(request.query.get("after", "")), _LONGEST_WAIT_SECONDS)
        held = "nowhere" if sitting.tab is None else "here" if sitting.tab == request.query.get("tab") else "elsewhere"
        return web.json_response(sitting.state() | {"held": held})

    async def sit(self, request: web.Request) -> web.Response:
        """Give the seat to this tab."""
        self._sitting.give_to(_FromTab.model_validate_json(await request.read()).tab)
        return web.json_response({})

    async def read(self, request: web.Request) -> web.Response:
        """Say what a reply would come to, and play nothing."""
        posted = await self._reply_in(request)
        decision, reading = self._sitting.person.read(posted.turn, posted.reply)
        controls = self._sitting.spec.controls
        return web.json_response(
            {
                "action": decision.write(reading.action),
                "faults": reading.faults,
                "rejected": [*map(asdict, reading.rejected)],
                "preview": controls and controls.preview(decision, reading.action),
            }
        )

    async def answer(self, request: web.Request) -> web.Response:
        posted = await self._reply_in(request)
        if self._sitting.tab not in (None, posted.tab):
            raise TooLate("Nothing was sent: this match is being played in another tab.")
        self._sitting.person.answer(posted.turn, posted.reply, accept_defaults=posted.accept_defaults)
        return web.json_response({})

    async def replay(self, _: web.Request) -> web.Response:
        sitting, spec = self._sitting, self._sitting.spec
        if not sitting.is_over:
            raise TooLate("The replay shows every seat's secrets, so it opens when the match is over.")
        page = await asyncio.to_thread(write_pages, sitting.path, self._replays, game=spec.name, drawing=spec.drawing)
        return web.Response(body=page.read_bytes(), content_type="text/html")

    async def _reply_in(self, request: web.Request) -> _Reply:
        sitting, posted = self._sitting, _Reply.model_validate_json(await request.read())
        if posted.match_id != sitting.setup.match_id:
            raise TooLate("Nothing was sent: that was for another match. Reload the page.")
        return posted


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn other sites away, and answer each refusal with its reason."""
    try:
        if not _is_ours(request):
            response = _refusal(HTTPStatus.FORBIDDEN, "Only this match's own page may call here. Type its address.")
        elif request.method == "POST" and request.content_type != "application/json":  # As a form's would be.
            response = _refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Nothing was sent: post it as application/json.")
        else:
            response = await handler(request)
    except TooLate as error:
        response = _refusal(HTTPStatus.CONFLICT, str(error))
    except Refused as error:
        response = _refusal(HTTPStatus.UNPROCESSABLE_ENTITY, str(error), is_incomplete=isinstance(error, Incomplete))
    except ValidationError as error:
        response = _refusal(HTTPStatus.BAD_REQUEST, f"Nothing was sent: {first_problem(error)}.")
    except web.HTTPRequestEntityTooLarge as error:
        response = _refusal(error.status, f"Nothing was sent: it is over {_MAX_BODY_BYTES >> 10} KiB. Write less.")
    except SetupError as error:
        response = _refusal(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
    response.headers.update(_HEADERS)
    return response


def _is_ours(request: web.Request) -> bool:
    """Whether a request is from our page, or typed. A site can point its own name at loopback, so the host counts."""
    origin = f"http://{request.host}"
    is_a_link = request.method == "GET" and request.path == "/"
    return (
        bool(_OUR_NAMES.fullmatch(request.host))
        and request.headers.get("Origin", origin) == origin
        and (is_a_link or request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin"))
    )


def _refusal(status: int, reason: str, **more: bool) -> web.StreamResponse:
    return web.json_response({"error": reason, **more}, status=status)
