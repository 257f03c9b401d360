"""Describes what happened in one run, in a size that does not depend on how many tasks or stages it had.

Times are in milliseconds and sizes are in bytes, as Spark reports them. Points in time count from the Unix epoch.
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sparktune.spark.memory_use import MemoryUse
from sparktune.spark.query import Query

Source = Literal["EventLog", "Rest"]


class TaskMetrics(NamedTuple):
    """Holds sums over tasks. Only the attempt whose result was used counts, except where a field says otherwise."""

    tasks: int = 0
    task_time: float = 0
    """This is the time that all attempts spent deserialising and running, failed ones too."""
    gc_time: float = 0
    """This covers all attempts."""
    input_bytes: float = 0
    input_records: int = 0
    output_bytes: float = 0
    output_records: int = 0
    shuffle_read_bytes: float = 0
    shuffle_write_bytes: float = 0
    shuffle_write_records: int = 0
    spill_bytes: float = 0
    """This is the size on disk of what all attempts spilled."""
    memory_spill_bytes: float = 0
    """This is the size that the same data had in memory."""
    shuffle_read_records: int = 0
    result_bytes: float = 0
    """Tasks sent this much to the driver."""
    attempts: int = 0
    """This many attempts ended, in whatever way."""
    failures: int = 0
    """This many attempts failed. One that was killed, such as the loser of a speculative race, did not fail."""
    slot_time: float = 0
    """This is the time from launch to finish, so it includes the scheduler's overhead."""
    lost_time: float = 0
    """This is the time from launch to finish of attempts that failed or were killed, or whose work was done again."""
    cpu_time: float = 0
    """This is the CPU time of the JVM's task threads. It leaves out Python workers."""
    deserialize_time: float = 0
    result_serialization_time: float = 0
    shuffle_write_time: float = 0
    fetch_wait_time: float = 0
    empty_tasks: int = 0
    """These tasks read no record."""
    empty_slot_time: float = 0

    def plus(self, other: "TaskMetrics") -> "TaskMetrics":
        return TaskMetrics(*map(operator.add, self, other))

    @property
    def read_bytes(self) -> float:
        return self.input_bytes + self.shuffle_read_bytes

    @property
    def read_records(self) -> int:
        return self.input_records + self.shuffle_read_records


class Quantiles(NamedTuple):
    min: float
    p25: float
    median: float
    p75: float
    p95: float
    max: float


QUANTILE_LEVELS = Quantiles(0.0, 0.25, 0.5, 0.75, 0.95, 1.0)


class TaskGroup(NamedTuple):
    """Describes some of a stage's successful tasks. Its times run from launch to finish."""

    tasks: int
    slot_time: float
    read_bytes: float
    times: Quantiles


class Task(NamedTuple):
    number: int
    """This is its index in the stage, which is also the order in which tasks are launched."""
    slot_time: float
    read_bytes: float
    read_records: int
    in_first_wave: bool


@dataclass(frozen=True)
class Stage:
    """Describes a stage that Spark submitted, over all its attempts. Skipped stages do not appear in a profile."""

    id: int
    attempts: int = 1
    name: str = ""
    """The job chooses this text, so it must not be stored in a resource."""
    parents: tuple[int, ...] | None = None
    """These are the ids of the stages that wrote the shuffles it depends on."""
    job: int | None = None
    """This is the id of the Spark job that submitted it."""
    query: int | None = None
    """This is the id of the SQL execution that it belongs to."""
    start: float | None = None
    end: float | None = None
    metrics: TaskMetrics = TaskMetrics()  # noqa: RUF009
    task_times: Quantiles | None = None
    """These are the times that successful tasks spent deserialising and running."""
    task_bytes: Quantiles | None = None
    """These are the bytes that successful tasks read, from input and shuffles."""
    first_wave: TaskGroup | None = None
    """These tasks were launched before any task of the stage had finished on their executor, so they warmed it up."""
    later_waves: TaskGroup | None = None
    slowest: Task | None = None
    peak_task_memory: float = 0
    """This is the most execution memory that one task held."""
    operators: frozenset[str] = frozenset()
    """These are the names of Spark's own operators and RDD classes in it, such as Exchange, Scan or PythonRDD."""
    caches: bool = False
    barrier: bool = False
    """All its tasks must run at once."""
    resource_profile: int = 0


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


Ending = Literal["Succeeded", "Failed", "Unfinished"]
"""A run is unfinished if its log has no end: it is still running, its driver was killed, or the log is cut short."""


@dataclass(frozen=True)
class RunInfo:
    """Says which run this was. Its text comes from the job and may hold secrets."""

    id: str = ""
    attempt: str | None = None
    name: str = ""
    spark_version: str = ""
    conf: Mapping[str, str] = field(default_factory=dict)
    main_file: str = ""
    """It is the Python or R file or the jar, if the log names one. A Python job's always ends in `.py`."""
    start: float = 0
    end: float = 0
    """If the run is unfinished, this is the time of its last event."""
    ending: Ending = "Unfinished"
    seen_until: float | None = None
    """The driver last answered at this time, so stages that are not listed may have run after it."""


@dataclass(frozen=True)
class ExecutorTotals:
    time: float = 0
    """This is the lifetime of all executors together. In local mode the driver counts as the one executor."""
    core_time: float = 0
    cores: int = 0
    """Most executors had this many cores."""
    most: int = 0
    """At most this many were alive at once."""
    lost: int = 0
    """These ended before the run did, and not because the driver gave them back."""
    killed_for_memory: int = 0
    """These of the lost ones exceeded their container's memory, or were killed with exit code 137."""
    heap_errors: int = 0
    """This many tasks or executors ended with an OutOfMemoryError."""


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
    executor_totals: ExecutorTotals = ExecutorTotals()
    memory: MemoryUse = MemoryUse()  # noqa: RUF009
    queries: tuple[Query, ...] = ()
    """These are its SQL executions, sorted by id. A run with very many lists only the longest."""
    run: RunInfo = RunInfo()
    uses_sql: bool = False
    uses_cache: bool = False
    streaming: bool = False
    failed_stages: tuple[Stage, ...] = ()
    """No task of these succeeded. They count in the totals, but are not among `stages`."""
    notes: tuple[str, ...] = ()
    """Each is a sentence on what the source lacks, such as events that Spark dropped."""
