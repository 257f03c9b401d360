"""What a series of runs says of a candidate's gain, allowing for noise, drift, slow outliers and a cold first run.

Under each hypothesis about those, the runs' log objectives are jointly normal. The posterior is therefore a mixture of
normal distributions, each weighted by how well its hypothesis explains the runs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import logit, ndtr, softmax

from sparktune.tuning.config import PROOF

Array = NDArray[np.float64]

_NOISE, _DRIFTS, _COLD = np.array(list(product(np.geomspace(0.008, 0.4, 11), (0, 1), (0, 1)))).T
_VAGUE_VARIANCE = 25  # of the baseline's level and of the gain, so that only the runs decide them


@dataclass(frozen=True)
class Sample:
    number: int
    """The trial's number stands for the time at which it ran."""
    objective: float
    is_candidate: bool
    is_first: bool = False
    has_metrics: bool = False
    luck: float = 0
    """A run that was picked as the best of several is expected to be this many standard deviations too fast."""
    delay: float = 0
    """Its stages show that mishaps may have added this much to its log time."""


@dataclass(frozen=True)
class GainPosterior:
    """A mixture of normal distributions of log(candidate / baseline)."""

    weights: Array
    means: Array
    deviations: Array

    def chance_above(self, gain: float) -> float:
        return self._cdf(math.log(1 - gain))

    def quantile(self, share: float) -> float:
        return 1 - math.exp(brentq(lambda log_ratio: self._cdf(log_ratio) - (1 - share), -50, 50, xtol=1e-6))

    def _cdf(self, log_ratio: float) -> float:
        return float(self.weights @ ndtr((log_ratio - self.means) / self.deviations))


@lru_cache(maxsize=64)
def gain_posterior(samples: tuple[Sample, ...], resolution: float, known_noise: float | None = None) -> GainPosterior:
    """`resolution` is the clock's, as a share of a run. `known_noise` is that of earlier tunings."""
    is_candidate = np.array([sample.is_candidate for sample in samples], float)
    residuals, covariance = _hypotheses(samples, is_candidate)
    precision = np.linalg.inv(covariance).astype(float)
    scores, influence = np.einsum("hij,hj->hi", precision, residuals), _VAGUE_VARIANCE * precision @ is_candidate
    log_weights = _log_prior(known_noise) - 0.5 * (np.linalg.slogdet(covariance)[1] + (scores * residuals).sum(1))
    log_odds, shifts, variances = _outliers(precision, scores, influence)

    weights = softmax(log_weights[:, None] + log_odds)
    means = (influence * residuals).sum(1, keepdims=True) - shifts
    # A coarse clock can round every run the same way, so more runs do not average its error out.
    variances += _VAGUE_VARIANCE * (1 - influence @ is_candidate)[:, None] + resolution**2 / 6
    kept = weights > 1e-8
    return GainPosterior(weights[kept], means[kept], np.sqrt(variances[kept]))


def _log_prior(known_noise: float | None) -> Array:
    def around(noise: float, spread: float) -> Array:
        return np.asarray(softmax(-0.5 * (np.log(_NOISE / noise) / spread) ** 2))

    chances = around(PROOF.noise, PROOF.noise_spread)
    if known_noise:
        chances += PROOF.known_noise_trust * (around(known_noise, PROOF.known_noise_spread) - chances)
    return np.asarray(np.log(chances) + _COLD * logit(PROOF.cold_rate))


def _hypotheses(samples: Sequence[Sample], is_candidate: Array) -> tuple[Array, Array]:
    """Returns the runs' residuals and covariance for each noise level, with and without drift and a cold start."""
    rows = [(each.number, math.log(each.objective), each.is_first, each.has_metrics, each.luck) for each in samples]
    times, values, first, observed, luck = np.array(rows).T
    times -= times.min()
    drift = PROOF.drift**2 * (np.outer(times, times) + np.minimum.outer(times, times))  # a trend and a random walk
    covariance = (
        _VAGUE_VARIANCE * (1 + np.outer(is_candidate, is_candidate))
        + PROOF.metrics_overhead**2 * np.outer(observed, observed)
        # A mishap may be chance or may come with the settings, so the run is trusted less and not corrected.
        + np.diag([each.delay**2 for each in samples])
        + np.multiply.outer(_NOISE**2, np.eye(len(samples)))
        + np.multiply.outer(_NOISE**2 * _DRIFTS, drift)
        + np.multiply.outer(_COLD * PROOF.cold_spread**2, np.diag(first))
    )
    return values - values.mean() + np.outer(_NOISE, luck) - np.outer(_COLD * PROOF.cold, first), covariance


def _outliers(precision: Array, scores: Array, influence: Array) -> tuple[Array, Array, Array]:
    """Supposes that no run, one run or two runs were slow outliers, in every way.

    Returns the log odds of each supposition, what it takes from the estimate, and what it adds to its variance.
    """
    runs, mean, variance = scores.shape[1], PROOF.outlier, PROOF.outlier_spread**2
    # Two places after the last run stand for "no run". They are all zeros, and so change nothing.
    i, j = np.array([*combinations(range(runs + 1), 2), (runs, runs + 1)]).T
    precision = np.pad(precision, ((0, 0), (0, 2), (0, 2)))
    scores, influence = np.pad([scores, influence], ((0, 0), (0, 0), (0, 2)))
    a, b, d = precision[:, i, i] + 1 / variance, precision[:, i, j], precision[:, j, j] + 1 / variance
    determinant = a * d - b * b

    def form(left: Array, right: Array) -> Array:
        """Returns left' C right, where C is the posterior covariance of the two outliers' sizes."""
        li, lj, ri, rj = left[:, i], left[:, j], right[:, i], right[:, j]
        return np.asarray((li * (d * ri - b * rj) + lj * (a * rj - b * ri)) / determinant)

    pulls = scores + mean / variance
    prior = np.sum([i < runs, j < runs], axis=0) * logit(PROOF.outlier_rate)
    return prior + 0.5 * (form(pulls, pulls) - np.log(determinant)), form(influence, pulls), form(influence, influence)
