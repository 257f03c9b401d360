"""Predicts the loss of untried settings with a weighted mixture of Gaussian processes.

Each hypothesis is one Gaussian process, whose prior mean may come from earlier tunings. It is weighted by the
likelihood of the job's own runs, so an earlier tuning that misleads soon stops counting.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr, softmax

from sparktune_rl.replay import Vector

# The prior variance of a constant offset. It is large, so the prior constrains only the differences between points.
_OFFSET_VARIANCE = 4.0


@dataclass(frozen=True)
class Kernel:
    """The covariances of the points. The points that have been run come first."""

    covariances: Vector  # [point, run]
    variances: Vector  # [point]


@dataclass(frozen=True)
class Hypothesis:
    prior_weight: float
    means: Vector  # [twin, point]
    factors: Vector  # [factor, point]. The mean may be off by a standard normal multiple of each row.
    amplitude: float  # The kernel is multiplied by its square.
    noise: float  # The standard deviation of what the process does not explain.


@dataclass(frozen=True)
class Posterior:
    weights: Vector  # [hypothesis]
    means: Vector  # [hypothesis, twin, point]
    deviations: Vector  # [hypothesis, point]

    @property
    def pessimistic_means(self) -> Vector:
        """The larger of the twins' losses as [hypothesis, point]. It corresponds to TD3's smaller critic value."""
        return np.asarray(self.means.max(axis=1))

    @property
    def mean(self) -> Vector:
        return np.asarray(self.weights @ self.means.mean(axis=1))

    def shifted(self, offsets: Vector) -> "Posterior":
        return Posterior(self.weights, self.means + offsets, self.deviations)

    def expected_improvement(self, best: Vector) -> Vector:
        """`best` holds the lowest loss so far under each hypothesis."""
        z = (best[:, None] - self.pessimistic_means) / self.deviations
        density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        return np.asarray(self.weights @ (self.deviations * (z * ndtr(z) + density)))

    def probability_below(self, bound: float) -> Vector:
        return np.asarray(self.weights @ ndtr((bound - self.pessimistic_means) / self.deviations))


def fit_posterior(hypotheses: list[Hypothesis], kernel: Kernel, losses: Vector, errors: Vector) -> Posterior:
    """Conditions each hypothesis on the observed `losses`, whose standard errors are `errors`."""
    runs = len(losses)
    log_weights, means, deviations = [], [], []
    for hypothesis in hypotheses:
        factors, scale = hypothesis.factors, hypothesis.amplitude**2
        covariance = scale * kernel.covariances + factors.T @ factors[:, :runs] + _OFFSET_VARIANCE
        cholesky = np.linalg.cholesky(covariance[:runs] + np.diag(errors**2 + hypothesis.noise**2))
        residuals = losses - hypothesis.means[:, :runs]
        offset = residuals.mean(axis=1, keepdims=True)
        right_sides = np.hstack([(residuals - offset).T, covariance.T])
        solved = solve_triangular(cholesky, right_sides, lower=True, check_finite=False)
        whitened, projected = solved[:, :2], solved[:, 2:]
        # The log marginal likelihood is averaged over the two twins, which is why the divisor is 4.
        log_prior = np.log(hypothesis.prior_weight)
        log_weights.append(log_prior - (whitened**2).sum() / 4 - np.log(cholesky.diagonal()).sum())
        means.append(hypothesis.means + offset + whitened.T @ projected)
        variance = scale * kernel.variances + (factors**2).sum(axis=0) + _OFFSET_VARIANCE - (projected**2).sum(axis=0)
        deviations.append(np.sqrt(np.maximum(variance, 1e-8)))
    return Posterior(softmax(log_weights), np.array(means), np.array(deviations))
