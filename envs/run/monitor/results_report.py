"""The results of evaluations and tournaments in W&B."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from envs.core.config.schema import Config
from envs.evaluation.samples import Sample
from envs.run.monitor.tracker import CHECKPOINT, Tracker

_MATCH_COLUMNS = ("match_id", "seed", "seat", "lineup", "status", "score")


def log_metrics(tracker: Tracker, metrics: Mapping[str, Any], samples: Sequence[Sample], step: int) -> None:
    prefix = f"{metrics['game']}_eval"
    row: dict[str, Any] = {CHECKPOINT: step, f"{prefix}/complete": int(metrics["complete"])}
    for part, values in [*metrics["results"].items(), ("models", metrics["models"])]:
        place = prefix if part == "all" else f"{prefix}/{part.replace(':', '/', 1)}"
        row |= {f"{place}/{name}": value for name, value in values.items() if value is not None}
    if metrics["steps"]:
        row[f"{prefix}/first_step"], row[f"{prefix}/last_step"] = metrics["steps"]
    matches = [[*(getattr(s, name) for name in _MATCH_COLUMNS), s.measures.get("win_rate")] for s in samples]
    tracker.log(step, row | {f"{prefix}/matches": tracker.table((*_MATCH_COLUMNS, "won"), matches)})


def log_standings(tracker: Tracker, standings: Mapping[str, Any]) -> None:
    prefix, ratings, measures = f"{standings['game']}_tournament", standings["ratings"], standings["measures"]
    figures = {name: ratings[name] | measures[name] for name in ratings}
    columns = list({column: None for own in figures.values() for column in own})
    shares = [
        [name, *(met[other]["ahead_share"] if other in met else None for other in ratings)]
        for name, met in standings["cross_play"].items()
    ]
    row = {f"{prefix}/{name}/{column}": value for name, own in figures.items() for column, value in own.items()}
    row[f"{prefix}/ratings"] = tracker.table(
        ["entrant", *columns], [[name, *map(own.get, columns)] for name, own in figures.items()]
    )
    row[f"{prefix}/cross_play"] = tracker.table(["entrant", *(f"against {name}" for name in ratings)], shares)
    tracker.log(0, row)


def log_as_a_run(name: str, config: Config[Any], job: str, prompts_hash: str, log: Callable[[Tracker], None]) -> bool:
    """Log results that stand by themselves as a W&B run, and say if that worked. It blocks for seconds."""
    tracker = Tracker()
    tracker.start(config, name=name, job=job, prompts_hash=prompts_hash)
    log(tracker)
    tracker.finish()
    return tracker.has_logged
