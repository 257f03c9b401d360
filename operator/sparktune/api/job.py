"""The spec of a SparkTuningJob. Each CEL rule has its twin here, for files that no API server sees."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from sparktune.api.base import Duration, Name, Scalar, UserModel, rules
from sparktune.spark import units

NOT_SAFE_MESSAGE = (
    "every trial repeats your job's writes: set workload.safeToRerun to true once that is safe, "
    "using trialOverrides to redirect them if need be"
)
_ONE_SOURCE_MESSAGE = "set exactly one of hibench, applicationRef and template"
_ONE_SOURCE = "[has(self.hibench), has(self.applicationRef), has(self.template)].filter(x, x).size() == 1"
_WORKLOAD_RULES = rules((_ONE_SOURCE, _ONE_SOURCE_MESSAGE), ("has(self.hibench) || self.safeToRerun", NOT_SAFE_MESSAGE))
_ABOVE_ZERO = rules(("string(self).matches('^[0-9.]*[1-9]')", "must be above zero"))
_CORES_SCHEMA: dict[str, Any] = {"x-kubernetes-int-or-string": True} | _ABOVE_ZERO


class HiBench(UserModel):
    name: Literal["wordcount", "terasort", "pagerank", "kmeans"]
    """Which workload."""
    size: Literal["tiny", "small", "d1", "d2", "d3"] = "tiny"
    """d1 to d3 are the DeepCAT paper's sizes."""
    data_path: str | None = Field(None, min_length=1, max_length=1024)
    """A folder that every pod can use. The input is written there once, then read as files instead of generated."""
    application: dict[str, Any] | None = None
    """Merged over the generated SparkApplication spec: resources, coreRequest, placement."""


class ApplicationRef(UserModel):
    api_group: str = "sparkoperator.k8s.io"
    """The API group of the object."""
    kind: str = "SparkApplication"
    """The kind of the object."""
    name: Name
    """Its name, in this job's namespace."""


class TrialOverrides(UserModel):
    arguments: list[Scalar] | None = None
    """Replaces the job's arguments."""
    spark_conf: dict[str, Scalar] = Field(default_factory=dict)
    """Set over the job's sparkConf. These keys are not tuned."""
    env: dict[str, Scalar] = Field(default_factory=dict)
    """Environment variables for the driver and the executors, by name."""


class Workload(UserModel):
    model_config = ConfigDict(json_schema_extra=_WORKLOAD_RULES)

    hibench: HiBench | None = None
    """A built-in workload."""
    application_ref: ApplicationRef | None = None
    """An existing application. It is read once and never changed."""
    template: dict[str, Any] | None = None
    """A SparkApplication spec."""
    safe_to_rerun: bool = False
    """Required for your own job: every trial repeats its writes."""
    runs_to_completion: bool | None = None
    """Set it to true for a job that looks like a stream or a server, but ends by itself."""
    trial_overrides: TrialOverrides = Field(default_factory=TrialOverrides)
    """Applied to trials, never to the result. ${trial} in a value becomes the trial's name."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.hibench, self.application_ref, self.template)) != 1:
            raise ValueError(_ONE_SOURCE_MESSAGE)
        return self


def _longer_than_zero(duration: str | None) -> str | None:
    if duration is not None and not units.duration_seconds(duration):
        raise ValueError("must be longer than zero")
    return duration


class Objective(UserModel):
    minimize: Literal["duration", "cost"] = "duration"
    """Cost is requested core-hours and GiB-hours, at the chart's prices."""
    deadline: Duration | None = None
    """The longest that the tuned job may run. With none, a cost result may be at most 10% slower than the baseline."""

    _check_deadline = field_validator("deadline")(_longer_than_zero)


class Limits(UserModel):
    cores: Scalar | None = Field(None, pattern=r"^[0-9]+(\.[0-9]+)?m?$", max_length=16, json_schema_extra=_CORES_SCHEMA)
    """CPU requests of all pods together, such as 64 or 1500m."""
    memory: str | None = Field(None, pattern=r"^[0-9]+(\.[0-9]+)?[MGT]i?$", max_length=16)
    """Memory requests of all pods together, such as 256Gi."""


class ParameterSpec(UserModel):
    min: Scalar | None = None
    """The lowest value to try."""
    max: Scalar | None = None
    """The highest value to try."""
    pinned: bool = False
    """Keeps the job's own value."""

    @model_validator(mode="after")
    def _pinned_or_ranged(self) -> Self:
        if self.pinned and (self.min is not None or self.max is not None):
            raise ValueError("a pinned setting takes no min or max")
        return self


Parameters = Annotated[dict[str, ParameterSpec], Field(max_length=100)]


class Training(UserModel):
    trials: int = Field(0, ge=0, le=2000)
    """Exploratory runs before the online steps. TD3 is trained on them."""


class Budget(UserModel):
    steps: int = Field(10, ge=0, le=200)
    """Online steps. Baseline, training and confirmation runs come on top."""
    time: Duration = "24h"
    """A hard cap on the whole tuning. It counts a trial's queueing, but not time spent suspended or finished."""
    core_hours: float | None = Field(None, gt=0)
    """A hard cap on the requested core-hours of all trials."""
    progress_timeout: Duration | None = None
    """A trial that finishes no task and reads no data for this long is stopped. Defaults to 30m."""

    _check_time = field_validator("time", "progress_timeout")(_longer_than_zero)


class Output(UserModel):
    config_map: Name | None = None
    """Defaults to <name>-tuned."""


class JobSpec(UserModel):
    workload: Workload
    """What to tune."""
    objective: Objective = Field(default_factory=Objective)
    """What better means."""
    limits: Limits = Field(default_factory=Limits)
    """The most that one trial may request. Defaults to the baseline's requests; built-in workloads have their own."""
    parameters: Parameters = Field(default_factory=dict)
    """Narrows, adds or pins Spark settings, by key."""
    training: Training = Field(default_factory=Training)
    """The offline stage."""
    budget: Budget = Field(default_factory=Budget)
    """What the tuning may spend. Raise it on a finished job to go on."""
    parallelism: int = Field(1, ge=1, le=32)
    """How many training trials may run at once. Every other trial runs alone."""
    strategy: Literal["auto", "deepcat"] = "auto"
    """deepcat is the paper's method, unchanged."""
    seed: int = Field(0, ge=0, le=2**31 - 1)
    """The same seed and measurements give the same trials."""
    model: Name = "default"
    """The SparkTuningModel to learn from and add to. It is created if need be."""
    output: Output = Field(default_factory=Output)
    """Where the result goes."""
    suspend: bool = False
    """Stops running trials and the budget's clock."""


FROZEN_ONCE_STARTED = ("workload", "objective", "parameters", "strategy", "seed", "model")
"""Fields whose change would invalidate the trials so far."""
