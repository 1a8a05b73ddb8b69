"""What holds for the manual as a whole."""

import os
import re
import subprocess
import sys

import pytest

from tests.manual.settings_page import settings_page
from tests.support.shared import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def links(page):
    targets = [target.partition("#") for target in re.findall(r"\]\((?!http)([^)\s]+)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors(page):
    return {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in re.findall(r"(?m)^#+ (.+)", prose(page))}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {to for to, _ in links(README)}


def test_the_settings_page_is_the_schema_s():
    page = ROOT / "docs" / "reference" / "settings.md"
    if os.environ.get("TURNHALL_UPDATE_GOLDEN"):
        page.write_text(settings_page())
    assert page.read_text() == settings_page()


def test_the_files_that_the_architecture_page_names_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "reference" / "architecture.md").read_text())
    assert named and [name for name in named if not ((ROOT / name).exists() or (ROOT / "envs" / name).exists())] == []


def test_the_readme_s_python_runs():
    (program,) = re.findall(r"(?s)```python\n(.*?)```", README.read_text())
    assert subprocess.check_output([sys.executable, "-c", program], text=True).count("'FRANCE'") == 4
