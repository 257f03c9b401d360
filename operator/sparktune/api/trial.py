"""A SparkTuningTrial records one run of a job that is being tuned."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from sparktune.api.base import Model, rules
from sparktune.api.metrics import RunMetrics

_MIN_METRICS_COVERAGE = 0.6


class Role(StrEnum):
    BASELINE = "Baseline"
    TRAINING = "Training"
    STEP = "Step"
    CONFIRMATION = "Confirmation"


SEARCH_ROLES = (Role.TRAINING, Role.STEP)


class Outcome(StrEnum):
    SUCCEEDED = "Succeeded"
    TOO_SLOW = "TooSlow"
    OUT_OF_MEMORY = "OutOfMemory"
    FAILED = "Failed"
    UNSCHEDULABLE = "Unschedulable"
    NOT_STARTED = "NotStarted"
    INTERRUPTED = "Interrupted"


class Cause(StrEnum):
    # Each member gives the name that is stored, and then the outcome of a run that ends for this cause.
    CUT_OFF = "CutOff", Outcome.TOO_SLOW
    DRIVER_HEAP = "DriverHeapFull", Outcome.OUT_OF_MEMORY
    DRIVER_OOM_KILLED = "DriverOOMKilled", Outcome.OUT_OF_MEMORY
    EXECUTOR_HEAP = "ExecutorHeapFull", Outcome.OUT_OF_MEMORY
    EXECUTOR_OOM_KILLED = "ExecutorOOMKilled", Outcome.OUT_OF_MEMORY
    EXECUTOR_OFF_HEAP = "ExecutorOffHeapFull", Outcome.OUT_OF_MEMORY
    DISK_FULL = "DiskFull", Outcome.FAILED
    NO_PROGRESS = "NoProgress", Outcome.FAILED
    JOB_ERROR = "JobError", Outcome.FAILED
    INVALID_SETTING = "InvalidSetting", Outcome.FAILED
    WRONG_RESULT = "WrongResult", Outcome.FAILED
    IMPLAUSIBLY_FAST = "ImplausiblyFast", Outcome.FAILED
    DRIVER_UNSCHEDULABLE = "DriverUnschedulable", Outcome.UNSCHEDULABLE
    EXECUTORS_UNSCHEDULABLE = "ExecutorsUnschedulable", Outcome.UNSCHEDULABLE
    FEWER_EXECUTORS = "FewerExecutors", Outcome.UNSCHEDULABLE
    OVER_QUOTA = "OverQuota", Outcome.UNSCHEDULABLE
    NOT_PICKED_UP = "NotPickedUp", Outcome.NOT_STARTED
    IMAGE_MISSING = "ImageMissing", Outcome.NOT_STARTED
    VOLUME_MISSING = "VolumeMissing", Outcome.NOT_STARTED
    SERVICE_ACCOUNT = "ServiceAccountUnusable", Outcome.NOT_STARTED
    SUBMISSION_FAILED = "SubmissionFailed", Outcome.NOT_STARTED
    DRIVER_PREEMPTED = "DriverPreempted", Outcome.INTERRUPTED
    EXECUTOR_PREEMPTED = "ExecutorPreempted", Outcome.INTERRUPTED
    DELETED = "Deleted", Outcome.INTERRUPTED
    SUSPENDED = "Suspended", Outcome.INTERRUPTED
    BUDGET_SPENT = "BudgetSpent", Outcome.INTERRUPTED
    UNKNOWN = "Unknown", Outcome.INTERRUPTED

    outcome: Outcome

    def __new__(cls, value: str, outcome: Outcome) -> Self:
        cause = str.__new__(cls, value)
        cause._value_, cause.outcome = value, outcome
        return cause


class NodeLoad(Model):
    mean: list[float] = Field(min_length=3, max_length=3)
    """These are the load averages per core over 1, 5 and 15 minutes, averaged across nodes."""
    max: list[float] = Field(min_length=3, max_length=3)
    """These are the load averages per core over 1, 5 and 15 minutes on the busiest node."""


class TrialSpec(Model):
    model_config = ConfigDict(json_schema_extra=rules(("self == oldSelf", "a trial's spec is a record")))

    number: int
    """A job's trials are numbered from 0."""
    role: Role
    """The role says why the trial is run."""
    settings: dict[str, str] = Field(default_factory=dict)
    """These settings differ from the baseline's."""
    origin: str = ""
    """The origin names what proposed these settings."""
    reasons: dict[str, str] = Field(default_factory=dict)
    """Each setting that this trial is the first to change has its reason here."""
    candidate: int | None = None
    """In a confirmation, this is the number of the trial whose settings are being confirmed."""
    repeats: int | None = None
    """This trial repeats the trial with this number, which was inconclusive."""
    budget_key: str = ""
    """This key identifies the budget and limits in force. Each key gets at most one confirmation."""
    load: NodeLoad | None = None
    """The nodes had this load just before the run. It is absent if the load is unknown."""
    noise: float | None = Field(None, gt=0)
    """In earlier tunings, the log times of repeated runs had this standard deviation. Only trial 0 records it."""


PodEnding = Literal["HeapFull", "OOMKilled", "DiskFull", "PastDeadline", "Preempted", "Error", "Completed", "Unseen"]


class PodRecord(Model):
    """Records what was last seen of a pod, which may be gone a second after it ends."""

    name: str
    node: str | None = None
    host_ip: str | None = None
    created_at: datetime
    scheduled_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    ending: PodEnding | None = None
    waiting: Literal["Unschedulable", "Image", "Volume"] | None = None
    message: str | None = None


class TrialStatus(Model):
    outcome: Outcome | None = None
    """The outcome is absent while the run is in progress."""
    cause: Cause | None = None
    """The cause says why the run did not succeed."""
    message: str | None = None
    launched_at: datetime | None = None
    finished_at: datetime | None = None
    seconds: float | None = None
    """Runs are compared by this duration. If the outcome is TooSlow, it is a lower bound."""
    run_seconds: float = 0
    """This is the driver's run time, less any wait for executors."""
    wall_seconds: float = 0
    """This much time passed from launch to finish, queueing included."""
    seconds_without_progress: SkipJsonSchema[float | None] = Field(None, exclude=True)
    """A run in progress has been stalled for this long. The value is never stored."""
    core_hours: float = 0
    """The run has spent this many requested core-hours."""
    gib_hours: float = 0
    """The run has spent this many requested GiB-hours."""
    cost: float | None = None
    """The cost is the price of the run's requests for `seconds`."""
    checksum: str | None = None
    """A built-in workload reports this checksum of its result."""
    memory_loss: Cause | None = None
    """This is set if the run ran out of memory anywhere, even if it then completed."""
    node_cpu: float | None = None
    """This is the share of its nodes' CPU that was busy during the run."""
    neighbour_cpu: float | None = None
    """Other pods used this part of `nodeCpu`. It is absent if it cannot be measured."""
    disturbed: bool | None = None
    """A disturbed run lacked executors or had unusually busy neighbours, so its time is not compared with others."""
    executors_started: int | None = None
    """If a production run got fewer executors than it asked for, this is how many it got."""
    metrics: RunMetrics | None = None
    """Spark measured these figures inside the run. Confirmation runs are left undisturbed, and have none."""
    event_log_error: str | None = None
    """This says why the run's event log could not be read, although the chart lists its location."""
    submission_id: str | None = None
    """Kubeflow gives each attempt this id, so a new id shows a restart."""
    driver: PodRecord | None = None
    executors: list[PodRecord] | None = None
    """The executors' records are kept only while the run is in progress."""

    @property
    def complete_metrics(self) -> RunMetrics | None:
        """Returns the metrics, unless they cover too little of the run to be trusted."""
        if (
            self.metrics
            and self.metrics.source == "Rest"
            and self.metrics.asked_at < _MIN_METRICS_COVERAGE * self.run_seconds
        ):
            return None
        return self.metrics

    def facts(self) -> dict[str, Any]:
        """Returns the status without its timers, which follow from the pods and change too often to be written."""
        return self.model_dump(exclude={"run_seconds", "wall_seconds", "core_hours", "gib_hours"})

    @property
    def measured(self) -> bool:
        """Tells whether the run completed and its time can be trusted."""
        return self.outcome == Outcome.SUCCEEDED and not self.disturbed

    @property
    def inconclusive(self) -> bool:
        """Tells whether the run's result had nothing to do with its settings, so that it is worth running again."""
        return self.outcome in (Outcome.INTERRUPTED, Outcome.NOT_STARTED) or bool(self.disturbed)

    @property
    def memory_cause(self) -> Cause | None:
        return self.cause if self.outcome == Outcome.OUT_OF_MEMORY else self.memory_loss

    def ended(self, cause: Cause | None, message: str | None = None) -> "TrialStatus":
        outcome = cause.outcome if cause else Outcome.SUCCEEDED
        return self.model_copy(update={"outcome": outcome, "cause": cause, "message": message})


class Trial(Model):
    name: str
    uid: str
    spec: TrialSpec
    status: TrialStatus = Field(default_factory=TrialStatus)

    @classmethod
    def of(cls, body: dict[str, Any]) -> "Trial":
        return cls.model_validate({**body["metadata"], "spec": body["spec"], "status": body.get("status", {})})

    @property
    def role(self) -> Role:
        return self.spec.role

    @property
    def settings(self) -> dict[str, str]:
        return self.spec.settings

    def with_status(self, status: TrialStatus) -> "Trial":
        return self.model_copy(update={"status": status})
