"""An outside harness, as it is handed to the commands."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager

from envs.core.driven_match import Driver
from envs.core.game import Reading
from envs.core.importing import import_function
from envs.core.spec import GameSpec
from envs.external.config import ExternalConfig
from envs.external.process import check_command
from proxy.calls import Message, Messages


class _Greeting:
    """A stand-in for a decision in the checks of an endpoint, since a harness's prompts are not known ahead."""

    view = None

    def prompts(self) -> Iterator[Messages]:
        yield [Message(role="user", content="Say hello in one sentence.")]

    def read(self, reply: str) -> Reading[str]:
        return Reading(reply, faults=int(not reply.strip()))

    def write(self, action: str) -> str:
        return action


def _prepare(env: ExternalConfig) -> None:
    check_command(env.command)
    if env.scorer:
        import_function("scorer", env.scorer)


def _open_driver() -> AbstractAsyncContextManager[Driver]:
    from envs.external.harness import open_driver

    return open_driver()


SPEC = GameSpec(
    name="external",
    summary="Train and evaluate through any program that calls an OpenAI-compatible API.",
    seats=(),
    config=ExternalConfig,
    bots={},
    driver=_open_driver,
    largest_decisions=lambda config, prompts: [_Greeting()],
    prepare=_prepare,
    operational_settings=("match_timeout", "harness_dir", "keep_harness_dirs"),
)
