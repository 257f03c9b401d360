"""Defines the status of a SparkTuningJob."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field

from sparktune.api.base import Model


class Phase(StrEnum):
    PENDING = "Pending"
    BASELINE = "Baseline"
    TRAINING = "Training"
    TUNING = "Tuning"
    CONFIRMING = "Confirming"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Verdict(StrEnum):
    IMPROVED = "Improved"
    RESCUED = "Rescued"
    NO_IMPROVEMENT = "NoImprovement"
    UNCONFIRMED = "Unconfirmed"


class Condition(Model):
    type: str
    status: Literal["True", "False"]
    reason: str
    message: str
    observed_generation: int
    last_transition_time: datetime


_KEYED_BY_TYPE: dict[str, Any] = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
Conditions = Annotated[list[Condition], Field(json_schema_extra=_KEYED_BY_TYPE)]


class Figures(Model):
    trial: str
    """This is the trial that first ran these settings."""
    duration: str
    seconds: float
    """After a confirmed improvement, this is the median of the confirmation runs' times."""
    cost: float
    settings: dict[str, str] = Field(default_factory=dict)
    """These settings differ from the baseline's."""


class Gain(Model):
    percent: float
    """The objective is estimated to be this much lower. If the result mends a missed deadline, it may be the time."""
    low_percent: float
    """This is the lower end of an interval with a coverage of at least 95%."""
    high_percent: float
    """This is the upper end of that interval."""
    pairs: int
    """The estimate is based on at least this many runs of the baseline, and as many of the best settings."""


class Change(Model):
    key: str
    before: str
    """This is the baseline's value, which may be Spark's default."""
    after: str
    reason: str


class Spent(Model):
    seconds: float = 0
    """The tuning used this much of its time budget before `since`."""
    since: datetime | None = None
    """The budget's clock last started at this time. It is absent while the clock is stopped."""
    core_hours: float = 0
    cost: float = 0

    def seconds_at(self, now: datetime) -> float:
        return self.seconds + ((now - self.since).total_seconds() if self.since else 0)


class Prior(Model):
    runs: int
    """The model held this many runs of other tunings."""
    weights: bool
    """This is true if the model's stored weights fitted this job's search space."""


class Fingerprint(Model):
    sizes: str
    """This is a digest of the sizes and counts of the application's pods and partitions."""
    settings: str
    """This is a digest of the application's sizes and all its other Spark settings."""
    code: str
    """This is a digest of the application's image, main file, libraries and plugins."""


class JobStatus(Model):
    observed_generation: int | None = None
    """The status describes this generation of the spec."""
    phase: Phase = Phase.PENDING
    """The phase says how far the tuning has come."""
    verdict: Verdict | None = None
    """The verdict appears once the tuning has succeeded."""
    steps: str | None = None
    """This shows how many of the budget's online steps have been taken."""
    trials: int = 0
    """This many trials have been launched so far."""
    max_launches: int | None = None
    """At most this many trials can be launched under this spec, retries included."""
    baseline: Figures | None = None
    """These figures were measured with the job's own settings."""
    best: Figures | None = None
    """These are the best figures so far. They are proven only when the verdict is Improved or Rescued."""
    speedup: str | None = None
    """The speedup is the baseline's time divided by the tuned time. Only a confirmed result has one."""
    saving: str | None = None
    """The saving is the fall in cost, and is negative if the job costs more. Only a confirmed result has one."""
    gain: Gain | None = None
    """The confirmation runs measured this gain."""
    changes: list[Change] = Field(default_factory=list)
    """Each entry names a setting that a confirmed result changes, and gives the reason."""
    spent: Spent = Field(default_factory=Spent)
    """The tuning has used this much of its budget."""
    prior: Prior | None = None
    """The prior says what the model knew when the search started."""
    fingerprint: Fingerprint | None = None
    """The fingerprint identifies the application that was tuned, so that `apply` can tell whether it has changed."""
    config_map: str | None = None
    """This ConfigMap holds the result, once it is written."""
    notes: list[str] = Field(default_factory=list)
    """The notes say which settings are left alone, and why."""
    remarks: list[str] | None = None
    """These say how the result changes the number of output files, and what only a change of code would mend."""
    conditions: Conditions = Field(default_factory=list)
    """The conditions are Ready, Reconciling, Stalled, LoadKnown, MetricsKnown and ModelUsable."""
