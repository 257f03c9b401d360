"""Works out what a run costs."""

from dataclasses import dataclass

from sparktune.spark.application import Application
from sparktune.spark.default_prices import CORE_HOUR, GIB_HOUR
from sparktune.spark.footprint import Resources, footprint


@dataclass(frozen=True)
class Prices:
    core_hour: float = CORE_HOUR
    gib_hour: float = GIB_HOUR

    def of(self, core_hours: float, gib_hours: float) -> float:
        return core_hours * self.core_hour + gib_hours * self.gib_hour

    def of_hours(self, held: Resources) -> float:
        """Returns the price of holding these resources for an hour, or of that many core-hours and MiB-hours."""
        return self.of(held.cores, held.memory_mib / 1024)

    def per_second(self, size: Resources) -> float:
        return self.of_hours(size) / 3600

    def of_run(self, app: Application | None, seconds: float, core_hours: float, gib_hours: float) -> float:
        """A run of fixed size pays for its requests during `seconds`. Any other pays for what its pods held."""
        held = self.of(core_hours, gib_hours)
        cost = held if app is None or (app.dynamic and held) else self.per_second(footprint(app).total) * seconds
        return float(f"{cost:.5g}")
