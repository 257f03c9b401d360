"""What is expected of a job before its own runs: from knowing Spark, and from sources that resemble it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from sparktune.search.samples import TaskDescriptor, table
from sparktune.search.transfer import SourcePredictions, TransferModel
from sparktune.spark.effects import Features, effect_of, key_of, prior_mean_of
from sparktune_rl.gaussian_process import Hypothesis, Kernel
from sparktune_rl.replay import Vector

_SATURATION = 2.0
"""The doublings after which a setting's effect has largely levelled off."""
_LENGTH_SCALE = 1.5
"""The doublings over which an effect may change direction."""
_INTERACTION_STD = 0.12
_SENSITIVITIES = (0.4, 1.0, 2.0)
"""Some jobs barely notice their settings, and some are several times slower with the wrong ones."""
_RESIDUAL_STD = 0.06
_SOURCES_ALONE = 4
_DOMINANT_CANDIDATES = 4
_DOMINANT_STD = 0.25
_DOMINANT_WEIGHT = 0.002


@dataclass(frozen=True)
class SparkPrior:
    """What Spark's rules of thumb transfer_weight of some points. The first is the baseline."""

    mean: Vector
    kernel: Kernel
    steps: Vector
    """[point, measure]: how far each is from the baseline."""


def spark_prior(points: list[Features], runs: int, relevance: Mapping[str, float]) -> SparkPrior:
    names = sorted({name for point in points for name in point})
    values = table(points, names)
    steps = np.nan_to_num(values - np.nan_to_num(values[0]))
    moved = np.ptp(steps, axis=0) > 0
    names, steps = [name for name, keep in zip(names, moved, strict=True) if keep], steps[:, moved]
    matters = np.array([relevance.get(key_of(name), 1.0) for name in names])
    # A change of choice moves two columns.
    prior_stds = matters * [effect_of(name).prior_std / math.sqrt(1 + ("=" in name)) for name in names]
    levelled = _SATURATION * np.tanh(steps / _SATURATION)
    straight = levelled * prior_stds
    with_runs, own = straight @ straight[:runs].T, (straight**2).sum(axis=1)
    joint = np.array([effect_of(name).joint for name in names], dtype=bool)
    for column in np.flatnonzero(joint | (prior_stds >= 0.03)):
        apart = (steps[:, column, None] - steps[:runs, column]) / _LENGTH_SCALE
        with_runs += prior_stds[column] ** 2 * np.exp(-(apart**2) / 2)
        own += prior_stds[column] ** 2
    sizing = steps[:, joint] * prior_stds[joint] / 0.2
    apart = math.sqrt(3) * cdist(sizing, sizing[:runs])
    with_runs += _INTERACTION_STD**2 * (1 + apart) * np.exp(-apart)
    return SparkPrior(
        levelled @ (matters * list(map(prior_mean_of, names))), Kernel(with_runs, own + _INTERACTION_STD**2), levelled
    )


def similarity(job: TaskDescriptor, source: TaskDescriptor) -> float:
    """It is 1 for the same job on the same input, and falls towards 0."""
    apart = abs(math.log(job.seconds / source.seconds))
    if job.family == source.family or job.workload == source.workload:
        same = job.workload == source.workload and job.cluster == source.cluster
        return (1 if same else 0.5 if job.cluster == source.cluster else 0.4) * (0.3 + 0.7 * math.exp(-apart))
    ours, theirs = job.profile or [], source.profile or []
    inside = math.dist(ours, theirs) if ours and len(ours) == len(theirs) else 1
    return 0.15 * math.exp(-(inside**2) / 2) * (0.5 + 0.5 * math.exp(-apart / 2))


def trust(job: TaskDescriptor, sources: TransferModel) -> Vector:
    """Returns the weight of each source before the job has any runs of its own."""
    similarities = np.array([similarity(job, source) for source in sources.tasks])
    return np.asarray(similarities * sources.counts / (sources.counts + 10))


def without_transfer(known: SparkPrior, odds: float = 1) -> list[Hypothesis]:
    """These hypotheses say that no source tells anything about this job."""
    no_factors = np.empty((0, len(known.mean)))
    return [
        Hypothesis(
            odds / len(_SENSITIVITIES), np.tile(known.mean * scale, (2, 1)), no_factors, scale, _RESIDUAL_STD * scale
        )
        for scale in _SENSITIVITIES
    ]


def dominant_settings(known: SparkPrior, losses: Vector) -> list[Hypothesis]:
    """These say that one setting matters far more to this job than to most. Those that best fit its runs are taken."""
    steps = known.steps[: len(losses)] - known.steps[: len(losses)].mean(axis=0)
    fits = np.abs(steps.T @ (losses - losses.mean())) / np.sqrt((steps**2).sum(axis=0) + 0.1)
    quiet = without_transfer(known)[0]
    return [
        replace(quiet, prior_weight=_DOMINANT_WEIGHT, factors=_DOMINANT_STD * known.steps[None, :, suspect])
        for suspect in np.argsort(-fits)[:_DOMINANT_CANDIDATES]
        if fits[suspect] > 0
    ]


def with_transfer(known: SparkPrior, predictions: SourcePredictions, trusted: Vector) -> list[Hypothesis]:
    """These say that the job behaves like the sources together, or like one of the closest alone."""
    losses = predictions.losses - predictions.losses[..., :1]
    together = trusted**2 / (trusted**2).sum()
    hypotheses = _like(known, losses, together, trusted.max(), odds=1)
    if len(trusted) > 1:
        for source in np.argsort(-trusted)[:_SOURCES_ALONE]:
            alone = 0.7 * np.eye(len(trusted))[source] + 0.3 * together
            hypotheses += _like(known, losses, alone, trusted[source], odds=together[source])
    return hypotheses + without_transfer(known, odds=0.5 * (1 - trusted.max()) ** 2 + 0.01)


def _like(known: SparkPrior, losses: Vector, shares: Vector, closeness: float, odds: float) -> list[Hypothesis]:
    means = np.einsum("s,tsp->tp", shares, losses)
    middle = means.mean(axis=0)
    weighty = shares > 0.002
    disagreement = (losses.mean(axis=0) - middle)[weighty] * np.sqrt(shares[weighty, None])
    factors = np.vstack([disagreement, (means[0] - means[1]) / 2, 0.3 * middle])
    believed = 0.5 + 0.5 * math.sqrt(closeness)
    blend = believed * means + (1 - believed) * known.mean
    return [
        Hypothesis(odds * share, blend, factors, spread, _RESIDUAL_STD * (0.5 + spread))
        for spread, share in ((0.2, closeness), (0.5, 0.5), (1.2, 0.5 * (1 - closeness) + 0.01))
    ]
