"""What the checks found, as a table."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from rich.table import Table
from rich.text import Text

from envs.run.monitor.console import printable

Verdict = Literal["ok", "warn", "FAIL"]

_STYLES = {"ok": "green", "warn": "yellow", "FAIL": "bold red"}


class Finding(NamedTuple):
    """The result of one check."""

    subject: str
    check: str
    verdict: Verdict
    # For a warning or a failure, it ends with the fix.
    detail: str


def as_table(findings: Iterable[Finding]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("Check", no_wrap=True)
    table.add_column("", no_wrap=True)
    table.add_column("What was found, and the fix", overflow="fold")
    subject = None
    for finding in findings:
        if finding.subject != subject:
            subject = finding.subject
            table.add_row()
            table.add_row("", "", Text(printable(subject), style="bold"))
        verdict = Text(finding.verdict, style=_STYLES[finding.verdict])
        table.add_row(finding.check, verdict, Text(printable(finding.detail)))
    return table
