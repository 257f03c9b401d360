"""Describes what happened in one run, in a size that does not depend on how many tasks or stages it had.

Times are in milliseconds and sizes are in bytes, as Spark reports them. Points in time count from the Unix epoch.
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

Source = Literal["EventLog", "Rest"]


class TaskMetrics(NamedTuple):
    """Holds sums over task attempts. Failed and speculative attempts count too."""

    tasks: int = 0
    task_time: float = 0
    """This is the time spent deserialising and running the tasks."""
    gc_time: float = 0
    input_bytes: float = 0
    input_records: int = 0
    output_bytes: float = 0
    output_records: int = 0
    shuffle_read_bytes: float = 0
    shuffle_write_bytes: float = 0
    shuffle_write_records: int = 0
    spill_bytes: float = 0
    """This is the size on disk of what was spilled."""

    def plus(self, other: "TaskMetrics") -> "TaskMetrics":
        return TaskMetrics(*map(operator.add, self, other))


class Quantiles(NamedTuple):
    min: float
    p25: float
    median: float
    p75: float
    p95: float
    max: float


QUANTILE_LEVELS = Quantiles(0.0, 0.25, 0.5, 0.75, 0.95, 1.0)


@dataclass(frozen=True)
class Stage:
    """Describes one attempt of a stage that Spark submitted. Skipped stages do not appear in a profile."""

    id: int
    attempt: int = 0
    name: str = ""
    """The job chooses this text, so it must not be stored in a resource."""
    parents: tuple[int, ...] | None = None
    """These are the ids of the stages that wrote the shuffles it depends on. The REST API does not report them."""
    query: int | None = None
    """This is the id of the SQL execution that it belongs to. The REST API does not report it."""
    start: float | None = None
    end: float | None = None
    metrics: TaskMetrics = TaskMetrics()  # noqa: RUF009
    task_times: Quantiles | None = None
    peak_task_memory: float = 0
    """This is the most execution memory that one task held."""


@dataclass(frozen=True)
class StageTotals:
    """Holds exact figures over a set of stages that ran tasks, including those that the profile does not list."""

    stages: int = 0
    metrics: TaskMetrics = TaskMetrics()  # noqa: RUF009
    top_stage: Stage | None = None
    """This stage has the most task time."""
    largest_shuffle_bytes: float = 0
    """This is the most that one stage read from or wrote to a shuffle."""
    peak_task_memory: float = 0
    skewed_task_time: float = 0
    """This says what the task time would be if every task were as slow as the slowest task of its stage."""

    def plus(self, stage: Stage) -> "StageTotals":
        added, slowest = stage.metrics, stage.task_times.max if stage.task_times else 0
        return StageTotals(
            stages=self.stages + 1,
            metrics=self.metrics.plus(added),
            top_stage=max(stage, self.top_stage or stage, key=lambda each: each.metrics.task_time),
            largest_shuffle_bytes=max(self.largest_shuffle_bytes, added.shuffle_read_bytes, added.shuffle_write_bytes),
            peak_task_memory=max(self.peak_task_memory, stage.peak_task_memory),
            skewed_task_time=self.skewed_task_time + max(added.task_time, slowest * added.tasks),
        )


class ExecutorCount(NamedTuple):
    """Says how many executors and task slots the run had from this time on."""

    time: float
    executors: int
    slots: int


class Join(NamedTuple):
    operator: str
    """This is the physical operator, such as SortMergeJoin or BroadcastHashJoin."""
    type: str | None
    """Spark's join type, such as Inner or LeftOuter."""


@dataclass(frozen=True)
class RunProfile:
    source: Source
    stages: tuple[Stage, ...]
    """Stages are sorted by id. A very long run lists only those with the most task time, so a parent may be absent."""
    total: StageTotals
    scans: StageTotals
    """These totals cover the stages that read input and no shuffle."""
    reduces: StageTotals
    """These totals cover the stages that read a shuffle."""
    active_time: float
    """This says how long at least one stage was running."""
    active_slot_time: float
    """This is the task time that the executors could have provided while stages were running."""
    executors: tuple[ExecutorCount, ...]
    """The counts are sorted by time. If there were very many changes, those that are close together are merged."""
    peak_heap: float
    """This is the most heap in use on one executor, garbage included. It is 0 if Spark took no sample."""
    peak_off_heap: float
    joins: Mapping[int, tuple[Join, ...]]
    """This maps each recent SQL execution's id to the joins in its last plan, unless that plan was not read."""
    uses_sql: bool
    planned_shuffle_join: bool
    """This says whether a query started with a shuffle join, even if adaptive execution then replaced it."""
    uses_cache: bool
