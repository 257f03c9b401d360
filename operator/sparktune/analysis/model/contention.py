"""Weighs the ways in which a cluster may behave, by how well each explains its jobs' runs.

Tasks slow down as more of them run at once, because they share storage, the network and the driver. The slowdown at
concurrency c is (1 + (c / knee) ** sharpness) ** (power / sharpness). With a power of 1, throughput has a ceiling.
Every combination of those, of a warm-up and of a noise level is a hypothesis, and Bayes' rule weighs them on a grid.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

NOISES = np.array([0.015, 0.03, 0.06, 0.12, 0.24])
"""These are standard deviations of the log time of like runs."""
_NOISE_PRIOR = np.array([0.2, 0.4, 0.25, 0.1, 0.05])
WARM_UP_SHARES = (0.0, 0.3, 0.6)
_WARM_UP_PRIOR = np.array([0.2, 0.4, 0.4])
_LOG_KNEES = np.log(2) * np.arange(0, 14.01, 0.25)


class _Shape(NamedTuple):
    weight: float
    sharpness: float
    scan_power: float
    shuffle_power: float
    gradual: bool = False


_SHAPES = (
    _Shape(0.1, 1, 0, 0),
    # As a job outgrows one machine, its shuffles become remote and each JVM has fewer tasks to warm up on.
    _Shape(0.05, 1, 0.125, 0.25, gradual=True),
    _Shape(0.2, 1, 0.25, 0.5, gradual=True),
    _Shape(0.15, 1, 0.5, 1, gradual=True),
    # Something shared sets a ceiling: gently, firmly, hard, with thrashing, on storage alone or on the network alone.
    _Shape(0.1, 1, 1, 1),
    _Shape(0.1, 2, 1, 1),
    _Shape(0.15, 8, 1, 1),
    _Shape(0.05, 2, 1.4, 1.4),
    _Shape(0.05, 4, 1, 0),
    _Shape(0.05, 4, 0, 1),
)
_GRADUAL_REACH = math.log(8)
"""A gradual slowdown is complete at this many times its knee."""
# It begins at about one machine's cores. A ceiling may lie anywhere, and a high one is as good as none.
_GRADUAL_KNEES = np.exp(-0.5 * (_LOG_KNEES - math.log(32)) ** 2)
_CEILING_KNEES = np.interp(_LOG_KNEES, np.log([2, 8, 64, 512]), [0.2, 1, 1, 0.2])
# Jobs lean on shared parts unequally, so their knees scatter around the cluster's by one of these.
_SCATTERS = np.array([0.1, 0.4, 1.0])
_UNLIKE_THE_REST = 0.05


def _normalised(weights: Array, axis: int | None = None) -> Array:
    return np.asarray(weights / weights.sum(axis=axis, keepdims=True))


_SLOWDOWN_PRIOR = [each.weight * _normalised(_GRADUAL_KNEES if each.gradual else _CEILING_KNEES) for each in _SHAPES]
_PRIOR = _normalised(np.einsum("n,w,sk->nwsk", _NOISE_PRIOR, _WARM_UP_PRIOR, _SLOWDOWN_PRIOR))
_JOB_KNEES = _normalised(np.exp(-0.5 * ((_LOG_KNEES - _LOG_KNEES[:, None]) / _SCATTERS[:, None, None]) ** 2), axis=2)

_LOG_CONCURRENCIES = np.linspace(0, np.log(2) * 17, 17 * 32 + 1)


def _curves(shape: _Shape) -> Array:
    past_knee = np.minimum(_LOG_CONCURRENCIES[:, None] - _LOG_KNEES, _GRADUAL_REACH if shape.gradual else np.inf)
    bend = np.logaddexp(0, shape.sharpness * past_knee) / shape.sharpness
    return np.exp([shape.scan_power * bend, shape.shuffle_power * bend])


_SLOWDOWNS = np.stack(list(map(_curves, _SHAPES)), axis=2)


def slowdowns(reads_shuffle: list[int], concurrency: list[float]) -> Array:
    """Returns the slowdown by stage, shape and knee."""
    rows = np.rint(np.log(np.maximum(1, concurrency)) / _LOG_CONCURRENCIES[1]).astype(int)
    return np.asarray(_SLOWDOWNS[reads_shuffle, rows.clip(0, len(_LOG_CONCURRENCIES) - 1)])


@dataclass(frozen=True)
class ClusterEvidence:
    """This is what jobs have shown of their cluster. The evidence of different jobs adds up."""

    log_likelihood: Array = field(default_factory=lambda: np.zeros(1))
    """Its axes are scatter, noise, warm-up, shape and knee."""

    @classmethod
    def of_job(cls, likelihood: Array) -> "ClusterEvidence":
        """`likelihood` is that of the job's runs, by noise, warm-up, shape and the job's own knee."""
        like_the_rest = likelihood @ _JOB_KNEES.transpose(0, 2, 1)[:, None, None]
        return cls(np.log((1 - _UNLIKE_THE_REST) * like_the_rest + _UNLIKE_THE_REST * (likelihood * _PRIOR).sum()))

    def __add__(self, other: "ClusterEvidence") -> "ClusterEvidence":
        return ClusterEvidence(self.log_likelihood + other.log_likelihood)

    def __sub__(self, other: "ClusterEvidence") -> "ClusterEvidence":
        return ClusterEvidence(self.log_likelihood - other.log_likelihood)

    @cached_property
    def prior(self) -> Array:
        """Returns the weights of the hypotheses for another job on the cluster."""
        if self.log_likelihood.ndim == 1:
            return _PRIOR
        cluster = _normalised(_PRIOR * np.exp(self.log_likelihood - self.log_likelihood.max()))
        like_the_rest = (cluster @ _JOB_KNEES[:, None, None]).sum(axis=0)
        return np.asarray((1 - _UNLIKE_THE_REST) * like_the_rest + _UNLIKE_THE_REST * _PRIOR)
