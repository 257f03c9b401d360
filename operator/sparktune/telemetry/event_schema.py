"""Declares the fields that are read from Spark's events. msgspec skips all others without building them.

Nearly every field has a default, because versions and vendors differ in what they write. A figure outside its
bounds fails the decoding, so its line counts as damaged.
"""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from sparktune.telemetry.memory_samples import ExecutorMetrics

MAX_AMOUNT = 1e15
Id = Annotated[int, Meta(ge=-1, le=2**53)]
Count = Annotated[int, Meta(ge=0, le=2**31)]
Amount = Annotated[float, Meta(ge=0, le=MAX_AMOUNT)]
Milliseconds = Annotated[float, Meta(ge=0, le=1e10)]
Nanoseconds = Annotated[float, Meta(ge=0, le=1e16)]
Timestamp = Annotated[float, Meta(ge=-1, le=1e13)]

EMPTY_LIST = Raw(b"[]")
NO_SAMPLE = ExecutorMetrics()
_SPELLINGS = {"id": "ID", "ids": "IDs", "rdd": "RDD", "jvm": "JVM", "gc": "GC", "cpu": "CPU", "of": "of"}


def _title(name: str) -> str:
    return " ".join(_SPELLINGS.get(word, word.title()) for word in name.split("_"))


class _Core(Struct, rename=_title, frozen=True, gc=False):
    """Spark's core names its fields like `Stage ID`."""


class _Sql(Struct, rename="camel", frozen=True, gc=False):
    """Spark SQL names its fields like `executionId`."""


class AnyEvent(_Core, frozen=True):
    event: str


class LogStart(_Core, frozen=True):
    spark_version: str = ""


class ApplicationStart(_Core, frozen=True):
    app_name: str = ""
    app_id: str | None = None
    app_attempt_id: str | None = None
    timestamp: Timestamp = 0


class ApplicationEnd(_Core, frozen=True):
    timestamp: Timestamp = 0
    exit_code: int | None = field(default=None, name="ExitCode")


class SystemProperties(_Core, frozen=True):
    command: str = field(default="", name="sun.java.command")


class EnvironmentUpdate(_Core, frozen=True):
    spark_properties: dict[str, str | int | float | bool | None] = {}
    system_properties: SystemProperties = SystemProperties()


class ResourceRequest(_Core, frozen=True):
    amount: Amount = 0


class ResourceProfileAdded(_Core, frozen=True):
    id: Id = field(name="Resource Profile Id")
    executor_resource_requests: dict[str, ResourceRequest] = {}
    task_resource_requests: dict[str, ResourceRequest] = {}


class ExecutorInfo(_Core, frozen=True):
    total_cores: Count = 0
    resource_profile: Id = field(default=0, name="Resource Profile Id")


class ExecutorAdded(_Core, frozen=True):
    timestamp: Timestamp
    executor_id: str
    executor_info: ExecutorInfo


class ExecutorRemoved(_Core, frozen=True):
    timestamp: Timestamp
    executor_id: str
    removed_reason: str | None = None


class StageExecutorMetrics(_Core, frozen=True):
    executor_id: str
    stage_id: Id
    executor_metrics: ExecutorMetrics


class Properties(_Core, frozen=True):
    execution_id: str | None = field(default=None, name="spark.sql.execution.id")
    streaming_query: str | None = field(default=None, name="sql.streaming.queryId")
    streaming_batch: str | None = field(default=None, name="spark.streaming.internal.batchTime")


class RddId(_Core, frozen=True):
    rdd_id: Id | None = None


class ListedStage(_Core, frozen=True):
    stage_id: Id
    rdd_info: list[RddId] = []


class JobStart(_Core, frozen=True):
    job_id: Id | None = None
    submission_time: Timestamp = 0
    stage_ids: list[Id] = []
    stage_infos: list[ListedStage] = []
    properties: Properties | None = None


class JobFailure(_Core, frozen=True):
    message: str | None = None


class JobResult(_Core, frozen=True):
    result: str = "JobSucceeded"
    exception: JobFailure = JobFailure()


class JobEnd(_Core, frozen=True):
    job_id: Id
    completion_time: Timestamp = 0
    job_result: JobResult = JobResult()


class StorageLevel(_Core, frozen=True):
    use_disk: bool = False
    use_memory: bool = False


class Rdd(RddId, frozen=True):
    name: str | None = None
    scope: str | None = None
    storage_level: StorageLevel = StorageLevel()
    barrier: bool = False


class Accumulable(_Core, frozen=True):
    id: int = -1
    name: str | None = None
    update: Any = None
    value: Any = None


class StageInfo(_Core, frozen=True):
    stage_id: Id
    stage_attempt_id: Count = 0
    stage_name: str = ""
    number_of_tasks: Count | None = None
    parent_ids: list[Id] = []
    submission_time: Timestamp = 0
    completion_time: Timestamp = 0
    failure_reason: str | None = None
    resource_profile: Id = field(default=0, name="Resource Profile Id")


class SubmittedStageInfo(StageInfo, frozen=True):
    rdd_info: list[Rdd] = []


class CompletedStageInfo(StageInfo, frozen=True):
    accumulables: list[Accumulable] = []


class StageSubmitted(_Core, frozen=True):
    stage_info: SubmittedStageInfo
    properties: Properties | None = None


class StageCompleted(_Core, frozen=True):
    stage_info: CompletedStageInfo


class TaskEndReason(_Core, frozen=True):
    reason: str = "Success"
    class_name: str | None = None
    description: str | None = None
    loss_reason: str | None = None


class TaskInfo(_Core, frozen=True):
    index: Id = 0
    attempt: Count = 0
    executor_id: str = ""
    launch_time: Timestamp = 0
    finish_time: Timestamp = 0
    accumulables: Raw = EMPTY_LIST


class InputMetrics(_Core, frozen=True):
    bytes_read: Amount = 0
    records_read: Amount = 0


class OutputMetrics(_Core, frozen=True):
    bytes_written: Amount = 0
    records_written: Amount = 0


class ShuffleReadMetrics(_Core, frozen=True):
    local_bytes_read: Amount = 0
    remote_bytes_read: Amount = 0
    total_records_read: Amount = 0
    fetch_wait_time: Milliseconds = 0


class ShuffleWriteMetrics(_Core, frozen=True):
    shuffle_bytes_written: Amount = 0
    shuffle_records_written: Amount = 0
    shuffle_write_time: Nanoseconds = 0


class LoggedTaskMetrics(_Core, frozen=True):
    executor_deserialize_time: Milliseconds = 0
    executor_deserialize_cpu_time: Nanoseconds = 0
    executor_run_time: Milliseconds = 0
    executor_cpu_time: Nanoseconds = 0
    jvm_gc_time: Milliseconds = 0
    result_serialization_time: Milliseconds = 0
    result_size: Amount = 0
    memory_bytes_spilled: Amount = 0
    disk_bytes_spilled: Amount = 0
    peak_execution_memory: Amount | None = None
    peak_on_heap_execution_memory: Amount = 0
    peak_off_heap_execution_memory: Amount = 0
    input_metrics: InputMetrics = InputMetrics()
    output_metrics: OutputMetrics = OutputMetrics()
    shuffle_read_metrics: ShuffleReadMetrics = ShuffleReadMetrics()
    shuffle_write_metrics: ShuffleWriteMetrics = ShuffleWriteMetrics()


class TaskEnd(_Core, frozen=True):
    stage_id: Id
    task_info: TaskInfo
    stage_attempt_id: Count = 0
    task_type: str = ""
    task_end_reason: TaskEndReason = TaskEndReason()
    task_metrics: LoggedTaskMetrics | None = None
    task_executor_metrics: ExecutorMetrics = NO_SAMPLE


class PlanMetric(_Sql, frozen=True):
    name: str
    accumulator_id: int


class PlanNode(_Sql, frozen=True):
    node_name: str = ""
    simple_string: str = ""
    children: list["PlanNode"] = []
    metrics: Raw = EMPTY_LIST


class SqlPlan(_Sql, frozen=True):
    """Stands for both SQLExecutionStart and SQLAdaptiveExecutionUpdate. The latter has no time and no settings."""

    execution_id: Id
    spark_plan_info: Raw = Raw(b"{}")
    time: Timestamp = 0
    modified_configs: dict[str, str | None] | None = None


class SqlExecutionEnd(_Sql, frozen=True):
    execution_id: Id
    time: Timestamp = 0


class DriverAccumUpdates(_Sql, frozen=True):
    execution_id: Id
    accum_updates: list[tuple[int, float]] = []


class StreamingQueryStarted(_Sql, frozen=True):
    pass


def amount(value: object) -> float | None:
    """Reads an accumulator's value, which Spark SQL writes as a string. An impossible one gives None."""
    try:
        number = float(value) if isinstance(value, str | int | float) else -1
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number <= MAX_AMOUNT else None
