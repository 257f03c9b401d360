"""Defines the spec of a SparkTuningJob. Validators repeat the CEL rules, for files that no API server sees."""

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
    """This is the name of the built-in workload."""
    size: Literal["tiny", "small", "d1", "d2", "d3"] = "tiny"
    """d1 to d3 are the DeepCAT paper's sizes."""
    data_path: str | None = Field(None, min_length=1, max_length=1024)
    """Every pod must be able to use this folder. The input is written there once, then read instead of generated."""
    application: dict[str, Any] | None = None
    """These fields are merged over the generated SparkApplication spec, for example to set resources or placement."""


class ApplicationRef(UserModel):
    api_group: str = "sparkoperator.k8s.io"
    """This is the API group of the object."""
    kind: str = "SparkApplication"
    """This is the kind of the object."""
    name: Name
    """This is the name of the object, which must be in this job's namespace."""


class TrialOverrides(UserModel):
    arguments: list[Scalar] | None = None
    """These arguments replace the job's own."""
    spark_conf: dict[str, Scalar] = Field(default_factory=dict)
    """These settings override the job's sparkConf, and they are not tuned."""
    env: dict[str, Scalar] = Field(default_factory=dict)
    """These environment variables are set on the driver and the executors."""


class Workload(UserModel):
    model_config = ConfigDict(json_schema_extra=_WORKLOAD_RULES)

    hibench: HiBench | None = None
    """Trials run this built-in workload."""
    application_ref: ApplicationRef | None = None
    """Trials run copies of this existing application. It is read once and never changed."""
    template: dict[str, Any] | None = None
    """Trials run this SparkApplication spec."""
    safe_to_rerun: bool = False
    """You must set this to true to tune your own job, because every trial repeats the job's writes."""
    runs_to_completion: bool | None = None
    """Set it to true for a job that looks like a stream or a server, but ends by itself."""
    trial_overrides: TrialOverrides = Field(default_factory=TrialOverrides)
    """These changes apply to trials, never to the result. ${trial} in a value becomes the trial's name."""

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
    """The tuned job may run this long. With no deadline, a cost result may be at most 10% slower than the baseline."""

    _check_deadline = field_validator("deadline")(_longer_than_zero)


class Limits(UserModel):
    cores: Scalar | None = Field(None, pattern=r"^[0-9]+(\.[0-9]+)?m?$", max_length=16, json_schema_extra=_CORES_SCHEMA)
    """All pods together may request this much CPU, such as 64 or 1500m."""
    memory: str | None = Field(None, pattern=r"^[0-9]+(\.[0-9]+)?[MGT]i?$", max_length=16)
    """All pods together may request this much memory, such as 256Gi."""


class ParameterSpec(UserModel):
    min: Scalar | None = None
    """This is the lowest value to try."""
    max: Scalar | None = None
    """This is the highest value to try."""
    pinned: bool = False
    """A pinned setting keeps the job's own value."""

    @model_validator(mode="after")
    def _pinned_or_ranged(self) -> Self:
        if self.pinned and (self.min is not None or self.max is not None):
            raise ValueError("a pinned setting takes no min or max")
        return self


Parameters = Annotated[dict[str, ParameterSpec], Field(max_length=100)]


class Training(UserModel):
    trials: int = Field(0, ge=0, le=2000)
    """This many exploratory runs come before the online steps. TD3 is trained on them."""


class Budget(UserModel):
    steps: int = Field(10, ge=0, le=200)
    """The search may take this many online steps. Baseline, training and confirmation runs are not counted."""
    time: Duration = "24h"
    """The whole tuning may take this long. A trial's queueing counts, but time spent suspended or finished does not."""
    core_hours: float | None = Field(None, gt=0)
    """All trials together may request at most this many core-hours."""
    progress_timeout: Duration | None = None
    """A trial that finishes no task and reads no data for this long is stopped. The default is 30m."""

    _check_time = field_validator("time", "progress_timeout")(_longer_than_zero)


class Output(UserModel):
    config_map: Name | None = None
    """The result is written to this ConfigMap. The default is <name>-tuned."""


class JobSpec(UserModel):
    workload: Workload
    """The workload is the Spark job to tune."""
    objective: Objective = Field(default_factory=Objective)
    """The objective says what to minimise, and by when a run must end."""
    limits: Limits = Field(default_factory=Limits)
    """A trial may request at most this. The default is the baseline's requests; built-in workloads have their own."""
    parameters: Parameters = Field(default_factory=dict)
    """Each entry narrows, adds or pins the Spark setting that its key names."""
    training: Training = Field(default_factory=Training)
    """Training is the offline stage, which comes before the online steps."""
    budget: Budget = Field(default_factory=Budget)
    """The budget limits what the tuning may spend. Raise it on a finished job to continue the tuning."""
    parallelism: int = Field(1, ge=1, le=32)
    """This many training trials may run at once. Every other trial runs alone."""
    strategy: Literal["auto", "deepcat"] = "auto"
    """The strategy chooses each trial's settings. deepcat is the method of the DeepCAT paper."""
    seed: int = Field(0, ge=0, le=2**31 - 1)
    """The same seed and measurements give the same trials."""
    model: Name = "default"
    """The tuning learns from this SparkTuningModel and adds its runs to it. It is created if it does not exist."""
    output: Output = Field(default_factory=Output)
    """The output says where the result is written."""
    suspend: bool = False
    """Setting this to true stops the running trials and the budget's clock."""


FROZEN_ONCE_STARTED = ("workload", "objective", "parameters", "strategy", "seed", "model")
"""A change to one of these fields would invalidate the trials so far."""
