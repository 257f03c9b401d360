"""Defines the stored summary of what Spark measured inside one run."""

from typing import Annotated, Literal

from pydantic import Field

from sparktune.api.base import Model

MAX_TOP_STAGES = 5
MAX_PROFILE_LENGTH = 12_000

# A job's own code can answer in place of its driver, so every reported figure has bounds.
Amount = Annotated[float, Field(ge=0, le=1e12)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**12)]


class StageFigures(Model):
    share: Share
    """This is the share of all task time that stages of this kind took."""
    tasks: Count
    """This is the number of tasks in the stage of this kind with the most task time."""
    mib: Amount
    """This says how much that stage read."""
    task_seconds: Amount
    """This is the mean time of its tasks."""


class StageSummary(Model):
    # Anyone who can read the resource can read this, so it holds no text from the job, such as the stage's name.
    id: Annotated[int, Field(ge=0, le=2**31 - 1)]
    """This is the stage's id in the Spark UI. A stage that was retried can appear once for each attempt."""
    tasks: Count
    task_seconds: Amount
    """This is the time of all its tasks together."""
    median_task_seconds: Amount | None = None
    """This is the median time of a task. If the source is Rest, only the first three stages have quantiles."""
    p95_task_seconds: Amount | None = None
    max_task_seconds: Amount | None = None
    input_mib: Amount
    shuffle_read_mib: Amount
    shuffle_write_mib: Amount
    spill_mib: Amount


class ProcessFigures(Model):
    jvm_least_mib: Amount
    """The JVM used at least this much outside its heap, for code, classes and direct buffers."""
    jvm_most_mib: Amount
    """It used at most this much there. This is its resident memory less its peak heap."""
    workers_mib: Amount
    """This is the resident memory of Python and of any other child process."""
    python_address_space_mib: Amount
    """This is the virtual memory of all Python processes, which is what `spark.executor.pyspark.memory` limits."""


class MemoryFigures(Model):
    well_sampled: bool
    """This is false if Spark sampled memory only at heartbeats, and the run was too short to have many."""
    live_heap_mib: Amount | None = None
    """No executor had more live data than this: what survived a collection, plus what was allocated during a task."""
    trough_mib: Amount | None = None
    """This is the most heap in use after a collection or, if tasks outlast the time between collections, around it."""
    storage_mib: Amount = 0
    """Cached blocks and broadcasts took at most this much of one executor's heap."""
    pools_mib: Amount = 0
    """Storage and execution memory together took at most this much of one executor's heap."""
    full_collections: Amount = 0
    """One executor collected its whole heap this many times."""
    young_collections: Amount = 0
    """One executor collected its young generation this many times."""
    result_mib: Amount = 0
    """This is the most that the tasks of one stage sent to the driver."""
    broadcast_mib: Amount = 0
    """This is the most that one query broadcast."""
    driver_heap_mib: Amount | None = None
    """This is the driver's peak heap, garbage included. It is absent if the driver was sampled too seldom."""
    executor: ProcessFigures | None = None
    """These are an executor's peaks outside its heap. They need Spark's process tree metrics."""
    driver: ProcessFigures | None = None
    executor_working_set_mib: Amount | None = None
    """This is the largest working set of an executor's container, from Prometheus. It includes active page cache."""
    driver_working_set_mib: Amount | None = None


class RunMetrics(Model):
    source: Literal["EventLog", "Rest"]
    """Rest means the last reply of the running driver's REST API, which misses the end of the run."""
    asked_at: Amount = 0
    """If the source is Rest, this is the trial's `runSeconds` when the driver was asked."""
    active_seconds: Amount
    """This says how long at least one stage ran. The rest is start-up and the driver's own work."""
    stages: Count
    tasks: Count
    task_seconds: Amount
    """This is the time of all tasks together."""
    idle_share: Share
    """This is the share of executors' task slots that had no task while stages ran."""
    gc_share: Share
    """This is the share of task time spent collecting garbage."""
    skew: Amount
    """This is the ratio of a stage's longest task to its mean task, averaged over stages and weighted by task time."""
    input_mib: Amount
    input_records: Annotated[int, Field(ge=1, le=10**18)] | None = None
    """These are the records that all stages read as input."""
    shuffle_mib: Amount
    """This is the shuffle data that all stages wrote."""
    largest_shuffle_mib: Amount
    """This is the most that one stage wrote or read."""
    spill_mib: Amount
    """This is the data that tasks wrote to disk because it did not fit in memory."""
    peak_task_mib: Amount
    """This is the most execution memory that one task held."""
    peak_heap_mib: Amount | None = None
    """This is the most heap in use on one executor, garbage included."""
    peak_off_heap_mib: Amount | None = None
    """This is the most of Spark's off-heap pool in use on one executor."""
    memory: MemoryFigures | None = None
    """The job's need of memory is estimated from these figures. Without them, all of the peak heap counts as needed."""
    scans: StageFigures | None = None
    """These figures cover the stages that read input and no shuffle."""
    reduces: StageFigures | None = None
    """These figures cover the stages that read a shuffle."""
    top_stages: Annotated[list[StageSummary], Field(max_length=MAX_TOP_STAGES)] | None = None
    """These are the five stages with the most task time, largest first."""
    sql: bool
    """This is true if the job ran SQL or DataFrames."""
    shuffle_joins: bool
    """This is true if a query planned a join by shuffling both sides."""
    caches: bool
    """This is true if the job persisted any data."""
    output_files: Amount | None = None
    """The run wrote this many files."""
    profile: Annotated[str, Field(max_length=MAX_PROFILE_LENGTH)] | None = None
    """These are the figures of the run's longest stages and their queries, compressed, for the stage model."""
