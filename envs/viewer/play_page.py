"""The page on which a person plays. It holds nothing of a match: its script asks the server for that."""

from typing import NamedTuple

from markupsafe import Markup

from envs.core.controls import Controls
from envs.viewer.pages import render, script_hash, template_text

_POLICY = (
    "default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class PlayPage(NamedTuple):
    """The page, and the Content-Security-Policy under which it runs no other script and calls no other server."""

    html: str
    policy: str


def play_page(game: str, controls: Controls | None) -> PlayPage:
    panel = controls.script() if controls else template_text("play_text.js")
    # In blocks of their own, so that no name in one clashes with a name in another.
    code = f"{template_text('dom.js')}{{\n{template_text('play.js')}{{\n{panel}\n}}}}"
    shared = controls.shared_markup() if controls else ""
    html = render("play.html", game=game, code=Markup(code), shared=Markup(shared))
    return PlayPage(html, _POLICY.format(digest=script_hash(code)))
