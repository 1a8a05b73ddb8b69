"""How the server says no."""

from http import HTTPStatus


class Refusal(Exception):
    """A request that is turned down whole, having changed nothing. Its message names the cause and the fix."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class CannotStart(Exception):
    """The flags, or the stored queue, keep the server from starting. Its message names the cause and the fix."""
