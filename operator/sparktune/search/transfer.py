"""Earlier runs, grouped into sources and learned by the twin critics."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from sparktune.api.model import Run
from sparktune.search.samples import TaskDescriptor, sample_of, softened, table, task_of
from sparktune.spark.effects import Features, effect_of
from sparktune_rl.critics import CriticsConfig, Experience, SourceCritics
from sparktune_rl.replay import Vector

FEWEST_RUNS = 3
MOST_SOURCES = 200
_LEAST_SPREAD = 0.03
_FEWEST_UNSEEN = 5


@dataclass(frozen=True)
class SourcePredictions:
    losses: Vector
    """[twin, source, point], in log time and about zero for a source's usual run."""
    risks: Vector
    """[source, point]"""


class TransferModel:
    """One source is one tuning, or one task of measured runs: a job at one size on one cluster."""

    def __init__(self, groups: list[list[Run]], seed: int, config: CriticsConfig | None = None) -> None:
        self.tasks: list[TaskDescriptor] = [task_of(group[0]) for group in groups]
        self.counts = np.array([len(group) for group in groups])
        runs = [sample_of(run) for group in groups for run in group]
        sources = np.repeat(np.arange(len(groups)), self.counts)
        failed = np.array([run.failed for run in runs])
        losses = np.array([run.log_seconds for run in runs])
        self.spreads = np.empty(len(groups))
        for source, rows in enumerate(np.split(np.arange(len(runs)), np.cumsum(self.counts)[:-1])):
            done = rows[~failed[rows]]
            losses[rows] = softened(losses[rows] - np.median(losses[done]))
            self.spreads[source] = max(losses[done].std(), _LEAST_SPREAD)
        self._names = sorted({name for run in runs for name in run.features})
        known = table([run.features for run in runs], self._names)
        self._centre = np.nanmean(known, axis=0)
        self._low, self._high = np.nanmin(known, axis=0), np.nanmax(known, axis=0)
        spread = np.nanstd(known, axis=0)
        # Settings that are known to matter little are scaled down.
        importance = (
            np.clip(np.array([effect_of(name).prior_std for name in self._names]) * spread / 0.05, 0.1, 1) ** 0.5
        )
        self._scale = np.divide(importance, spread, out=np.zeros_like(spread), where=spread > 1e-9)
        families = np.unique([task.family for task in self.tasks], return_inverse=True)[1]
        experience = Experience(self._actions(known), -losses / self.spreads[sources], failed, sources, families)
        self._critics = SourceCritics(experience, seed, config)

    def predict(self, points: list[Features]) -> SourcePredictions:
        values, risks = self._critics.predict(self._actions(table(points, self._names)))
        return SourcePredictions(-values * self.spreads[:, None], risks)

    def _actions(self, known: Vector) -> Vector:
        """Beyond the values that were run, the critics know no more than at their edge."""
        return np.asarray(np.nan_to_num((known.clip(self._low, self._high) - self._centre) * self._scale))


def fit_transfer_model(runs: list[Run], seed: int, config: CriticsConfig | None = None) -> TransferModel | None:
    groups = defaultdict(list)
    for run in runs:
        groups[run.workload, run.cluster, run.baseline_seconds].append(run)
    usable = [group for group in groups.values() if sum(not run.failed for run in group) >= FEWEST_RUNS]
    return TransferModel(usable[-MOST_SOURCES:], seed, config) if usable else None


def held_out_agreement(runs: list[Run]) -> float | None:
    """Trains on four runs in five. The rank correlation with the rest, averaged over sources that have enough."""
    if not (sources := fit_transfer_model([run for place, run in enumerate(runs) if place % 5], seed=0)):
        return None
    correlations = []
    for source, task in enumerate(sources.tasks):
        unseen = [sample_of(run) for run in runs[::5] if not run.failed and task_of(run) == task]
        if len({run.log_seconds for run in unseen}) >= _FEWEST_UNSEEN:
            expected = sources.predict([run.features for run in unseen]).losses[:, source].mean(axis=0)
            correlations.append(spearmanr(expected, [run.log_seconds for run in unseen])[0] if np.ptp(expected) else 0)
    return round(float(np.mean(correlations)), 3) if correlations else None
