"""Chromium, and where things are on its pages."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import program

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_BOXES = "(selector) => [...document.querySelectorAll(selector)].map((each) => each.getBoundingClientRect().toJSON())"

expect.set_options(timeout=20_000)


# Playwright runs an event loop in this thread, so it must be gone before another module's tests start.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_FLAGS)


def boxes(page, selector):
    """Found and measured in one step. `bounding_box` takes two, and gives None if the page redraws between them."""
    page.locator(selector).first.wait_for(state="attached")
    found = page.evaluate(_BOXES, selector)
    assert all(box["width"] or box["height"] for box in found), f"{selector} is hidden"
    return found
