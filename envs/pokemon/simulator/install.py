"""Finding Node, and putting the pinned simulator in the user's cache."""

import json
import logging
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from envs.core.extras import import_extra
from proxy.errors import SetupError

log = logging.getLogger(__name__)

# Indirect packages too: another release of any of them could play the same seed differently.
PACKAGES = {
    "@pkmn/sim": "0.10.11",
    "@pkmn/randoms": "0.10.6",
    "@pkmn/sets": "5.2.0",
    "@pkmn/streams": "1.1.0",
    "@pkmn/types": "4.0.0",
    "ts-chacha20": "1.2.0",
}
OLDEST_NODE = 18
_GET_NODE = f"Install Node.js {OLDEST_NODE} or later, with npm, from nodejs.org or your package manager."
_NPM_FLAGS = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--loglevel=error")
_NPM_SECONDS = 300


@dataclass(frozen=True)
class Installation:
    """Where the Node executable and the simulator's packages are."""

    node: str
    modules: Path


def ensure_installed() -> Installation:
    node, folder = _find_node(), packages_folder()
    if not _is_whole(folder):
        try:
            _install(folder)
        except OSError as error:
            raise SetupError(
                f"Cannot install the simulator in {folder}: {error.strerror}. "
                "Set TURNHALL_CACHE to a folder that you can write to."
            ) from None
    return Installation(node, folder / "node_modules")


def packages_folder() -> Path:
    user_cache_path = import_extra("platformdirs", "pokemon", "Pokémon").user_cache_path
    cache = Path(os.environ.get("TURNHALL_CACHE") or user_cache_path("turnhall")).expanduser().absolute()
    return cache / f"pkmn-{PACKAGES['@pkmn/sim']}-{zlib.crc32(json.dumps(PACKAGES).encode()):08x}"


def _find_node() -> str:
    if (node := shutil.which("node")) is None:
        raise SetupError(f"Pokémon's simulator runs on Node.js, and there is no `node` on PATH. {_GET_NODE}")
    try:
        version = subprocess.run([node, "--version"], capture_output=True, text=True, timeout=60).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        version = ""
    if not (major := re.match(r"v(\d+)\.", version)):
        raise SetupError(f"`{node} --version` gives no version, so it is no working Node.js. {_GET_NODE}")
    if int(major[1]) < OLDEST_NODE:
        raise SetupError(f"{node} is Node.js {version}, which is too old for the simulator. {_GET_NODE}")
    return node


def _is_whole(folder: Path) -> bool:
    return all((folder / "node_modules" / name / "package.json").is_file() for name in PACKAGES)


def _install(folder: Path) -> None:
    """Installs the packages in `folder` with npm.

    They are put beside it and then renamed, so that neither an interruption nor a second run leaves half of them.
    """
    if (npm := shutil.which("npm")) is None:
        raise SetupError(f"The simulator is installed with npm, and there is no `npm` on PATH. {_GET_NODE}")
    log.info("First use: installing the Pokémon simulator (@pkmn/sim, about 55 MB) with npm into %s", folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".installing-") as scratch:
        draft = Path(scratch, "packages")
        draft.mkdir()
        (draft / "package.json").write_text(json.dumps({"private": True, "dependencies": PACKAGES}))
        if (complaint := _run_npm(npm, draft)) is not None:
            raise SetupError(
                f"npm could not install the simulator: {complaint}\nCheck your network and `npm config get registry`, "
                f"then run this again. With no network, copy {folder.name} from another machine to {folder.parent}."
            )
        if folder.exists() and not _is_whole(folder):
            shutil.rmtree(folder)
        try:
            draft.rename(folder)
        except OSError:
            if not _is_whole(folder):
                raise


def _run_npm(npm: str, folder: Path) -> str | None:
    """Runs `npm install`, and returns what went wrong, if anything."""
    command = [npm, "install", "--prefix", str(folder), *_NPM_FLAGS]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", timeout=_NPM_SECONDS)
    except subprocess.TimeoutExpired:
        return f"it did not finish in {_NPM_SECONDS} s."
    if done.returncode == 0 and _is_whole(folder):
        return None
    return " ".join(done.stderr.split())[:400] or f"it ended with status {done.returncode} and packages missing."
