"""The examples in docs/guides/library.md, run as a notebook runs them."""

import ast
import re

import pytest

from tests.support.shared import ROOT


async def test_the_library_page(capsys):
    torch = pytest.importorskip("torch")
    cells, names = (
        re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "guides" / "library.md").read_text()),
        {"__name__": "page"},
    )

    async def run(cell):
        if waiting := eval(compile(cell, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names):
            await waiting

    assert len(cells[0].splitlines()) < 15
    await run(cells[0])
    for episode in names["episodes"]:
        (row,) = episode.rows["FRANCE"]
        with torch.no_grad():
            logits = names["model"](torch.tensor([row.ids])).logits[0, :-1]
        fresh = logits.log_softmax(-1)[range(len(logits)), row.ids[1:]] * torch.tensor(row.mask[1:])
        assert sum(row.mask) and fresh.tolist() == pytest.approx(row.logprobs[1:], abs=1e-3)
    for cell in cells[1:]:
        await run(cell)
    assert names["results"]["results"]["all"]["num_completed"] == len(names["matches"]) == 6
    assert names["match"].episode.void is None and "FRANCE S1901M" in capsys.readouterr().out
    assert [len(cohort) for cohort in names["cohorts"]] == [4, 4]
    assert [episode.record.players["EAST"] for episode in names["episodes"]] == ["first_card"] * 3
