"""What Spark measured inside one run."""

from typing import Literal

from sparktune.api.base import Model


class StageFigures(Model):
    share: float
    """The share of all task time that stages of this kind took."""
    tasks: int
    """The tasks of the heaviest such stage."""
    mib: float
    """What that stage read."""
    task_seconds: float
    """The mean time of its tasks."""


class RunMetrics(Model):
    source: Literal["EventLog", "Rest"]
    """Rest is the last answer of the running driver, so it lacks the run's end."""
    asked_at: float = 0
    """For Rest, the trial's `runSeconds` when the driver was asked."""
    active_seconds: float
    """How long at least one stage ran. The rest is start-up and the driver's own work."""
    stages: int
    tasks: int
    task_seconds: float
    """The time of all tasks together."""
    idle_share: float
    """The share of executors' cores that had no task while stages ran."""
    gc_share: float
    """The share of task time spent collecting garbage."""
    skew: float
    """A stage's longest task over its mean task, averaged over stages by their time."""
    input_mib: float
    shuffle_mib: float
    """Written by all stages."""
    largest_shuffle_mib: float
    """The most that one stage wrote or read."""
    spill_mib: float
    """Written to disk for want of memory."""
    peak_task_mib: float
    """The most execution memory that one task held."""
    peak_heap_mib: float | None = None
    """The most heap in use on one executor, garbage included. Spark samples it at heartbeats."""
    scans: StageFigures | None = None
    """Stages that read input and no shuffle."""
    reduces: StageFigures | None = None
    """Stages that read a shuffle."""
    sql: bool
    """Whether it ran SQL or DataFrames."""
    shuffle_joins: bool
    """Whether a query planned a join by shuffling both sides."""
    caches: bool
    """Whether it persisted any data."""
