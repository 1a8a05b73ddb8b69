"""Whether the engine that we were written for is installed."""

from envs.core.extras import import_extra, install_hint
from proxy.errors import SetupError

# The package's hash of its own rules. Ours follow them cell for cell, and so do records and snapshots.
ENGINE_HASH = "679481f8fede2383"


def require_engine() -> None:
    papersseum = import_extra("papersseum", "papersseum", "papersseum")
    if (found := getattr(papersseum, "ENGINE_HASH", "unknown")) != ENGINE_HASH:
        raise SetupError(
            f"The papersseum package has engine {found}, and this release plays on {ENGINE_HASH}. "
            + install_hint("papersseum")
        )
