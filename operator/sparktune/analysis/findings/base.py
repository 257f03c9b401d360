"""A rule looks at a job's runs, as an expert would, and yields a Finding for each thing that is wrong."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from sparktune.api.history import MemoryNeed
from sparktune.spark.application import Application
from sparktune.spark.catalogue import Settings
from sparktune.spark.profile import RunProfile


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    """It gives the evidence in numbers, and then says what would help. It holds no text from the job."""
    stage: int | None = None
    change: Settings = field(default_factory=dict)
    """It is empty if only a change to the code or the data would help."""
    lost_seconds: float = 0
    """If there is no change for the model to predict, this is how much shorter a run could be without the fault."""


@dataclass(frozen=True)
class Job:
    app: Application
    profile: RunProfile
    """This is the run that findings are about. It had the settings of `app`."""
    profiles: Sequence[RunProfile]
    """These are all the runs that are known to have had those settings."""
    need: MemoryNeed


Rule = Callable[[Job], Iterator[Finding]]
