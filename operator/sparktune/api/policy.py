"""A SparkTuningPolicy tunes recurring jobs from their production runs."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from sparktune.api.base import Duration, Model, Name, UserModel, rules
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
    """The requirement tests the label with this key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """The operator says how the label is tested."""
    values: list[str] | None = Field(None, max_length=100)
    """In and NotIn compare the label with these values. The other operators take none."""


class Selector(UserModel):
    match_labels: dict[str, str] = Field(default_factory=dict)
    """A run must have all of these labels."""
    match_expressions: list[Requirement] | None = Field(None, max_length=20)
    """A run's labels must meet all of these requirements."""


class PolicySpec(UserModel):
    selector: Selector
    """The policy learns from the runs in its namespace that have these labels. If empty, it selects all."""
    group_by: LabelKey | None = None
    """The value of this label names a run's job. Without it, a run goes by its schedule or its name."""
    mode: Mode = Mode.RECOMMEND
    """Recommend changes nothing. Apply injects a SparkTuningJob's result. Tune takes one safe step per run."""
    result_of: Name | None = None
    """Apply mode injects this SparkTuningJob's result. The default is the newest confirmed one for the schedule."""
    objective: Objective = Field(default_factory=Objective)
    """The objective says what to minimise. Tune mode meets a deadline by changing executors and partitions."""
    limits: Limits = Field(default_factory=Limits)
    """A run may request at most this. The default is what the job itself requests."""
    parameters: Parameters = Field(default_factory=dict)
    """Each entry narrows, adds or pins the Spark setting that its key names."""
    model: Name = "default"
    """The policy learns from this SparkTuningModel and adds its runs to it."""
    forget_after: Duration | None = None
    """The history of a job that has not run for this long is deleted. The default is 2400h, which is 100 days."""


class PolicyStatus(Model):
    observed_generation: int | None = None
    """The status describes this generation of the spec."""
    jobs: int = 0
    """The policy follows this many recurring jobs."""
    runs: int = 0
    """Those jobs have finished this many runs."""
    saved: float = 0
    """This estimates the cost saved so far, at the chart's prices, with steps and failures counted against it."""
    saving: str = "0%"
    """This is `saved` as a share of what the runs would have cost."""
    conditions: Conditions = Field(default_factory=list)
    """The conditions are Ready and, if the policy enforces a deadline, DeadlineMet."""
