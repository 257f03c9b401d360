"""Compares production runs that had different amounts of work.

The model is log(time) = a level for each set of settings + slope * log(work). The slope is fitted to runs with the
same settings. Its uncertainty widens the standard error, so a day with little input cannot pass for a gain.
"""

import math
import statistics
from collections import defaultdict
from typing import Literal

import numpy as np

from sparktune.api.history import Evaluation, HistorySpec, ProductionRun
from sparktune.policy.config import CONFIG
from sparktune.tuning.sequential_test import LogRatio


class WorkNormalisedEstimator:
    def __init__(self, runs: list[ProductionRun], measure: Literal["seconds", "cost"]) -> None:
        """`runs` belong to one job, and the user's own settings are the same in all of them."""
        self._measure = measure
        timed = [run for run in runs if run.status.measured]
        self._kind = statistics.mode(run.work_kind for run in timed) if timed else None
        self.knows_work = self._kind is not None
        groups = defaultdict(list)
        for run in filter(self.fits, timed):
            groups[frozenset(run.settings.items())].append(self._point(run))
        centred = [np.array(points) - np.mean(points, axis=0) for points in groups.values()]
        works, values = np.vstack([np.empty((0, 2)), *centred]).T
        self._dof = CONFIG.prior_noise_runs + len(works) - len(groups)
        self._noise, weights = CONFIG.prior_noise, np.ones(len(works))
        prior_squares = CONFIG.prior_noise_runs * CONFIG.prior_noise**2
        for _ in range(4):
            precision = weights @ works**2 / self._noise**2 + CONFIG.prior_slope_std**-2
            evidence = weights @ (works * values) / self._noise**2
            self._slope = (evidence + CONFIG.prior_slope / CONFIG.prior_slope_std**2) / precision
            self._slope_error = precision**-0.5
            residuals = values - self._slope * works
            # Slow outliers get less weight. Otherwise one noisy neighbour would hide every gain for weeks.
            cutoff = 4 * max(0.03, float(np.median(np.abs(residuals[residuals != 0]))) if residuals.any() else 0)
            weights = cutoff / np.maximum(residuals, cutoff)
            unknown_slope = works @ works * self._slope_error**2
            squares = ((residuals * weights) ** 2).sum() + unknown_slope + prior_squares
            self._noise = math.sqrt(squares / self._dof)
        shortest = min((run.status.seconds or 1 for run in timed), default=math.inf)
        self._noise = max(self._noise, CONFIG.clock_error_seconds / shortest)

    def fits(self, run: ProductionRun) -> bool:
        """A run can be compared only if it reports its work in the same way as most others."""
        return run.status.measured and (self._kind is None or run.work_kind == self._kind)

    def compare(self, runs: list[ProductionRun], references: list[ProductionRun]) -> LogRatio:
        """Outliers are slow, so the mean of `runs` and the median of `references` keep them from faking a gain."""
        points, reference_points = (np.array([self._point(run) for run in each]) for each in (runs, references))
        levels, reference_levels = (each[:, 1] - self._slope * each[:, 0] for each in (points, reference_points))
        work_gap = points[:, 0].mean() - reference_points[:, 0].mean()
        spread = self._noise * math.sqrt(1 / len(runs) + 1.25 / len(references))
        usual = statistics.median(reference_levels) if len(references) > 2 else reference_levels.min()
        return LogRatio(float(levels.mean() - usual), math.hypot(spread, self._slope_error * work_gap), self._dof)

    def _point(self, run: ProductionRun) -> tuple[float, float]:
        work = run.work if self._kind and run.work else 1
        return math.log(work), math.log(getattr(run.status, self._measure) or 1e-12)


def runs_with(history: HistorySpec, evaluation: Evaluation) -> list[ProductionRun]:
    """Returns the comparable runs that count as evidence for these settings."""
    comparable = filter(WorkNormalisedEstimator(history.current_runs, "seconds").fits, history.current_runs)
    return [run for run in comparable if run.settings == evaluation.settings and run.number >= evaluation.since]


def references(history: HistorySpec, without: int | None = None) -> list[ProductionRun]:
    """Returns the latest comparable runs of the good settings, other than run number `without`."""
    return [run for run in runs_with(history, history.progress.good) if run.number != without][-CONFIG.max_references :]


def confirmation_runs(history: HistorySpec, candidate: Evaluation) -> tuple[list[ProductionRun], list[ProductionRun]]:
    """Returns the candidate's runs, and the control runs that the good settings have had in the same period."""
    return runs_with(history, candidate), [run for run in references(history) if run.number >= candidate.since]
