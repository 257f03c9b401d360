"""Runs and jobs as `auto` sees them: measures in real units, log time, and the situation that they ran in."""

import math
from dataclasses import dataclass

import numpy as np

from sparktune.api.model import Run
from sparktune.api.trial import Outcome
from sparktune.spark.effects import Features, features, key_of
from sparktune_rl.replay import Vector

_PAST_CUTOFF = 0.1
"""How much longer, in log time, a run that was stopped is taken to have needed."""
_SOFTENING = 0.35


@dataclass(frozen=True)
class Sample:
    features: Features
    log_seconds: float
    failed: bool


@dataclass(frozen=True)
class TaskDescriptor:
    """The state of a tuning: which job, where, how long it takes, and what its baseline did inside."""

    workload: str
    family: str
    cluster: str | None
    seconds: float
    profile: list[float] | None


def features_of(run: Run) -> Features:
    return features(run.settings, run.baseline_slots if run.local else None)


def sample_of(run: Run) -> Sample:
    stopped = _PAST_CUTOFF if run.outcome == Outcome.TOO_SLOW else 0
    return Sample(features_of(run), math.log(run.seconds or run.baseline_seconds) + stopped, run.failed)


def task_of(run: Run) -> TaskDescriptor:
    return TaskDescriptor(run.workload, run.family or run.workload, run.cluster, run.baseline_seconds, run.profile)


def softened(excess: Vector) -> Vector:
    """How slow a very slow run was says little about where the fast ones are."""
    return np.where(excess > 0, _SOFTENING * np.log1p(np.abs(excess) / _SOFTENING), excess)


def table(points: list[Features], names: list[str]) -> Vector:
    """[point, name]. A choice that a point did not make is 0, and a setting that it lacks is NaN."""
    values = np.array([[point.get(name, np.nan) for name in names] for point in points])
    choices: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        if "=" in name:
            choices.setdefault(key_of(name), []).append(column)
    for columns in choices.values():
        made = ~np.isnan(values[:, columns]).all(axis=1, keepdims=True)
        values[:, columns] = np.where(made, np.nan_to_num(values[:, columns]), np.nan)
    return values
