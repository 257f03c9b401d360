"""What Spark measured inside one run."""

from typing import Annotated, Literal

from pydantic import Field

from sparktune.api.base import Model

# A job's own code can answer for its driver, so nothing that it reports is taken on trust.
Amount = Annotated[float, Field(ge=0, le=1e12)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**12)]


class StageFigures(Model):
    share: Share
    """The share of all task time that stages of this kind took."""
    tasks: Count
    """The tasks of the heaviest such stage."""
    mib: Amount
    """What that stage read."""
    task_seconds: Amount
    """The mean time of its tasks."""


class RunMetrics(Model):
    source: Literal["EventLog", "Rest"]
    """Rest is the last answer of the running driver, so it lacks the run's end."""
    asked_at: Amount = 0
    """For Rest, the trial's `runSeconds` when the driver was asked."""
    active_seconds: Amount
    """How long at least one stage ran. The rest is start-up and the driver's own work."""
    stages: Count
    tasks: Count
    task_seconds: Amount
    """The time of all tasks together."""
    idle_share: Share
    """The share of executors' task slots that had no task while stages ran."""
    gc_share: Share
    """The share of task time spent collecting garbage."""
    skew: Amount
    """A stage's longest task over its mean task, averaged over stages by their time."""
    input_mib: Amount
    input_records: Annotated[int, Field(ge=1, le=10**18)] | None = None
    """The records that all stages read as input."""
    shuffle_mib: Amount
    """Written by all stages."""
    largest_shuffle_mib: Amount
    """The most that one stage wrote or read."""
    spill_mib: Amount
    """Written to disk for want of memory."""
    peak_task_mib: Amount
    """The most execution memory that one task held."""
    peak_heap_mib: Amount | None = None
    """The most heap in use on one executor, garbage included. Spark samples it at heartbeats."""
    peak_off_heap_mib: Amount | None = None
    """The most of Spark's off-heap pool in use on one executor. Spark samples it at heartbeats."""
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
