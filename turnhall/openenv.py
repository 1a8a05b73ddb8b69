"""A game as an OpenEnv server, in text only: python -m turnhall.openenv GAME."""

import argparse
import asyncio
import logging
import os
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel

import turnhall
from turnhall import Arena, Episode, SetupError

turnhall.require("openenv>=0.10,<0.11", "openenv")
# OpenEnv imports Gradio, even where it serves no web page.
os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")

import uvicorn  # noqa: E402
from fastapi.responses import JSONResponse  # noqa: E402
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app  # noqa: E402

log = logging.getLogger(__name__)


class TextAsk(BaseModel):
    """One seat's decision: its whole chat, and the most tokens that a reply should have."""

    turn: str
    row: int
    messages: list[dict[str, Any]]
    max_tokens: int
    # False for an opponent's seat. Answer it, but do not train on it.
    trained: bool


class GameAction(Action):
    """Replies by seat, for some or all of the seats that are due."""

    replies: dict[str, str]


class GameObservation(Observation):
    """The asks that are due, by seat. At the end: the trained seats' scores, or why the match is void."""

    seed: int
    asks: dict[str, TextAsk]
    scores: dict[str, float]
    void: str | None


class GameEnvironment(Environment):
    """One client's matches, one after another."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, arena: Arena, report: Callable[[Episode], None]) -> None:
        super().__init__()
        self._arena, self._report = arena, report
        self._match: Any = None
        self._due: dict[str, turnhall.Ask] = {}
        self._state = State()

    @property
    def state(self) -> Any:
        return self._state

    async def reset_async(self, seed: int | None = None, episode_id: str | None = None) -> GameObservation:
        """Begin the task whose number is `seed`. With none, draw one, so that a restart repeats no start."""
        seed = secrets.randbits(48) if seed is None else seed
        match, state = self._arena.match(self._arena.task(seed)), State(episode_id=episode_id)
        if self._match:
            await self._match.aclose()
        self._match, self._state, self._seed, self._loop = match, state, seed, asyncio.get_running_loop()
        return await self._observe()

    async def step_async(self, action: GameAction) -> GameObservation:
        if not self._due:
            raise SetupError("No match is in play. Call reset first, over the WebSocket: HTTP keeps no match.")
        # Checked before any is answered, so that a bad action changes nothing.
        if not action.replies or action.replies.keys() - self._due.keys():
            raise SetupError(f"Give replies for one or more of the seats that are due: {', '.join(self._due)}.")
        for seat, reply in action.replies.items():
            self._match.answer(seat, reply)
        self._state.step_count += 1
        return await self._observe()

    def reset(self, *_: object, **__: object) -> Any:
        raise SetupError("A match runs on the event loop. Call reset_async and step_async.")

    step = reset

    def close(self) -> None:
        """Abandon the match. The server calls this from any thread."""
        if self._match and not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._match.aclose(), self._loop)

    async def _observe(self) -> GameObservation:
        self._due = {}  # In case the match raises.
        self._due = await self._match.asks()
        asks = {seat: TextAsk.model_validate(ask, from_attributes=True) for seat, ask in self._due.items()}
        if asks:
            return GameObservation(seed=self._seed, asks=asks, scores={}, void=None)
        self._report(episode := self._match.episode)
        scores, void = episode.scores, episode.void
        reward = next(iter(scores.values())) if len(scores) == 1 else None
        return GameObservation(seed=self._seed, asks={}, scores=scores, void=void, reward=reward, done=True)


def create_app(arena: Arena, clients: int = 64, *, by_seat: bool = False) -> Any:
    """OpenEnv's FastAPI app, with no web UI. It opens and closes the arena. `by_seat` allows several trained seats."""
    _check(arena, clients, by_seat)
    report = turnhall.GradientWatch(log).add
    app = create_fastapi_app(
        partial(GameEnvironment, arena, report), GameAction, GameObservation, clients, env_name="turnhall"
    )
    app.add_exception_handler(SetupError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    app.router.on_startup.append(arena.open)
    app.router.on_shutdown.append(arena.aclose)
    return app


def _check(arena: Arena, clients: int, by_seat: bool) -> None:
    if clients < 1:
        raise SetupError(f"clients is {clients}. Give 1 or more.")
    if len(arena.settings.training_seats) > 1 and not by_seat:
        raise SetupError(
            "OpenEnv has one reward, and training_seats names several seats. Name one, or `rotate`; or pass "
            "--by-seat (by_seat=True), read `scores`, and give each seat a baseline of its own."
        )
    arena.check_tasks_suffice()


def main() -> None:
    parser = argparse.ArgumentParser("python -m turnhall.openenv", description="Serve a game to OpenEnv's clients.")
    parser.add_argument("game", help="a game's name, or my_module:SPEC")
    parser.add_argument("--config", help="a config file, or the name of a shipped one")
    parser.add_argument("--host", default="127.0.0.1", help="anyone who can reach it can play (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    parser.add_argument("--clients", type=int, default=64, help="the most clients at once (default: %(default)s)")
    parser.add_argument("--by-seat", action="store_true", help="allow several trained seats, with no single reward")
    args = parser.parse_args()
    logging.basicConfig()

    async def serve() -> None:
        arena = Arena(args.game, args.config)
        app = create_app(arena, args.clients, by_seat=args.by_seat)
        async with arena:
            # A client that samples on its own event loop answers no ping meanwhile.
            await uvicorn.Server(uvicorn.Config(app, args.host, args.port, ws_ping_timeout=600)).serve()

    try:
        asyncio.run(serve())
    except SetupError as error:
        parser.exit(2, f"{error}\n")
    except KeyboardInterrupt:
        parser.exit(130)


if __name__ == "__main__":
    main()
