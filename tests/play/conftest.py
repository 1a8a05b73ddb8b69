import pytest

from tests.play.commands import Play
from tests.play.pages import LAPTOP
from tests.support.screen import browser  # noqa: F401 - a fixture


@pytest.fixture
def play(started):
    return lambda game, *flags: started(Play(game, *flags))


@pytest.fixture
def visit(browser):  # noqa: F811
    """Opens a match's page, each time in another tab of one browser. No script may fail, or be blocked."""
    contexts, complaints = [], []

    def open_tab(match, screen=LAPTOP):
        if not contexts:
            contexts.append(browser.new_context(**screen))
        page = contexts[0].new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda said: "Failed to load resource" in said.text or complaints.append(said.text))
        page.goto(match.url)
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert complaints == []
