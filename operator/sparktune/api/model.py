"""SparkTuningModel: experience, and weights trained on it."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from sparktune.api.base import FORMAT_VERSION, Model
from sparktune.api.trial import NodeLoad, Outcome


class Run(Model):
    """One run of experience, in real units, so that it outlives any one search space."""

    uid: str
    """The trial's."""
    workload: str
    """A digest that is the same for every tuning of one job."""
    family: str | None = None
    """A digest that is also the same at other input sizes. Absent means `workload`."""
    cluster: str | None = None
    """Where it ran, if not where the model is kept."""
    local: bool
    settings: dict[str, str]
    """The value of every setting that could have been searched."""
    outcome: Outcome
    seconds: NonNegativeFloat | None = None
    cost: NonNegativeFloat | None = None
    baseline_seconds: PositiveFloat
    baseline_cost: float | None = None
    baseline_slots: PositiveInt
    baseline_memory_mib: PositiveFloat
    load: NodeLoad | None = None
    next_load: NodeLoad | None = None
    profile: list[float] | None = None
    """What the baseline did inside, for telling which jobs are alike."""

    @property
    def failed(self) -> bool:
        return self.outcome not in (Outcome.SUCCEEDED, Outcome.TOO_SLOW) or not self.seconds


class Weights(Model):
    signature: str
    """Stands for the search space and objective that they were trained for."""
    job: str
    """The UID of the job that wrote them."""
    safetensors: str
    """In base64."""


class ModelSpec(Model):
    format_version: int = FORMAT_VERSION
    runs: int = 0
    """How many runs `experience` holds."""
    experience: str | None = None
    """A JSON list of runs, gzipped, in base64. Written by sparktune."""
    weights: Weights | None = None
    """A cache that can be deleted at any time. Written by sparktune."""
