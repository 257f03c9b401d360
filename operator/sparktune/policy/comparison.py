"""Compares runs that had different amounts of work to do.

Log time is taken to be a level for each set of settings, plus a slope times log work. The slope is learned from
runs of the same settings. What is not known of it widens the error, so a light day proves nothing.
"""

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from sparktune.api.history import ProductionRun

_USUAL_SLOPE, _SLOPE_DOUBT = 0.8, 0.3
_USUAL_NOISE, _NOISE_WEIGHT = 0.05, 2
_CLOCK_ERROR_SECONDS = 0.4


@dataclass(frozen=True)
class Difference:
    """In logs."""

    mean: float
    error: float
    freedom: float

    @property
    def ratio(self) -> float:
        return math.exp(self.mean)

    def surely_below_zero(self, level: float) -> bool:
        return bool(self.mean + stdtrit(self.freedom, 1 - level) * self.error < 0)


class WorkNormalisedEstimator:
    def __init__(self, runs: list[ProductionRun], measure: Literal["seconds", "cost"]) -> None:
        """`runs` are of one job, with the same settings of the user's own."""
        self._measure = measure
        timed = [run for run in runs if run.timed]
        self._kind = max(Counter(run.work_kind for run in timed).items(), key=lambda item: item[1], default=[None])[0]
        groups = defaultdict(list)
        for run in filter(self.fits, timed):
            groups[frozenset(run.settings.items())].append(self._point(run))
        centred = [np.array(points) - np.mean(points, axis=0) for points in groups.values()]
        works, values = np.vstack([np.empty((0, 2)), *centred]).T
        self._freedom = _NOISE_WEIGHT + len(works) - len(groups)
        self._noise, weights = _USUAL_NOISE, np.ones(len(works))
        for _ in range(4):
            precision = weights @ works**2 / self._noise**2 + _SLOPE_DOUBT**-2
            self._slope = (weights @ (works * values) / self._noise**2 + _USUAL_SLOPE / _SLOPE_DOUBT**2) / precision
            self._slope_error = precision**-0.5
            residuals = values - self._slope * works
            # One run that a neighbour slowed would otherwise hide every gain for weeks.
            most = 4 * max(0.03, float(np.median(np.abs(residuals[residuals != 0]))) if residuals.any() else 0)
            weights = most / np.maximum(residuals, most)
            unknown_slope = works @ works * self._slope_error**2
            squares = ((residuals * weights) ** 2).sum() + unknown_slope + _NOISE_WEIGHT * _USUAL_NOISE**2
            self._noise = math.sqrt(squares / self._freedom)
        shortest = min((run.status.seconds or 1 for run in timed), default=math.inf)
        self._noise = max(self._noise, _CLOCK_ERROR_SECONDS / shortest)

    @property
    def blind(self) -> bool:
        """The runs do not tell their work, so a light day cannot be told from a gain by any one of them."""
        return self._kind is None

    def fits(self, run: ProductionRun) -> bool:
        """Where most runs tell their work, one that does not cannot be compared with them."""
        return run.timed and (self._kind is None or run.work_kind == self._kind)

    def difference(self, runs: list[ProductionRun], references: list[ProductionRun]) -> Difference:
        """Stray runs are slow ones. The mean of `runs` and the median of `references` let neither make a gain."""
        ours, theirs = (np.array([self._point(run) for run in each]) for each in (runs, references))
        levels = [points[:, 1] - self._slope * points[:, 0] for points in (ours, theirs)]
        apart = ours[:, 0].mean() - theirs[:, 0].mean()
        spread = self._noise * math.sqrt(1 / len(runs) + 1.25 / len(references))
        usual = statistics.median(levels[1]) if len(references) > 2 else levels[1].min()
        return Difference(float(levels[0].mean() - usual), math.hypot(spread, self._slope_error * apart), self._freedom)

    def _point(self, run: ProductionRun) -> tuple[float, float]:
        work = run.work if self._kind and run.work else 1
        return math.log(work), math.log(getattr(run.status, self._measure) or 1e-12)
