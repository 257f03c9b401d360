"""Jobs whose time and failures are models of published measurements, so that any settings near those can be run."""

import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from sparktune.backends.kubeflow import Kubeflow
from sparktune.cli.measured_csv import read_measured
from sparktune.search.samples import table
from sparktune.spark.catalogue import CATALOGUE, EXECUTOR_CORES, SIZING
from sparktune.spark.documents import merge
from sparktune.spark.effects import TASK_CPUS, features
from sparktune.spark.footprint import footprint
from sparktune.spark.prices import Prices

sys.path.insert(0, str(Path(__file__).parents[1]))
from testbed.simulation import APPLICATION, application_of

_TREES = {"n_estimators": 150, "learning_rate": 0.06, "subsample": 0.7, "min_samples_leaf": 3, "random_state": 0}
_DEPENDABLE = 0.05


def read_tasks(folder: Path) -> list[list[list]]:
    """For each file, the runs of each workload at each size on each cluster."""
    files = []
    for path in sorted(folder.glob("*.csv")):
        tasks = defaultdict(list)
        for run in read_measured(path)[0]:
            tasks[run.task].append(run)
        files.append(list(tasks.values()))
    return files


class MeasuredJob:
    def __init__(self, runs: list) -> None:
        points = [features(run.settings) for run in runs]
        self._runs, self._names = runs, sorted({name for point in points for name in point})
        inputs, failed = np.nan_to_num(table(points, self._names)), np.array([run.failed for run in runs])
        self._time = GradientBoostingRegressor(**_TREES).fit(
            inputs[~failed], np.log([r.seconds for r in runs])[~failed]
        )
        self._risk = GradientBoostingClassifier(**_TREES).fit(inputs, failed) if failed.sum() > 3 else None
        self._outcome = cache(self._predict)
        dependable = [run.settings for run in runs if not run.failed and self.outcome(run.settings)[1] < _DEPENDABLE]
        self.by_cost = sorted(dependable, key=self._cost)

    def outcome(self, settings: dict[str, str]) -> tuple[float, float]:
        """Seconds, and the chance of failure."""
        return self._outcome(frozenset(settings.items()))

    @staticmethod
    def application(settings: dict[str, str]) -> dict:
        conf = {key: value for key, value in settings.items() if key in CATALOGUE or key == TASK_CPUS}
        return merge(APPLICATION, Kubeflow(APPLICATION).conf_patch(conf))

    def parameters(self, own: dict[str, str]) -> dict:
        """Sizes stay within what was measured. Beyond it the models are flat, and a smaller pod would be free."""
        ranges = {key: {"pinned": True} for key in SIZING}
        for key in SIZING & self._runs[0].settings.keys():
            values = sorted((run.settings[key] for run in self._runs), key=CATALOGUE[key].read)
            ranges[key] = {"min": values[0], "max": values[-1]}
        cores = ranges[EXECUTOR_CORES]
        cores["min"] = max(int(cores["min"]), int(own.get(TASK_CPUS, 1)))
        return ranges

    def _cost(self, settings: dict[str, str]) -> float:
        return (
            Prices().per_second(footprint(application_of(self.application(settings))).total) * self.outcome(settings)[0]
        )

    def _predict(self, settings: frozenset) -> tuple[float, float]:
        inputs = np.nan_to_num(table([features(dict(settings))], self._names))
        return float(np.exp(self._time.predict(inputs)[0])), float(
            self._risk.predict_proba(inputs)[0, 1]
        ) if self._risk else 0
