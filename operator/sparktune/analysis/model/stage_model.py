"""Predicts a job's time and cost from its runs, with an 80% interval."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from sparktune.analysis.model.contention import NOISES, Array, ClusterEvidence
from sparktune.analysis.model.effects import MODELLED
from sparktune.analysis.model.replay import Outcome, Replay
from sparktune.analysis.model.scenario import changed_keys
from sparktune.analysis.observed import held
from sparktune.spark.application import Application
from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.footprint import Resources
from sparktune.spark.profile import RunProfile

# These are standard deviations of the model's own error, in log time.
_ERROR_OF_SLOTS = 0.035  # for each doubling or halving of the slots
_ERROR_OF_CORES = 0.06  # for each doubling or halving of an executor's cores
_ERROR_OF_WORK = 0.25  # as a share of the change that other settings, or the input, are predicted to make
_ERROR_OF_UNKNOWN = 0.05  # for each setting that the model knows nothing of
_OUTLIER_DEGREES = 4  # of Student's t, so that one disturbed run does not decide between the hypotheses
_NEAREST_RUNS = 4
_LEVELS = (np.arange(25) + 0.5) / 25
_NORMAL = np.array([NormalDist().inv_cdf(level) for level in _LEVELS])
INTERVAL_ERRORS = NormalDist().inv_cdf(0.9)
"""An 80% interval reaches this many standard deviations to each side."""

Run = tuple[RunProfile, Application]
"""This is a finished run, with the settings that it had."""


@dataclass(frozen=True)
class Prediction:
    low: float
    seconds: float
    high: float
    held: Resources
    """These are the core-hours and MiB-hours that the run's pods request."""

    @property
    def error(self) -> float:
        """This is the standard deviation of the log time."""
        return math.log(self.high / self.low) / 2 / INTERVAL_ERRORS


class StageModel:
    def __init__(self, runs: Sequence[Run], cluster: ClusterEvidence | None = None) -> None:
        """Predictions are for the input of the last of `runs`. `cluster` is the evidence of other jobs."""
        self._replays = [Replay(*run) for run in runs]
        self.latest, self._cluster = self._replays[-1], cluster or ClusterEvidence()

    def evidence(self) -> ClusterEvidence:
        return ClusterEvidence() if len(self._replays) < 2 else ClusterEvidence.of_job(self._likelihood)

    def predict(self, app: Application, input_scale: float = 1) -> Prediction:
        latest_first = self._replays[::-1]
        nearest = sorted(latest_first, key=lambda run: _distance(run.app, app))[:_NEAREST_RUNS]
        outcomes = [run.with_(app, input_scale * _input_ratio(self.latest, run)) for run in nearest]
        errors = np.array([_error(run, app, outcome) for run, outcome in zip(nearest, outcomes, strict=True)])
        noise_weights = self._posterior.sum(axis=(1, 2, 3))
        weights = 1 / (noise_weights @ NOISES**2 + errors**2)
        weights /= weights.sum()
        # The runs share the model's error, but each has noise of its own, and so will the one that is predicted.
        spreads = np.sqrt(NOISES**2 * (1 + weights @ weights) + (weights @ errors) ** 2)
        driver = sum(weight * run.driver_seconds for weight, run in zip(weights, nearest, strict=True))
        active = np.exp(np.tensordot(weights, np.log([outcome.active_seconds for outcome in outcomes]), 1))
        by_hypothesis = _quantiles(np.log(driver + active), self._posterior.sum(axis=0), _LEVELS)
        by_noise = _quantiles(np.outer(spreads, _NORMAL), np.outer(noise_weights, np.ones(len(_NORMAL))), _LEVELS)
        spread = np.sort(by_hypothesis[:, None] + by_noise, axis=None)
        low, seconds, high = (math.exp(spread[int(level * len(spread))]) for level in (0.1, 0.5, 0.9))
        return Prediction(low, seconds, high, _held(nearest[0], app, outcomes[0], seconds, min(driver, seconds)))

    @cached_property
    def _posterior(self) -> Array:
        weights = self._cluster.prior * self._likelihood
        return np.asarray(weights / weights.sum())

    @cached_property
    def _likelihood(self) -> Array:
        """Each run is predicted from the one that is next to it in size."""
        log_likelihood = np.zeros(1)
        for base, run in itertools.pairwise(sorted(self._replays, key=lambda run: -run.app.slots)):
            outcome = base.with_(run.app, _input_ratio(run, base))
            misses = np.log(run.seconds / (base.driver_seconds + outcome.active_seconds))
            scale = np.sqrt(2 * NOISES**2 + _error(base, run.app, outcome) ** 2)[:, None, None, None]
            surprise = (_OUTLIER_DEGREES + 1) / 2 * np.log1p((misses / scale) ** 2 / _OUTLIER_DEGREES)
            log_likelihood = log_likelihood - np.log(scale) - surprise
        return np.asarray(np.exp(log_likelihood - log_likelihood.max()))


def _quantiles(values: Array, weights: Array, levels: Array) -> Array:
    order = np.argsort(values, axis=None)
    cumulative = np.cumsum(weights.ravel()[order])
    return np.asarray(values.ravel()[order[np.searchsorted(cumulative, levels * cumulative[-1])]])


def _input_ratio(run: Replay, base: Replay) -> float:
    """Records measure the input better than bytes, of which Spark does not count all."""
    metrics, base_metrics = run.profile.total.metrics, base.profile.total.metrics
    if metrics.input_records and base_metrics.input_records:
        return metrics.input_records / base_metrics.input_records
    return metrics.input_bytes / base_metrics.input_bytes if metrics.input_bytes and base_metrics.input_bytes else 1


def _distance(before: Application, after: Application) -> float:
    return abs(math.log2(after.slots / before.slots)) + len(MODELLED & changed_keys(before, after)) / 2


def unmodelled(before: Application, after: Application) -> list[str]:
    """Returns the tunable settings that differ, and whose effect the model does not know."""
    return sorted((changed_keys(before, after) & CATALOGUE.keys()) - MODELLED)


def _error(run: Replay, app: Application, outcome: Outcome) -> float:
    return math.hypot(
        _ERROR_OF_SLOTS * math.log2(app.slots / run.app.slots),
        _ERROR_OF_CORES * math.log2(app.cores_per_jvm / run.app.cores_per_jvm),
        _ERROR_OF_WORK * outcome.doubt * run.active_seconds / run.seconds,
        _ERROR_OF_UNKNOWN * math.sqrt(len(unmodelled(run.app, app))),
    )


def _held(run: Replay, app: Application, outcome: Outcome, seconds: float, driver_seconds: float) -> Resources:
    """Executors are held in the driver's time too, but for those that have not started yet or were given back."""
    totals, slots_each = run.profile.executor_totals, run.app.slots / max(1, run.app.executors)
    between_stages = max(0, totals.time - run.profile.active_slot_time / slots_each) / 1000
    waiting = between_stages / run.driver_seconds if run.driver_seconds else 0
    if not run.app.dynamic:
        waiting *= app.executors / max(1, run.app.executors)
    executor_seconds = outcome.slot_share * app.executors * (seconds - driver_seconds)
    return held(app, seconds, executor_seconds + min(waiting, app.executors) * driver_seconds)
