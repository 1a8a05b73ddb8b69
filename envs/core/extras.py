"""Importing what only one of our extras installs."""

import importlib
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from packaging.requirements import Requirement

from proxy.errors import SetupError


class MissingExtra(SetupError, ImportError):
    """A package that an adapter needs is missing, or is of another version."""


def install_hint(extra: str) -> str:
    return f"In turnhall's folder, run pip install '.[{extra}]'; or add [{extra}] to its wheel's name."


def import_extra(module: str, extra: str, needed_by: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(f"{needed_by} needs the `{extra}` extra ({error}). {install_hint(extra)}") from None


def require(requirement: str, extra: str) -> None:
    """Check that a trainer is installed at a version that our adapter was made for, such as "trl>=1.20,<1.21"."""
    wanted = Requirement(requirement)
    try:
        found = f"{wanted.name} {(installed := version(wanted.name))} is installed"
        if wanted.specifier.contains(installed, prereleases=True):
            return
    except PackageNotFoundError:
        found = f"{wanted.name} is not installed"
    raise MissingExtra(f"This needs {requirement}, and {found}. {install_hint(extra)}")
