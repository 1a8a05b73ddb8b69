"""Importing what a user names as my_module:name."""

import ast
import hashlib
import importlib
import inspect
import sys
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from proxy.errors import SetupError


def import_named(setting: str, name: str, example: str) -> object:
    module, _, attribute = name.partition(":")
    # Last, so that a file of the user's cannot hide an installed package.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:  # Importing runs the user's code.
        raise SetupError(
            f"{setting}: cannot import {name} ({type(error).__name__}: {error}). "
            f"Write it as my_module:{example}, with my_module.py in this folder or on PYTHONPATH."
        ) from None


def import_function(setting: str, name: str) -> Callable[..., Any]:
    function = import_named(setting, name, "function")
    if not callable(function):
        raise SetupError(f"{setting}: {name} is not a function. Name one.")
    return function


def name_of(function: object) -> str:
    """A function's my_module:name, or that of a callable object's class."""
    function = getattr(function, "func", function)  # A partial.
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def code_digest(function: object) -> str | None:
    """A digest of a function's code, less comments and layout; None where its source cannot be found.

    It covers the whole module, with the constants and helpers there. A script or a notebook holds much else, and so
    there it covers the function alone.
    """
    bound = [*function.args, *function.keywords.values()] if isinstance(function, partial) else []
    function = getattr(function, "func", function)
    owner: Any = function if inspect.isroutine(function) else type(function)
    module = inspect.getmodule(owner)
    try:
        source = inspect.getsource(module if module and module.__name__ != "__main__" else owner)
        code = ast.unparse(ast.parse(textwrap.dedent(source)))
    except (OSError, TypeError, SyntaxError):
        return None
    code += repr([each for each in bound if isinstance(each, str | int | float)])  # A partial's arguments.
    return hashlib.sha256(code.encode()).hexdigest()[:16]
