"""A match played by a harness, whose calls come in through the front."""

import asyncio
import logging
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO, Any

from envs.core.driven_match import DrivenMatch, Driver, RequestOptions
from envs.core.game import Seat, Standing
from envs.external.config import ExternalConfig
from envs.external.process import CANNOT_RUN, OUTPUT, arguments_for, end_of_output, environment_for, reaper, running
from envs.external.scores import RESULT, read_scores, standings_of
from proxy.errors import GaveUp, NoTools, PromptTooLong, SetupError, TemplateRefused
from proxy.front.dialect import OVERFLOW, ApiError, Asked, Completion
from proxy.front.server import Front

log = logging.getLogger(__name__)

_MOST_REFUSALS_SHOWN = 5
_MATCH_KEY = re.compile(r"sk-match-[\w-]+")


@asynccontextmanager
async def open_driver() -> AsyncIterator[Driver]:
    async with Front() as front:
        with reaper() as to_reaper:
            yield Harnesses(front, to_reaper).play


class Harnesses:
    """The driver of a run's matches: it runs a harness for each, and holds what they share, such as the front."""

    def __init__(self, front: Front, to_reaper: IO[bytes]) -> None:
        self._front = front
        self._to_reaper = to_reaper
        self._ever_called: set[Seat] = set()
        self._said: set[str] = set()

    def say_once(self, topic: str, level: int, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            log.log(level, "%s", message)

    async def play(self, match: DrivenMatch) -> dict[Seat, Standing]:
        env: ExternalConfig = match.config.env
        folder = _new_folder(env, match.setup.match_id)
        calls, keep = _HarnessCalls(match, self), env.keep_harness_dirs
        try:
            await self._run(match, calls, folder)
            self._check_called(match, calls)
            needed = match.setup.policy_seats or tuple(match.setup.players)
            scores = await asyncio.to_thread(read_scores, folder, env.scorer, needed)
        except (GaveUp, SetupError) as error:
            keep = True
            refused = "".join(f"\n  A request of its was refused: {reason}" for reason in calls.refusals)
            if why := refused + _MATCH_KEY.sub("[key]", end_of_output(folder)):
                log.warning("The harness of %s ended so:%s", match.setup.match_id, why)
            error.args = (f"{str(error).rstrip('.')}. The harness's output is in {folder / OUTPUT}",)
            raise
        finally:
            if not keep:
                shutil.rmtree(folder, ignore_errors=True)
        return standings_of(scores, calls.counts)

    async def _run(self, match: DrivenMatch, calls: "_HarnessCalls", folder: Path) -> None:
        env: ExternalConfig = match.config.env
        # Small enough for any generator, and still even for training and odd for evaluation.
        seed = str(match.setup.seed % 2**31)
        with self._front.admit(calls) as key:
            url = self._front.base_url
            arguments = arguments_for(
                env.command, {"seed": seed, "base_url": url, "api_key": key, "dir": str(folder), "cwd": str(Path.cwd())}
            )
            variables = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": key, "TURNHALL_SEED": seed}
            if env.anthropic:  # LiteLLM knows the address by the second name.
                variables |= dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), url.removesuffix("/v1"))
                variables["ANTHROPIC_API_KEY"] = key
            environment = environment_for(match.config, variables | {"TURNHALL_RESULT": str(folder / RESULT)})
            async with running(arguments, folder, environment, self._to_reaper) as process:
                endings: list[asyncio.Future[Any]] = [asyncio.create_task(process.wait()), calls.failed]
                ended, _ = await asyncio.wait(endings, timeout=env.match_timeout, return_when=asyncio.FIRST_COMPLETED)
        if calls.failed.done():
            raise calls.failed.result()
        if not ended:
            raise GaveUp(f"the harness was still running at match_timeout, {env.match_timeout:g} s")
        if process.returncode in CANNOT_RUN and not (self._ever_called or match.seats_asked):
            raise SetupError(f"env.command: cannot run {arguments[0]!r}. Check that it runs by hand")
        if process.returncode:
            raise GaveUp(f"the harness exited with status {process.returncode}")

    def _check_called(self, match: DrivenMatch, calls: "_HarnessCalls") -> None:
        """Raise if the harness never called one of the trained seats."""
        self._ever_called.update(match.seats_asked)
        for seat in match.setup.policy_seats:
            if seat not in match.seats_asked:
                seen = ", ".join(match.seats_asked[:20]) or "none, so check that it uses OPENAI_BASE_URL"
                if calls.refusals:
                    seen = f"{', '.join(match.seats_asked[:20]) or 'none'}. A request was refused: {calls.refusals[-1]}"
                # A seat that other matches have called is no misspelling, and must not end a run of days.
                # A worker may be new and have seen none, so there the first cohort alone decides.
                known = seat in self._ever_called or (match.config.env.workers and match.setup.cohort)
                raise (GaveUp if known else SetupError)(
                    f"The trained seat {seat} was never called. Set training_seats to a name that was seen: {seen}"
                )


def _new_folder(env: ExternalConfig, match_id: str) -> Path:
    """A match's folder. A run that is told to keep nothing, as an arena is at first, uses the system's place."""
    if env.save_game_logs or env.keep_harness_dirs or "harness_dir" in env.model_fields_set:
        env.harness_dir.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=f"{match_id}-", dir=env.harness_dir)).absolute()
    return Path(tempfile.mkdtemp(prefix=f"turnhall-{match_id}-"))


class _HarnessCalls:
    """One match's `KeyHolder`: it answers the harness's requests, and counts those that go wrong."""

    def __init__(self, match: DrivenMatch, harnesses: Harnesses) -> None:
        self._match = match
        self._harnesses = harnesses
        self.counts = dict.fromkeys(
            ("prompts_too_long", "calls_refused", "calls_abandoned", "tool_calls", "malformed_tool_calls"), 0.0
        )
        self.refusals: list[str] = []
        # Set when our side fails a call. The match is then over, whatever the harness makes of the error.
        self.failed: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    def models(self) -> list[str]:
        return list(dict.fromkeys([*self._match.setup.players, *self._match.seats_asked]))

    async def complete(self, request: Asked) -> tuple[Completion, Callable[[], None]]:
        match, seat = self._match, request.model
        options = RequestOptions(
            request.max_tokens,
            request.sampling,
            request.constraints,
            request.tools,
            match.config.env.constrain_training,
        )
        if seat in match.setup.policy_seats:
            self._say_what_is_overridden(request)
        try:
            answer = await match.ask(seat, request.messages, options)
        except asyncio.CancelledError:
            if self._match.outwaited:
                self._fail(GaveUp(f"the harness gave up a call while {self._match.outwaited} was failing or down"))
            self._count(
                "calls_abandoned",
                "A harness left before its reply came. That selects against long replies: raise its timeout.",
            )
            raise
        except PromptTooLong as error:
            self._count("prompts_too_long", "A harness's prompt did not fit, and was refused. Raise max_token_length.")
            raise ApiError(400, str(error), param="messages", code=OVERFLOW) from None
        except NoTools as error:
            self.refused(refusal := ApiError(400, str(error), param="tools", code="unsupported_parameter"))
            raise refusal from None
        except TemplateRefused as error:
            refusal = ApiError(
                400, f"The model's chat template refuses these messages: {error.__cause__}", param="messages"
            )
            self.refused(refusal)
            raise refusal from None
        except Exception as error:
            self._fail(error)
            raise ApiError(502, "This call failed on the environment's side, and the match is over.") from None

        def delivered() -> None:
            try:
                self._match.delivered(answer)
                self.counts["tool_calls"] += len(call.tool_calls or ())
                self.counts["malformed_tool_calls"] += call.malformed_tool_call
            except Exception as error:  # A reply that was sent but not recorded would leave a hole in its row.
                self._fail(error)

        call = answer.call
        counts = call.prompt_tokens, call.reply_tokens
        return Completion(answer.text, answer.thinking, call.finish, *counts, call.tool_calls or ()), delivered

    def _say_what_is_overridden(self, request: Asked) -> None:
        say = self._harnesses.say_once
        if given := [*request.sampling, *request.constraints, *["max_tokens"] * bool(request.max_tokens)]:
            wins = "For trained seats, our sampling and max_reply_tokens win."
            say("overridden", logging.INFO, f"The harness asks for {', '.join(given)}. {wins}")
        if "response_format" in request.constraints and self._match.config.env.constrain_training:
            risk = "so the server's logprobs may differ from a trainer's, which knows nothing of that"
            say("constrained", logging.WARNING, f"constrain_training holds the policy to a schema, {risk}.")

    def refused(self, error: ApiError) -> None:
        self.refusals = [*dict.fromkeys([*self.refusals, str(error)])][-_MOST_REFUSALS_SHOWN:]
        self._count("calls_refused", f"A harness's request was refused: {error}")

    def _count(self, name: str, warning: str) -> None:
        self.counts[name] += 1
        self._harnesses.say_once(name, logging.WARNING, f"{warning} Such calls are counted in avg_{name}.")

    def _fail(self, error: Exception) -> None:
        if not self.failed.done():
            self.failed.set_result(error)
