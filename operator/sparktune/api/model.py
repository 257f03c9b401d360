"""SparkTuningModel: experience, and weights trained on it."""

from sparktune.api.base import FORMAT_VERSION, Model
from sparktune.api.trial import NodeLoad, Outcome


class Run(Model):
    """One run of experience, in real units, so that it outlives any one search space."""

    uid: str
    """The trial's."""
    workload: str
    """A digest that is the same for every tuning of one job."""
    local: bool
    settings: dict[str, str]
    """The value of every searched setting."""
    outcome: Outcome
    seconds: float | None = None
    cost: float | None = None
    baseline_seconds: float
    baseline_cost: float
    baseline_slots: int
    baseline_memory_mib: float
    load: NodeLoad | None = None
    next_load: NodeLoad | None = None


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
