"""What a job's own runs, and the sources that they agree with, say of settings that were not tried.

Each hypothesis is a Gaussian process. It names the sources to go by, and how much they leave
unexplained. The job's own runs then weigh the hypotheses, so a source that misleads loses its say.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr, softmax

from sparktune_rl.replay import Vector

_LEVEL_VARIANCE = 4.0


@dataclass(frozen=True)
class Kernel:
    """Covariances of the points, of which those that were run come first."""

    with_runs: Vector
    """[point, run]"""
    own: Vector
    """[point]"""


@dataclass(frozen=True)
class Hypothesis:
    odds: float
    means: Vector
    """[twin, point]"""
    doubts: Vector
    """[direction, point]: ways in which the mean may be off, each by a standard normal amount."""
    spread: float
    """Scales the kernel."""
    noise: float


@dataclass(frozen=True)
class Posterior:
    weights: Vector
    """[hypothesis]"""
    means: Vector
    """[hypothesis, twin, point]"""
    deviations: Vector
    """[hypothesis, point]"""

    @property
    def cautious(self) -> Vector:
        """[hypothesis, point]: the larger loss, which is TD3's smaller value."""
        return np.asarray(self.means.max(axis=1))

    @property
    def mean(self) -> Vector:
        return np.asarray(self.weights @ self.means.mean(axis=1))

    def shifted(self, known: Vector) -> "Posterior":
        return Posterior(self.weights, self.means + known, self.deviations)

    def improvement(self, best: Vector) -> Vector:
        """The expected fall below `best`, which is given for each hypothesis."""
        margin = (best[:, None] - self.cautious) / self.deviations
        density = np.exp(-(margin**2) / 2) / np.sqrt(2 * np.pi)
        return np.asarray(self.weights @ (self.deviations * (margin * ndtr(margin) + density)))

    def chance_below(self, bound: float) -> Vector:
        return np.asarray(self.weights @ ndtr((bound - self.cautious) / self.deviations))


def fit_posterior(hypotheses: list[Hypothesis], kernel: Kernel, losses: Vector, errors: Vector) -> Posterior:
    """`errors` are the standard errors of `losses`. Their level is learned: only differences have a prior."""
    runs = len(losses)
    evidence, means, deviations = [], [], []
    for hypothesis in hypotheses:
        doubts, scale = hypothesis.doubts, hypothesis.spread**2
        covariance = scale * kernel.with_runs + doubts.T @ doubts[:, :runs] + _LEVEL_VARIANCE
        root = np.linalg.cholesky(covariance[:runs] + np.diag(errors**2 + hypothesis.noise**2))
        surprises = losses - hypothesis.means[:, :runs]
        level = surprises.mean(axis=1, keepdims=True)
        solved = solve_triangular(
            root, np.hstack([(surprises - level).T, covariance.T]), lower=True, check_finite=False
        )
        whitened, reach = solved[:, :2], solved[:, 2:]
        evidence.append(np.log(hypothesis.odds) - (whitened**2).sum() / 4 - np.log(root.diagonal()).sum())
        means.append(hypothesis.means + level + whitened.T @ reach)
        variance = scale * kernel.own + (doubts**2).sum(axis=0) + _LEVEL_VARIANCE - (reach**2).sum(axis=0)
        deviations.append(np.sqrt(np.maximum(variance, 1e-8)))
    return Posterior(softmax(evidence), np.array(means), np.array(deviations))
