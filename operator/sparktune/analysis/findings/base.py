"""A rule looks at a job's runs, as an expert would, and yields a Finding for each thing that is wrong.

It may yield several of one kind, each with another change, the one that it prefers first. It need not ask whether a
change is safe or worth making, since `advice` does that.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sparktune.analysis.model.contention import ClusterEvidence
from sparktune.analysis.model.replay import Replay
from sparktune.analysis.model.scenario import Conf, Scenario
from sparktune.analysis.model.stage_work import StageWork
from sparktune.analysis.model.task_counts import files_read
from sparktune.api.history import MemoryNeed
from sparktune.spark.application import Application
from sparktune.spark.catalogue import Settings
from sparktune.spark.profile import RunProfile, Stage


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


class StageView(NamedTuple):
    stage: Stage
    conf: Conf
    work: StageWork
    slots: float
    seconds: float
    """This is its part of the run's time."""

    @property
    def read_bytes(self) -> float:
        """For a scan this is the size of its files, which Spark reports more reliably than the bytes that it read."""
        scanned = files_read(self.stage, self.conf).size if self.stage.metrics.input_bytes else 0
        return scanned + self.stage.metrics.shuffle_read_bytes

    def seconds_saved(self, better: StageWork) -> float:
        return self.seconds * (1 - better.duration(self.slots) / self.work.duration(self.slots))


@dataclass(frozen=True)
class Job:
    app: Application
    profile: RunProfile
    """This is the run that findings are about. It had the settings of `app`."""
    profiles: Sequence[RunProfile]
    """These are all the runs that are known to have had those settings."""
    need: MemoryNeed
    cluster: ClusterEvidence = field(default_factory=ClusterEvidence)

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.profile, self.app)

    @cached_property
    def stages(self) -> list[StageView]:
        """The stage that took longest comes first."""
        replay, scenario = self.replay, Scenario(self.profile, self.app, self.app)
        confs = [scenario.confs(stage)[0] for stage in replay.stages]
        views = map(StageView, replay.stages, confs, replay.work, replay.slots, replay.stage_seconds)
        return sorted(views, key=lambda view: -view.seconds)


Rule = Callable[[Job], Iterator[Finding]]
