"""The games, prompts, configs and examples that ship with the project."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries them inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent

PROMPTS = _ROOT / "prompts"
CONFIGS = _ROOT / "configs"
EXAMPLES = _ROOT / "examples"
GAMES = sorted(path.parent.name for path in _PACKAGE.glob("*/__main__.py") if path.with_name("spec.py").exists())


def shipped_configs(game: str) -> dict[str, Path]:
    return {path.stem.removeprefix(f"{game}-"): path for path in sorted(CONFIGS.glob(f"{game}-*.yaml"))}


def config_path(game: str, name: str) -> Path:
    """The file of that name, or else the game's shipped config of that name."""
    path = Path(name).expanduser()
    return path if path.is_file() else shipped_configs(game).get(name, path)
