"""The status of a SparkTuningJob."""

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
    """The trial that first ran these settings."""
    duration: str
    seconds: float
    """After a confirmed win, the geometric mean of the confirmation runs."""
    cost: float
    settings: dict[str, str] = Field(default_factory=dict)
    """What differs from the baseline."""


class Gain(Model):
    percent: float
    """How much lower the objective was in the confirmation runs."""
    low_percent: float
    """The lower end of a confidence interval of at least 95%."""
    high_percent: float
    """Its upper end."""
    pairs: int
    """How many pairs of runs it rests on."""


class Change(Model):
    key: str
    before: str
    """The baseline's value, which may be Spark's default."""
    after: str
    reason: str


class Spent(Model):
    seconds: float = 0
    """Budget time used before `since`."""
    since: datetime | None = None
    """When the clock last started. Absent while it stands still."""
    core_hours: float = 0
    cost: float = 0

    def seconds_at(self, now: datetime) -> float:
        return self.seconds + ((now - self.since).total_seconds() if self.since else 0)


class Prior(Model):
    runs: int
    """Runs of other tunings that the model held."""
    weights: bool
    """Whether its stored weights fitted this job's search space."""


class Fingerprint(Model):
    sizes: str
    """A digest of the sizes and counts of its pods and partitions."""
    settings: str
    """A digest of those, and of its other Spark settings."""
    code: str
    """A digest of its image, main file, libraries and plugins."""


class JobStatus(Model):
    observed_generation: int | None = None
    """The generation of the spec that this describes."""
    phase: Phase = Phase.PENDING
    """How far it has come."""
    verdict: Verdict | None = None
    """Present once it has succeeded."""
    steps: str | None = None
    """Online steps made, out of the budget's."""
    trials: int = 0
    """Launches so far."""
    max_launches: int | None = None
    """The most launches that can happen under this spec, retries included."""
    baseline: Figures | None = None
    """The job's own settings."""
    best: Figures | None = None
    """The best seen. It is proven only when the verdict is Improved or Rescued."""
    speedup: str | None = None
    """Baseline time over tuned time. Only a confirmed result has one."""
    saving: str | None = None
    """The fall in cost; negative if the faster job costs more. Only a confirmed result has one."""
    gain: Gain | None = None
    """What the confirmation measured."""
    changes: list[Change] = Field(default_factory=list)
    """What a confirmed result changes, and why."""
    spent: Spent = Field(default_factory=Spent)
    """What the tuning has used."""
    prior: Prior | None = None
    """What the search started from."""
    fingerprint: Fingerprint | None = None
    """Stands for the application that was tuned, so that `apply` can tell whether it has changed."""
    config_map: str | None = None
    """The result, once it is written."""
    notes: list[str] = Field(default_factory=list)
    """Settings that are left alone, and why."""
    conditions: Conditions = Field(default_factory=list)
    """Ready, Reconciling and Stalled; LoadKnown, MetricsKnown and ModelUsable."""
