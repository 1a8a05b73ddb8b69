"""The leaderboard and the curve of checkpoints, in Chromium."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from envs.cli.checkpoints import checkpoints
from envs.cli.tournament import tournament
from envs.diplomacy.spec import SPEC
from envs.viewer.curve import write_curve
from tests.support.runs import load
from tests.support.screen import (
    boxes,
    browser,  # noqa: F401 - a fixture
)

ODD = '<em id="parsed">' + "a/long-name" * 6


def opened(browser, width, command, name, **settings):  # noqa: F811
    config = load((), data_dir_to_save_evals="out", **settings).config
    with ThreadPoolExecutor() as thread:  # Playwright has this thread's event loop.
        assert thread.submit(asyncio.run, command(SPEC, config)).result() == 0
    page = browser.new_page(viewport={"width": width, "height": 657}, offline=True)
    page.goto(Path("out", name).resolve().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == width
    expect(page.locator("#parsed")).to_have_count(0)
    return page


@pytest.mark.parametrize("width", [1366, 390])
def test_a_cell_of_the_leaderboard_leads_to_its_matches_and_back(browser, fake, width):  # noqa: F811
    settings = {"entrants": ["dumbbot", "hold", ODD], "models": {ODD: fake("openai").entry()}, "tournament_matches": 7}
    page = opened(browser, width, tournament, "leaderboard.html", **settings)
    expect(page.locator("#ratings")).to_contain_text(ODD)
    assert max(cell["width"] for cell in boxes(page, "#cross-play th, #measures th")) < width / 3
    expect(page.locator(".meetings:visible")).to_have_count(0)
    page.locator("#cross-play tr", has=page.get_by_text("hold", exact=True)).last.get_by_role("link").first.click()
    expect(page.locator(".meetings:visible h3")).to_have_text("dumbbot and hold")
    expect(page.locator(".meetings:visible a")).to_have_count(7)
    page.locator(".meetings:visible a").first.click()
    expect(page.locator(".board .unit")).to_have_count(22)
    page.locator("header a").first.click()
    expect(page.locator("h1")).to_have_text("Diplomacy leaderboard")


@pytest.mark.parametrize("width", [1366, 390])
def test_the_curve_puts_a_higher_score_higher(browser, fake, width):  # noqa: F811
    settings = {"checkpoints": ["hold", "dumbbot", ODD], "models": {ODD: fake("openai").entry()}, "eval_episodes": 6}
    page = opened(browser, width, checkpoints, "curve.html", **settings)
    hold, dumbbot, _ = boxes(page, "circle")
    assert hold["x"] < dumbbot["x"] and hold["y"] > dumbbot["y"]
    expect(page.locator("tr", has_text="dumbbot")).to_contain_text("better")


def test_the_names_under_the_curve_do_not_overlap(browser):  # noqa: F811
    results = {"avg_score": 1, "avg_score_low": 0, "avg_score_high": 2}
    steps = {"base": 0, "step_3": 3, "step_50": 50, "step_55": 55, "my-long-run-step_100": 100}
    listed = [{"name": name, "step": step, "results": results} for name, step in steps.items()]
    page = browser.new_page(viewport={"width": 390, "height": 657}, offline=True)
    page.goto(write_curve(Path("out"), {"game": "g", "checkpoints": listed}, [], []).resolve().as_uri())
    labels = 'text[text-anchor="middle"]'
    expect(page.locator(labels)).to_have_text(["base", "step_50", "…un-step_100"])
    assert all(one["right"] < other["left"] for one, other in itertools.pairwise(boxes(page, labels)))
