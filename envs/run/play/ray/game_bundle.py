"""What a worker needs before its first job. It may be on a machine that has none of the user's files."""

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from envs.core.config.schema import for_game
from envs.run.play.runner import MatchRunner
from proxy.errors import SetupError

PACKAGE_ROOT = Path(__file__).parents[4]
_PACKAGES = ("envs", "proxy", "turnhall")


@dataclass(frozen=True)
class GameBundle:
    """A game packed for a worker: its spec, settings and prompts, and the user's modules that they need."""

    code_digest: str
    working_folder: Path
    # The user's home folder, where we started Ray ourselves and so gave it another.
    home: str | None
    # The source of the user's modules, by the folder that they are imported from, and their path in it.
    modules: dict[Path, dict[Path, bytes]]
    # The spec, settings, prompts and any imitating model's template. Pickled apart, since they may need those modules.
    game: bytes

    @classmethod
    def of(cls, runner: MatchRunner, pickler: Any) -> "GameBundle":
        env = runner.env
        spec = replace(runner.spec, commands={}, drawing=None, controls=None)
        pupils = [runner.teacher.template] if runner.teacher else []
        try:
            game = pickler.dumps((spec, env, runner.styles, pupils))
        except Exception as error:  # A user's game can hold anything.
            raise SetupError(
                f"The game cannot be sent to a worker ({error}). Move it out of the script that is run, "
                "into a module that the script imports."
            ) from None
        home = None if env.ray_address else str(Path.home())
        return cls(_code_digest(), Path.cwd(), home, _user_modules(), game)

    def unpack(self, pickler: Any) -> MatchRunner:
        """On a worker: make the user's modules importable, get the engine ready, and build the match runner."""
        if self.code_digest != _code_digest():
            raise SetupError(f"{PACKAGE_ROOT} has other code than this run. Install the same turnhall on every node.")
        if self.home:
            os.environ["HOME"] = self.home
        with suppress(OSError):
            os.chdir(self.working_folder)
        for folder, sources in self.modules.items():
            _make_importable(folder, sources)
        spec, env, styles, pupils = pickler.loads(self.game)
        spec.prepare(for_game(env))
        runner = MatchRunner(spec, env, styles)
        for pupil in pupils:
            runner.teach(pupil)
        return runner


def _code_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(path for package in _PACKAGES for path in (PACKAGE_ROOT / package).rglob("[!.]*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _user_modules() -> dict[Path, dict[Path, bytes]]:
    """The source of the user's modules, such as a reward, a scorer or a game.

    They are those loaded so far from the working folder, the script's folder or PYTHONPATH.
    """
    own = [Path.cwd(), Path(sys.argv[0]).parent, *map(Path, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    folders = {folder.resolve() for folder in own}
    modules: dict[Path, dict[Path, bytes]] = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or not file.endswith(".py") or name.split(".")[0] in (*_PACKAGES, "__main__"):
            continue
        path = Path(file).absolute()
        depth = name.count(".") + (path.name == "__init__.py")
        if depth < len(path.parents) and (folder := path.parents[depth]).resolve() in folders:
            modules.setdefault(folder, {})[path.relative_to(folder)] = path.read_bytes()
    return modules


def _make_importable(folder: Path, sources: dict[Path, bytes]) -> None:
    """Put the user's modules on the path, as a copy or in place.

    They stay in place where this machine has the very same files, so that they find the data beside them.
    """
    with suppress(OSError):
        if all((folder / path).read_bytes() == source for path, source in sources.items()):
            sys.path.append(str(folder))
            return
    copy = Path(tempfile.mkdtemp(prefix="turnhall-modules-"))
    for path, source in sources.items():
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        (copy / path).write_bytes(source)
    sys.path.insert(0, str(copy))
