"""Results as tables on standard output."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from envs.run.monitor.console import printable

_LOG_WIDTH = 200
_BY_SLICE = ("avg_score", "win_rate", "invalid_share")


def stdout_console() -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(title=Text(printable(title), style="bold"), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    table.min_width = len(title)  # Or a narrow table would fold its title.
    for index, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    stdout_console().print(table)


def with_interval(metric: str, mean: float | None, low: float | None, high: float | None, *, sign: str = "") -> str:
    if mean is None:
        return "-"
    is_large = metric == "rating" or abs(mean) >= 100
    form = sign + (".0%" if metric.endswith(("_rate", "_share")) else ",.0f" if is_large else ".2f")
    if form.endswith(".2f") and max(abs(mean), abs(low or 0), abs(high or 0)) < 1:
        form = sign + ".3f"
    return f"{mean:{form}}" + ("" if low is None or high is None or low == high else f" [{low:{form}}, {high:{form}}]")


def label(metric: str) -> str:
    return metric.removeprefix("avg_").replace("_", " ")


def print_results(metrics: Mapping[str, Any]) -> None:
    def cell(values: Mapping[str, Any], name: str) -> str:
        return with_interval(name, values.get(name), values.get(f"{name}_low"), values.get(f"{name}_high"))

    results, overall = metrics["results"], metrics["results"]["all"]
    kinds = [name.partition(":")[0] for name in results]
    slices = [name for name, kind in zip(results, kinds, strict=True) if kinds.count(kind) > 1]
    if slices:
        rows = [
            [name, str(results[name]["num_completed"]), *(cell(results[name], m) for m in _BY_SLICE)] for name in slices
        ]
        print_table("By seat and line-up", ["", "matches", *map(label, _BY_SLICE)], rows)
    names = [name.removesuffix("_low") for name in overall if name.endswith("_low")]
    # Bots use no tokens and most models cost nothing.
    shown = [name for name in names if overall[name] or not name.endswith(("tokens", "cost"))]
    title = f"{metrics['config_general']['model_name']}: {overall['num_completed']} matches, {overall['num_void']} void"
    print_table(title, ["", "      mean [95% interval]"], [[label(name), cell(overall, name)] for name in shown])
    if worst := metrics.get("worst_decisions"):
        rows = [[each["match_id"], each["seat"], each["turn"], f"{each['loss']:.2f}"] for each in worst[:5]]
        print_table("Worst decisions, which `replay` shows", ["match", "seat", "turn", "value lost"], rows)
