"""Works out from the stage model how many executors hold a deadline, for any amount of work."""

import math
from collections.abc import Callable

import numpy as np

from sparktune.analysis.model.stage_model import StageModel
from sparktune.api.history import ProductionRun
from sparktune.policy.config import CONFIG
from sparktune.policy.profiles import with_profiles
from sparktune.search.plan import Plan
from sparktune.spark.catalogue import Settings

# The model is asked about these multiples of the latest size, and the sizes in between are interpolated.
_SIZES = (0.3, 0.75, 1, 1.3, 2, 4)
_MOST_COUNTS = 200


class Sizer:
    def __init__(
        self, plan: Plan, runs: list[ProductionRun], settings_of: Callable[[int], Settings], least: int, most: int
    ) -> None:
        """The last of `runs` has a profile, and says how much work it had."""
        model = StageModel([(profile, plan.application(settings)) for settings, profile in with_profiles(runs)])
        self._now = min(max(model.latest.app.executors, least), most)
        self._work, self._driver = runs[-1].work or 1, model.latest.driver_seconds
        asked = sorted({min(max(round(self._now * factor), least), most) for factor in _SIZES})
        predictions = [model.predict(plan.application(settings_of(count))) for count in asked]
        active = [max(1e-3, each.seconds - self._driver) for each in predictions]
        # The doubt whether more executors help is no reason to withhold them, so only a cut widens the margin.
        margins = [each.high / each.seconds for each in predictions]
        margins = margins[: asked.index(self._now) + 1]
        self._counts = np.union1d(np.geomspace(asked[0], asked[-1], _MOST_COUNTS).round(), [self._now])
        self._active, self._margin = (
            np.exp(np.interp(np.log(self._counts), np.log(asked[: len(each)]), np.log(each)))
            for each in (active, margins)
        )

    def executors(self, work: float, seconds: float) -> int:
        """Returns the fewest that do this work in time."""
        allowed = np.maximum(seconds / self._margin - self._driver, CONFIG.least_active_share * seconds)
        overrun = self._active * work / self._work / allowed
        fewest = min(self._counts[overrun <= 1], default=math.inf)
        if (needed := float(overrun[self._counts == self._now][0])) > 1:
            # A few noisy runs can look like a ceiling, and only a larger run shows whether there is one.
            fewest = min(fewest, math.ceil(self._now * needed**2), self._counts[-1])
        return int(fewest)
