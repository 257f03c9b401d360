"""A SparkTuningModel holds past runs, and the weights that were trained on them."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from sparktune.api.base import FORMAT_VERSION, Model
from sparktune.api.trial import NodeLoad, Outcome


class Run(Model):
    """Records one past run in real units, so that it outlives any one search space."""

    uid: str
    """This is the UID of the trial."""
    workload: str
    """This is a digest that is the same for every tuning of one job."""
    family: str | None = None
    """This digest stays the same at other input sizes. If it is absent, `workload` takes its place."""
    cluster: str | None = None
    """This names the cluster that ran it, unless that is the cluster that keeps the model."""
    local: bool
    settings: dict[str, str]
    """This is the value of every setting that could have been searched."""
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
    """These features of the baseline's metrics are used to find similar jobs."""

    @property
    def failed(self) -> bool:
        return self.outcome not in (Outcome.SUCCEEDED, Outcome.TOO_SLOW) or not self.seconds


class Weights(Model):
    signature: str
    """The signature identifies the search space and the objective that the weights were trained for."""
    job: str
    """This is the UID of the job that wrote the weights."""
    safetensors: str
    """The weights are stored in the safetensors format, encoded in base64."""


class ModelSpec(Model):
    format_version: int = FORMAT_VERSION
    runs: int = 0
    """This says how many runs `experience` holds."""
    experience: str | None = None
    """sparktune writes the runs here as a JSON list, gzipped and encoded in base64."""
    weights: Weights | None = None
    """sparktune caches trained weights here. You can delete them at any time."""
