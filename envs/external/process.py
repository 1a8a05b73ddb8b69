"""Running a harness: its arguments, its environment, and its end."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from envs.core.config.schema import Config
from envs.rollout_server.headers import TOKEN_VARIABLE
from proxy.errors import SetupError

OUTPUT = "output.log"
# The statuses with which a shell says that a program cannot be run.
CANNOT_RUN = (126, 127)

_PLACEHOLDER = re.compile(r"\{(seed|base_url|api_key|dir|cwd)\}")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jl", ".jar")
_ROUTES_CALLS = re.compile(
    r"OPENAI_(\w+_)?(KEYS?|TOKEN|SECRET|URL|BASE|HOST|ENDPOINT|PROXY|HEADERS|ORG_ID|ORGANIZATION|PROJECT(_ID)?)"
    r"|OPENAI_API_(TYPE|VERSION)"
)
_ROUTES_ANTHROPIC = re.compile(r"ANTHROPIC_(AUTH_TOKEN|CUSTOM_HEADERS)")
# A harness names itself to the reaper before it starts. If we did that afterwards, a kill in between would orphan it.
_ANNOUNCED = ("/bin/sh", "-c", '(echo $$ >&0); exec "$@" </dev/null', "turnhall")
_GRACE_SECONDS = 2
_TAIL_BYTES, _TAIL_LINES = 4000, 20
# Shorter keys are placeholders such as "x", which half the environment would match.
_SHORTEST_REAL_KEY = 8


def check_command(command: Sequence[str]) -> None:
    if not command:
        raise SetupError("env.command: no harness is given. Write it as a list, such as [python, harness.py].")
    if shutil.which(os.path.expanduser(command[0])) is None:  # noqa: PTH111 - a Path would drop a leading ./
        raise SetupError(f"env.command: {command[0]!r} is no program on PATH and no executable file. Check its name.")


def arguments_for(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """The harness's command line, with its placeholders filled in.

    The harness runs in a folder of its own, so its program and its script get their whole paths. No other argument
    does: one that names an output would make every match write to the same file.
    """
    words = list(command)
    script = next((at for at, word in enumerate(words) if at and word.endswith(_SCRIPTS)), None)
    for at in (0 if os.sep in words[0] else None, script):
        if at is not None and os.path.isfile(path := os.path.expanduser(words[at])):  # noqa: PTH111, PTH113 - any text
            words[at] = str(Path(path).absolute())
    return [_PLACEHOLDER.sub(lambda name: values[name[1]], word) for word in words]


def environment_for(config: Config[Any], own: Mapping[str, str]) -> dict[str, str]:
    """The harness's environment variables: ours, with `own` added.

    Left out are every key that we hold, and any variable that could send its calls elsewhere or under another account.
    """
    keys = set()
    entries = [*config.openai, *(entry for replicas in config.models.values() for entry in replicas)]
    for entry in entries:
        with suppress(SetupError):
            keys.add(entry.read_key())
    withheld = {"WANDB_API_KEY", TOKEN_VARIABLE, *(entry.api_key_env for entry in entries)}
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not (_ROUTES_CALLS.fullmatch(name) or name in withheld)
        and not ("ANTHROPIC_API_KEY" in own and _ROUTES_ANTHROPIC.match(name))
        and not any(key in value if len(key) >= _SHORTEST_REAL_KEY else key and key == value for key in keys)
    }
    bypass = ",".join(filter(None, [inherited.get("no_proxy") or inherited.get("NO_PROXY"), "127.0.0.1"]))
    # OpenAI's Agents SDK would upload every conversation to OpenAI.
    inherited.setdefault("OPENAI_AGENTS_DISABLE_TRACING", "1")
    # Unbuffered, or a Python harness that is killed leaves an empty log.
    return {**inherited, "PYTHONUNBUFFERED": "1", "NO_PROXY": bypass, "no_proxy": bypass, **own}


def end_of_output(folder: Path) -> str:
    """The last lines that a harness wrote, each marked as its own and with nothing that a terminal would obey."""
    try:
        with (folder / OUTPUT).open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = output.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
    except OSError:
        return ""
    return "".join(f"\n  | {''.join(char if char.isprintable() else ' ' for char in line)}" for line in lines)


@contextmanager
def reaper() -> Iterator[IO[bytes]]:
    """Run the reaper, and give its input."""
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as process:
        assert process.stdin
        yield process.stdin


@asynccontextmanager
async def running(
    arguments: Sequence[str], folder: Path, environment: Mapping[str, str], to_reaper: IO[bytes]
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run a harness. On leaving, its whole process group is ended, also where the harness itself has exited."""
    with (folder / OUTPUT).open("wb") as output:
        try:
            process = await asyncio.create_subprocess_exec(
                *_ANNOUNCED,
                *arguments,
                cwd=folder,
                env=environment,
                stdin=to_reaper,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise SetupError(
                f"env.command: cannot run {arguments[0]!r} ({error}). Check that it runs by hand."
            ) from None

    def send(number: int = signal.SIGKILL) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)

    try:
        yield process
    finally:
        try:
            send(signal.SIGTERM)
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
        finally:
            send()
            with suppress(OSError, ValueError):
                to_reaper.write(b"%d\n" % -process.pid)
        await process.wait()
