"""Declares the fields that are read from the REST API. A figure outside its bounds fails the decoding."""

from datetime import datetime

from msgspec import Struct

from sparktune.telemetry.event_schema import Amount, Count, Id, Milliseconds, Nanoseconds, Timestamp
from sparktune.telemetry.memory_samples import ExecutorMetrics


class _Reply(Struct, rename="camel", frozen=True, gc=False):
    pass


class Attempt(_Reply, frozen=True):
    start_time_epoch: Timestamp
    duration: Timestamp
    app_spark_version: str = ""


class ApplicationInfo(_Reply, frozen=True):
    id: str
    attempts: list[Attempt]
    name: str = ""


class Environment(_Reply, frozen=True):
    spark_properties: list[tuple[str, str]] = []


class ExecutorSummary(_Reply, frozen=True):
    total_cores: Count
    max_tasks: Count
    add_time: str
    rdd_blocks: Count = 0
    remove_time: str | None = None
    remove_reason: str | None = None
    peak_memory_metrics: ExecutorMetrics | None = None


class JobData(_Reply, frozen=True):
    job_id: Id
    stage_ids: list[Id] = []


class _Times(_Reply, frozen=True):
    executor_run_time: Amount = 0
    executor_cpu_time: Nanoseconds = 0
    executor_deserialize_time: Amount = 0
    executor_deserialize_cpu_time: Nanoseconds = 0
    jvm_gc_time: Amount = 0
    result_serialization_time: Amount = 0
    result_size: Amount = 0
    memory_bytes_spilled: Amount = 0
    disk_bytes_spilled: Amount = 0
    peak_execution_memory: Amount = 0


class StageData(_Times, frozen=True, kw_only=True):
    """Its sums cover failed attempts too, and running ones as of their latest heartbeat."""

    stage_id: Id
    attempt_id: Count = 0
    name: str = ""
    submission_time: str | None = None
    completion_time: str | None = None
    num_tasks: Count = 0
    num_active_tasks: Count = 0
    num_complete_tasks: Count = 0
    num_failed_tasks: Count = 0
    num_killed_tasks: Count = 0
    input_bytes: Amount = 0
    input_records: Id = 0
    output_bytes: Amount = 0
    output_records: Id = 0
    shuffle_read_bytes: Amount = 0
    shuffle_read_records: Id = 0
    shuffle_fetch_wait_time: Amount = 0
    shuffle_write_bytes: Amount = 0
    shuffle_write_records: Id = 0
    shuffle_write_time: Nanoseconds = 0
    rdd_ids: list[Id] = []
    resource_profile_id: Id = 0


class Transfer(_Reply, frozen=True):
    """Stands for a task's input, output, shuffle read and shuffle write, which each have some of these."""

    bytes_read: Amount = 0
    local_bytes_read: Amount = 0
    remote_bytes_read: Amount = 0
    records_read: Amount = 0
    fetch_wait_time: Milliseconds = 0
    bytes_written: Amount = 0
    records_written: Amount = 0
    write_time: Nanoseconds = 0


class TaskFigures(_Times, frozen=True):
    input_metrics: Transfer = Transfer()
    output_metrics: Transfer = Transfer()
    shuffle_read_metrics: Transfer = Transfer()
    shuffle_write_metrics: Transfer = Transfer()


class TaskData(_Reply, frozen=True):
    task_id: Id
    launch_time: str
    status: str
    index: Id = 0
    attempt: Count = 0
    duration: Milliseconds = 0
    executor_id: str = ""
    error_message: str | None = None
    task_metrics: TaskFigures | None = None


class ReadQuantiles(_Reply, frozen=True):
    bytes_read: list[Amount] = []
    read_bytes: list[Amount] = []


class TaskSummary(_Reply, frozen=True):
    executor_run_time: list[Milliseconds]
    executor_deserialize_time: list[Milliseconds]
    scheduler_delay: list[Milliseconds]
    peak_execution_memory: list[Amount]
    input_metrics: ReadQuantiles
    shuffle_read_metrics: ReadQuantiles


class Metric(_Reply, frozen=True):
    name: str
    value: str


class Node(_Reply, frozen=True):
    node_id: Count
    node_name: str
    whole_stage_codegen_id: Count | None = None
    metrics: list[Metric] = []


class Edge(_Reply, frozen=True):
    from_id: Count
    to_id: Count


class ExecutionData(_Reply, frozen=True):
    id: Id
    status: str = ""
    submission_time: str | None = None
    duration: Milliseconds = 0
    running_job_ids: list[Id] = []
    success_job_ids: list[Id] = []
    failed_job_ids: list[Id] = []
    plan_description: str = ""
    nodes: list[Node] = []
    edges: list[Edge] = []


def time_of(stamp: str | None) -> float:
    return round(datetime.fromisoformat(stamp.replace("GMT", "Z")).timestamp() * 1000) if stamp else 0
