"""`compare`: each evaluation against the first, on the matches that they share."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envs.cli.tables import label, print_table, with_interval
from envs.core.spec import GameSpec
from envs.evaluation.comparison import Pair, compare, paired
from envs.evaluation.corrections import corrections_between
from envs.evaluation.folder import EvaluationFolder
from envs.evaluation.identity import Identity, differences, rule_differences
from envs.evaluation.samples import Sample
from envs.run.monitor.console import printable
from proxy.errors import SetupError

log = logging.getLogger(__name__)


def compare_folders(spec: GameSpec[Any], paths: Sequence[Path]) -> None:
    first, *others = paths
    for path in paths:
        _warn_of_gaps(spec, path, _open(path)[1])
    # All are checked before any is printed.
    for path, pairs in [(path, comparable_pairs(spec, first, path)) for path in others]:
        overall = compare(pairs)
        rows = [
            [label(name), with_interval(name, *estimate, sign="+")]
            for name, estimate in overall.differences.items()
            if any(estimate) or name in ("avg_score", "win_rate")
        ]
        print_table(f"{overall.pairs} paired matches", ["", "difference [95% interval]"], rows)
        if overall.left_out:
            print(printable(f"Left out, since only one has them: {', '.join(map(label, overall.left_out))}."))
        print(printable(f"{path} against {first}, by score: {overall.verdict}."))
        lineups = list(dict.fromkeys(sample.lineup for sample, _ in pairs))
        for lineup in lineups if len(lineups) > 1 else ():
            own = compare([pair for pair in pairs if pair[0].lineup == lineup])
            score = with_interval("avg_score", *own.differences["avg_score"], sign="+")
            print(printable(f"  Against {lineup}: {score}, {own.verdict}."))
        print()


def _open(path: Path) -> tuple[Identity, list[Sample]]:
    folder = EvaluationFolder(path)
    identity = folder.identity() if path.is_dir() else None
    if identity is None:
        raise SetupError(f"{path} holds no evaluation. Name the data_dir_to_save_evals of an `evaluate` run.")
    return identity, folder.samples()


def _warn_of_gaps(spec: GameSpec[Any], path: Path, samples: Sequence[Sample]) -> None:
    if not EvaluationFolder(path).is_complete():
        log.warning("%s is incomplete. The matches that end first are the short ones, which can bias a verdict.", path)
    if caveat := spec.caveat(EvaluationFolder(path).overall_results()):
        log.warning("In %s %s.", path, caveat)
    if voids := sum(sample.status == "void" for sample in samples):
        log.warning("%s has %d void match(es) of %d, which are left out.", path, voids, len(samples))


def comparable_pairs(spec: GameSpec[Any], first: Path, second: Path) -> list[Pair]:
    """The matches that two evaluations share. Raises SetupError if the two cannot be compared."""
    opened = {path: _open(path) for path in (first, second)}
    (old, old_samples), (new, new_samples) = opened[first], opened[second]
    if unlike := rule_differences(spec, old, new):
        raise SetupError(
            f"{first} and {second} were scored by different rules: {'; '.join(unlike)}. Evaluate both alike."
        )
    shared = old.opponents.keys() & new.opponents.keys()
    unlike = [text for name in sorted(shared) for text in differences(name, old.opponents[name], new.opponents[name])]
    if not shared:
        unlike = [*differences("the line-up", list(old.opponents), list(new.opponents))]
    if unlike:
        raise SetupError(f"{first} and {second} had different opponents: {'; '.join(unlike)}. Evaluate both alike.")
    if not (pairs := paired(old_samples, new_samples)):
        why = "; ".join(differences("", old.schedule, new.schedule)) or "one has too few finished matches"
        raise SetupError(f"{first} and {second} have no match in common: {why}. Evaluate both with one seed and seats.")
    older, newer = sorted((first, second), key=lambda path: opened[path][0].revision)
    for change in corrections_between(opened[older][0], EvaluationFolder(older), opened[newer][0]):
        log.warning(
            "%s was played before a correction, and %s after it: %s. Part of any difference may be due to that, "
            "so evaluate the older one again.",
            *(older, newer, change),
        )
    return pairs
