"""A safety rule takes a Change and yields a Violation for each thing that is wrong with it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sparktune.api.history import MemoryNeed
from sparktune.api.metrics import RunMetrics
from sparktune.spark.application import Application
from sparktune.spark.catalogue import CATALOGUE, Settings


@dataclass(frozen=True)
class Range:
    """These are the `min` and `max` that the user gave a setting, in its unit."""

    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Evidence:
    """This is what is known of a job. By default nothing is, which allows the fewest changes."""

    named: Mapping[str, Range] = field(default_factory=dict)
    """The user's `parameters` asks to have these settings searched."""
    memory: MemoryNeed = field(default_factory=MemoryNeed)
    metrics: Sequence[RunMetrics] = ()
    """These come from the job's recent runs."""
    nodes_ran_out: bool = False
    """Executors have waited for nodes in vain, so no autoscaler is adding any."""
    step_from: Settings | None = None
    """If the change is an unproven step on a production run, these are the settings that the job runs with now."""
    in_force: bool = False
    """The change is proven and running. It then needs a smaller margin, so that one heavy day does not undo it."""

    @property
    def spilled(self) -> bool:
        return any(run.spill_mib for run in self.metrics)


@dataclass(frozen=True)
class Violation:
    key: str
    reason: str
    nearest: float | None = None
    """This is the nearest value that is allowed. None stands for the job's own value."""
    lasting: bool = False
    """No run could show the change to be safe."""

    def __str__(self) -> str:
        return f"{self.key}: {self.reason}"


@dataclass(frozen=True)
class Change:
    app: Application
    settings: Settings
    evidence: Evidence

    def before(self, key: str) -> float:
        return CATALOGUE[key].read(self.app.value(key))

    def after(self, key: str) -> float:
        return CATALOGUE[key].read(self.settings[key]) if key in self.settings else self.before(key)

    def lowers(self, key: str) -> bool:
        return key in self.settings and self.after(key) < self.before(key)

    def sets(self, key: str) -> bool:
        return key in self.settings and self.settings[key] != self.app.value(key)

    def names(self, key: str) -> bool:
        return key in self.evidence.named

    def range(self, key: str) -> Range:
        return self.evidence.named.get(key, Range())

    def at_least(self, key: str, least: float, reason: str) -> Iterator[Violation]:
        """Yields a violation if the setting ends up under `least`, or under the user's `max` if that is lower."""
        least = min(least, self.range(key).high or math.inf)
        if self.after(key) < least - 1e-9:
            step = CATALOGUE[key].step
            nearest = math.ceil(least / step - 1e-9) * step
            if least <= self.before(key):
                nearest = min(nearest, self.before(key))
            yield Violation(key, reason, nearest)
