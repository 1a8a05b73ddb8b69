"""All that passes between a run and a worker once it has started."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from envs.run.play.executor import Load
from envs.run.play.jobs import Job
from proxy.endpoint import Endpoint
from proxy.routing.expected import Expected

HEARTBEAT_SECONDS = 0.5


@dataclass(frozen=True)
class PoolPlan:
    """One of the run's pools, as plain data. Its endpoints hold their keys, which a worker could not look up."""

    name: str
    endpoints: tuple[Endpoint, ...]
    wants_ids: bool
    # Less its template, which goes by number.
    expected: Expected
    template: int | None
    adapters: tuple[str | None, ...]


@dataclass(frozen=True)
class ModelPlan:
    """A `Model` as plain data, with its pool and its template by number."""

    pool: int
    template: int | None
    settings: dict[str, Any]


@dataclass(frozen=True)
class ModelSetPlan:
    """A `ModelSet` as plain data."""

    config: dict[str, Any]
    models: dict[str, ModelPlan]


@dataclass(frozen=True)
class PoolUpdate:
    """What a worker is told with each batch: the run's pools, each job's models, and how much it may spend.

    It holds keys, so it travels apart from the batch, which Ray may spill to disk where it is large.
    """

    # By number. None where the pools are as before.
    pools: dict[int, PoolPlan] | None
    # By the number of the first job that they hold for. They hold until another job's are given.
    model_sets: dict[int, ModelSetPlan]
    # The most that this worker may have spent. When `spent_out` is false, more is to come.
    allowance: float | None
    spent_out: bool


@dataclass
class JobBatch:
    """The jobs that a worker is to start and those that it is to cancel, by number."""

    jobs: dict[int, Job[Any]] = field(default_factory=dict)
    cancelled: list[int] = field(default_factory=list)
    # The chat templates that the worker has not had yet, pickled.
    templates: dict[int, bytes] = field(default_factory=dict)


# A method of Disk, with its arguments.
Write = tuple[Literal["create", "append", "cut_back"], str, Any]


@dataclass(frozen=True)
class Heartbeat:
    """A worker's report of what has happened since its last.

    One channel carries it all, so a job's writes come before its result.
    """

    writes: list[Write]
    results: dict[int, Any]
    errors: dict[int, BaseException]
    logs: list[tuple[int, str]]
    counts: Counter[str]
    # What this actor has spent in all, and not only since the last heartbeat.
    spent: float
    # The allowance that it has last heard of.
    allowance: float
    load: Load
