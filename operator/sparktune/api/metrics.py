"""What Spark measured inside one run."""

from typing import Annotated, Literal

from pydantic import Field

from sparktune.api.base import Model

MAX_TOP_STAGES = 5

# A job's own code can answer in place of its driver, so every reported figure has bounds.
Amount = Annotated[float, Field(ge=0, le=1e12)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**12)]


class StageFigures(Model):
    share: Share
    """The share of all task time that stages of this kind took."""
    tasks: Count
    """The number of tasks in the stage of this kind with the most task time."""
    mib: Amount
    """How much that stage read."""
    task_seconds: Amount
    """The mean time of its tasks."""


class StageSummary(Model):
    # Anyone who can read the resource can read this, so it holds no text from the job, such as the stage's name.
    id: Annotated[int, Field(ge=0, le=2**31 - 1)]
    """The stage's id in the Spark UI. A stage that was retried can appear once for each attempt."""
    tasks: Count
    task_seconds: Amount
    """The time of all its tasks together."""
    median_task_seconds: Amount | None = None
    """With the source Rest, only the first three stages have this and the other quantiles."""
    p95_task_seconds: Amount | None = None
    max_task_seconds: Amount | None = None
    input_mib: Amount
    shuffle_read_mib: Amount
    shuffle_write_mib: Amount
    spill_mib: Amount


class RunMetrics(Model):
    source: Literal["EventLog", "Rest"]
    """Rest means the last reply of the running driver's REST API, which misses the end of the run."""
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
    """The ratio of a stage's longest task to its mean task, averaged over stages and weighted by task time."""
    input_mib: Amount
    input_records: Annotated[int, Field(ge=1, le=10**18)] | None = None
    """The records that all stages read as input."""
    shuffle_mib: Amount
    """The shuffle data that all stages wrote."""
    largest_shuffle_mib: Amount
    """The most that one stage wrote or read."""
    spill_mib: Amount
    """The data that tasks wrote to disk because it did not fit in memory."""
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
    top_stages: Annotated[list[StageSummary], Field(max_length=MAX_TOP_STAGES)] | None = None
    """The five stages with the most task time, largest first."""
    sql: bool
    """Whether it ran SQL or DataFrames."""
    shuffle_joins: bool
    """Whether a query planned a join by shuffling both sides."""
    caches: bool
    """Whether it persisted any data."""
