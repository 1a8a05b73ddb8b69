"""Importing what only one of our extras installs."""

import importlib
from typing import Any

from proxy.errors import SetupError


def install_hint(extra: str) -> str:
    return f"In turnhall's folder, run: pip install '.[{extra}]'"


def import_extra(module: str, extra: str, needed_by: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(f"{needed_by} needs the `{extra}` extra ({error}). {install_hint(extra)}") from None
