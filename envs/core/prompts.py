"""A game's Jinja prompts. They are read once, so an edit cannot change a run half way."""

import hashlib
import json
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, TemplateSyntaxError

from proxy.calls import Message, Messages
from proxy.errors import SetupError

MAX_BYTES = 64 * 1024
_PREAMBLE = {"system.jinja": "system", "example_prompt.jinja": "user", "example_reply.jinja": "assistant"}
_DICT_ATTRIBUTES = frozenset(dir(dict))


class _Jinja(Environment):
    """A Jinja environment that looks up `a.b` in a dict faster."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up `obj.attribute` as Jinja does, but without the exception by which it reaches a dict's item."""
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        return super().getattr(obj, attribute)


class Prompts:
    """A game's compiled prompt templates: those that it ships in one style, with any that the user replaces."""

    def __init__(self, shipped: Path | None, overrides: Path | None = None, style: str = "compact") -> None:
        self._paths = {path.name: path for folder in _folders(shipped, style) for path in folder.glob("*.jinja")}
        if overrides and not shipped:
            raise SetupError("prompts_dir: this game has no templates to replace. Take it out.")
        if overrides and shipped:
            self._paths |= _overriding(overrides, shipped.name, sorted(self._paths))
        self._compile({name: _read(path) for name, path in sorted(self._paths.items())})

    def __getstate__(self) -> tuple[dict[str, Path], dict[str, str]]:
        return self._paths, self._sources

    def __setstate__(self, state: tuple[dict[str, Path], dict[str, str]]) -> None:
        self._paths, sources = state
        self._compile(sources)

    def _compile(self, sources: dict[str, str]) -> None:
        self._sources = sources
        self.hash = hashlib.sha256(json.dumps(sources).encode()).hexdigest()[:16]
        jinja = _Jinja(
            loader=FunctionLoader(lambda name: (sources[name], name, None) if name in sources else None),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        try:
            self._templates = {name: jinja.get_template(name) for name in sources}
        except TemplateSyntaxError as error:
            place = f"{self._paths[str(error.name)]}, line {error.lineno}"
            raise SetupError(f"{place}: {error.message} Correct the template.") from None
        for template in self._templates.values():
            template.globals = jinja.globals  # Every render and include copies them, and a ChainMap copies slowly.

    def wordings(
        self, constants: dict[str, object], variables: dict[str, object], variants: Iterable[dict[str, object]]
    ) -> Iterator[Messages]:
        """A wording for each variant: the system message and the worked example, unless empty, and the decision."""
        preamble = [
            Message(role=role, content=content)
            for name, role in _PREAMBLE.items()
            if name in self._templates and (content := self.render(name, constants))
        ]
        for variant in variants:
            prompt = self.render("decision.jinja", constants | variables | variant)
            yield [*preamble, Message(role="user", content=prompt)]

    def render(self, name: str, variables: dict[str, object]) -> str:
        try:
            return self._templates[name].render(variables).strip()
        except Exception as error:  # A template is the user's code, and can raise anything.
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in self._paths]
            place = f"{self._paths[frames[-1].filename]}, line {frames[-1].lineno}" if frames else self._paths[name]
            raise SetupError(
                f"{place}: {type(error).__name__}: {error}. Its variables are: {', '.join(variables)}."
            ) from None


def shedding(parts: Sequence[str]) -> list[dict[str, object]]:
    """The variants of a prompt that gives up its optional `parts` one by one, which templates know as `show`."""
    return [{"show": {part: index >= shed for index, part in enumerate(parts)}} for shed in range(len(parts) + 1)]


def _folders(shipped: Path | None, style: str) -> list[Path]:
    """The game's own folder is the compact style. Each other style is a folder in it, of the templates that differ."""
    if style == "compact":
        return [shipped] if shipped else []
    if not (shipped and (shipped / style).is_dir()):
        raise SetupError(f"prompt_style: this game has no {style} prompts. Take it out.")
    return [shipped, shipped / style]


def _overriding(folder: Path, game: str, known: list[str]) -> dict[str, Path]:
    """The user's templates in a prompts_dir, by name."""
    if (folder / game).is_dir():
        folder = folder / game
    # Editors and macOS leave hidden files beside the real ones.
    paths = {path.name: path for path in folder.glob("*.jinja*") if not path.name.startswith(".")}
    paths = {name: path for name, path in paths.items() if not name.endswith(("~", ".bak", ".orig"))}
    for name, path in paths.items():
        if name not in known and not name.startswith("_"):
            raise SetupError(
                f"{path} replaces no prompt. Name it one of {', '.join(known)}, "
                "or begin its name with _ if another template includes it."
            )
    if not paths:
        raise SetupError(f"prompts_dir: {folder} is no folder of prompts. It may hold {', '.join(known)}.")
    return paths


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SetupError(f"{path} is over {MAX_BYTES // 1024} KiB, too large for a prompt. Shorten it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check prompts_dir.") from None
