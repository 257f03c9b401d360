"""SparkTuningPolicy: tuning of recurring production runs, in place."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from sparktune.api.base import Model, Name, UserModel, rules
from sparktune.api.job import Limits, Objective, Parameters
from sparktune.api.status import Conditions

_LABEL_PATTERN = r"^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$"
LabelKey = Annotated[str, Field(pattern=_LABEL_PATTERN, max_length=317)]
_VALUES_RULE = "(self.operator in ['In', 'NotIn']) == (has(self.values) && self.values.size() > 0)"
_VALUES_MESSAGE = "In and NotIn need values, and the other operators take none"


class Mode(StrEnum):
    RECOMMEND = "Recommend"
    APPLY = "Apply"
    TUNE = "Tune"


class Requirement(UserModel):
    model_config = ConfigDict(json_schema_extra=rules((_VALUES_RULE, _VALUES_MESSAGE)))

    key: LabelKey
    """A label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it is tested."""
    values: list[str] | None = Field(None, max_length=100)
    """For In and NotIn."""


class Selector(UserModel):
    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that a run must have."""
    match_expressions: list[Requirement] | None = Field(None, max_length=20)
    """Tests that its labels must pass."""


class PolicySpec(UserModel):
    selector: Selector
    """The SparkApplications of this namespace to learn from. An empty one selects them all."""
    group_by: LabelKey | None = None
    """The label whose value names a run's job. A run without it belongs to its ScheduledSparkApplication."""
    mode: Mode = Mode.RECOMMEND
    """Recommend changes nothing. Apply injects a SparkTuningJob's result. Tune takes one careful step a run."""
    result_of: Name | None = None
    """For Apply, the SparkTuningJob. Defaults to the newest confirmed one that refers to the run's schedule."""
    objective: Objective = Field(default_factory=Objective)
    """What better means. In Tune mode, a deadline is held by moving executors and partitions."""
    limits: Limits = Field(default_factory=Limits)
    """The most that one run may request. Defaults to what the job itself asks for."""
    parameters: Parameters = Field(default_factory=dict)
    """Narrows, adds or pins Spark settings, by key."""
    model: Name = "default"
    """The SparkTuningModel to learn from and add to."""


class PolicyStatus(Model):
    observed_generation: int | None = None
    """The generation of the spec that this describes."""
    jobs: int = 0
    """Recurring jobs seen."""
    runs: int = 0
    """Their finished runs."""
    saved: float = 0
    """An estimate of the cost saved so far, at the chart's prices, with steps and failures counted against it."""
    saving: str = "0%"
    """The same, as a share of what the runs would have cost."""
    conditions: Conditions = Field(default_factory=list)
    """Ready, and DeadlineMet where a deadline is held."""
