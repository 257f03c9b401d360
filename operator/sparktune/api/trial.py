"""SparkTuningTrial: one run."""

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
    """Load averages a core over 1, 5 and 15 minutes: the mean across nodes."""
    max: list[float] = Field(min_length=3, max_length=3)
    """The same, on the busiest node."""


class TrialSpec(Model):
    model_config = ConfigDict(json_schema_extra=rules(("self == oldSelf", "a trial's spec is a record")))

    number: int
    """Its place in the job, from 0."""
    role: Role
    """Why it is run."""
    settings: dict[str, str] = Field(default_factory=dict)
    """What differs from the baseline."""
    origin: str = ""
    """What proposed these settings."""
    reasons: dict[str, str] = Field(default_factory=dict)
    """Why, for each setting that this trial is the first to change."""
    candidate: int | None = None
    """In a confirmation, the trial whose settings are being proved."""
    repeats: int | None = None
    """The trial that it stands in for, because that one measured nothing."""
    budget_key: str = ""
    """Stands for the budget and limits in force. Each gets at most one confirmation."""
    load: NodeLoad | None = None
    """Node load just before the run. Absent means unknown."""


PodEnding = Literal["HeapFull", "OOMKilled", "DiskFull", "PastDeadline", "Preempted", "Error", "Completed", "Unseen"]


class PodRecord(Model):
    """What was last seen of a pod, which may be gone a second after it ends."""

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
    """Absent while it runs."""
    cause: Cause | None = None
    """Why it did not succeed."""
    message: str | None = None
    launched_at: datetime | None = None
    finished_at: datetime | None = None
    seconds: float | None = None
    """Duration on the study's clock. For TooSlow, a lower bound."""
    run_seconds: float = 0
    """The driver's run time, less any wait for executors."""
    wall_seconds: float = 0
    """From launch to finish, queueing included."""
    seconds_without_progress: SkipJsonSchema[float | None] = Field(None, exclude=True)
    """How long it has shown none, while it runs. It is never stored."""
    core_hours: float = 0
    """Requested core-hours spent."""
    gib_hours: float = 0
    """Requested GiB-hours spent."""
    cost: float | None = None
    """The price of `seconds`."""
    checksum: str | None = None
    """Of a built-in workload's result."""
    memory_loss: Cause | None = None
    """Set when it ran out of memory somewhere, even if it then completed."""
    node_cpu: float | None = None
    """The share of its nodes' CPU that was busy during the run."""
    neighbour_cpu: float | None = None
    """The part of that share that others used, where it can be told."""
    disturbed: bool | None = None
    """Its time is not compared with others': neighbours were much busier than usual, or it lacked executors."""
    executors_started: int | None = None
    """For a production run that got fewer executors than it asked for, how many it got."""
    metrics: RunMetrics | None = None
    """What Spark measured inside the run. Confirmation runs are left undisturbed, and have none."""
    event_log_error: str | None = None
    """Why its event log, in a location that the chart lists, could not be read."""
    submission_id: str | None = None
    """Kubeflow's name for the attempt, to notice a restart."""
    driver: PodRecord | None = None
    executors: list[PodRecord] | None = None
    """Kept only while it runs."""

    @property
    def complete_metrics(self) -> RunMetrics | None:
        """Its metrics, unless they miss so much of the run that what they lack may yet have happened."""
        if (
            self.metrics
            and self.metrics.source == "Rest"
            and self.metrics.asked_at < _MIN_METRICS_COVERAGE * self.run_seconds
        ):
            return None
        return self.metrics

    def facts(self) -> dict[str, Any]:
        """Without the clocks: they change at every look and follow from the pods, so they are not worth a write."""
        return self.model_dump(exclude={"run_seconds", "wall_seconds", "core_hours", "gib_hours"})

    @property
    def measured(self) -> bool:
        """The run came to its end, and its time can be trusted."""
        return self.outcome == Outcome.SUCCEEDED and not self.disturbed

    @property
    def inconclusive(self) -> bool:
        """Its end had nothing to do with its settings, so it is worth running again."""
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
