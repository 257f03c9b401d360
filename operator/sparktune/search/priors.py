"""What is expected of a job before its own runs: from knowing Spark, and from sources that resemble it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from sparktune.search.samples import TaskDescriptor, table
from sparktune.search.transfer import TransferModel, Verdicts
from sparktune.spark.effects import Features, effect_of, key_of, prior_mean_of
from sparktune_rl.gaussian_process import Hypothesis, Kernel
from sparktune_rl.replay import Vector

_REACH = 2.0
"""The doublings after which a setting's effect has largely levelled off."""
_BEND = 1.5
"""The doublings over which an effect may change direction."""
_INTERPLAY = 0.12
_SENSITIVITIES = (0.4, 1.0, 2.0)
"""Some jobs barely notice their settings, and some are several times slower with the wrong ones."""
_UNEXPLAINED = 0.06
_SOURCES_ALONE = 4
_SUSPECTS = 4
_SURPRISE = 0.25
_SURPRISE_ODDS = 0.002


@dataclass(frozen=True)
class Knowledge:
    """What Spark's rules of thumb say of some points. The first is the baseline."""

    mean: Vector
    kernel: Kernel
    steps: Vector
    """[point, measure]: how far each is from the baseline."""


def knowledge(points: list[Features], runs: int, relevance: Mapping[str, float]) -> Knowledge:
    names = sorted({name for point in points for name in point})
    values = table(points, names)
    steps = np.nan_to_num(values - np.nan_to_num(values[0]))
    moved = np.ptp(steps, axis=0) > 0
    names, steps = [name for name, keep in zip(names, moved, strict=True) if keep], steps[:, moved]
    matters = np.array([relevance.get(key_of(name), 1.0) for name in names])
    # A change of choice moves two columns.
    prior_stds = matters * [effect_of(name).prior_std / math.sqrt(1 + ("=" in name)) for name in names]
    levelled = _REACH * np.tanh(steps / _REACH)
    straight = levelled * prior_stds
    with_runs, own = straight @ straight[:runs].T, (straight**2).sum(axis=1)
    joint = np.array([effect_of(name).joint for name in names], dtype=bool)
    for column in np.flatnonzero(joint | (prior_stds >= 0.03)):
        apart = (steps[:, column, None] - steps[:runs, column]) / _BEND
        with_runs += prior_stds[column] ** 2 * np.exp(-(apart**2) / 2)
        own += prior_stds[column] ** 2
    sizing = steps[:, joint] * prior_stds[joint] / 0.2
    apart = math.sqrt(3) * cdist(sizing, sizing[:runs])
    with_runs += _INTERPLAY**2 * (1 + apart) * np.exp(-apart)
    return Knowledge(
        levelled @ (matters * list(map(prior_mean_of, names))), Kernel(with_runs, own + _INTERPLAY**2), levelled
    )


def resemblance(job: TaskDescriptor, source: TaskDescriptor) -> float:
    """From 1, for the same job on the same input, towards 0."""
    apart = abs(math.log(job.seconds / source.seconds))
    if job.family == source.family or job.workload == source.workload:
        same = job.workload == source.workload and job.cluster == source.cluster
        return (1 if same else 0.5 if job.cluster == source.cluster else 0.4) * (0.3 + 0.7 * math.exp(-apart))
    ours, theirs = job.profile or [], source.profile or []
    inside = math.dist(ours, theirs) if ours and len(ours) == len(theirs) else 1
    return 0.15 * math.exp(-(inside**2) / 2) * (0.5 + 0.5 * math.exp(-apart / 2))


def trust(job: TaskDescriptor, sources: TransferModel) -> Vector:
    """In each source, before the job's own runs have had their say."""
    resemblances = np.array([resemblance(job, source) for source in sources.tasks])
    return np.asarray(resemblances * sources.counts / (sources.counts + 10))


def unaided(known: Knowledge, odds: float = 1) -> list[Hypothesis]:
    """That no source tells anything of this job."""
    no_doubts = np.empty((0, len(known.mean)))
    return [
        Hypothesis(
            odds / len(_SENSITIVITIES), np.tile(known.mean * scale, (2, 1)), no_doubts, scale, _UNEXPLAINED * scale
        )
        for scale in _SENSITIVITIES
    ]


def surprises(known: Knowledge, losses: Vector) -> list[Hypothesis]:
    """That one setting matters far more to this job than to most. Those that best fit its runs are suspected."""
    steps = known.steps[: len(losses)] - known.steps[: len(losses)].mean(axis=0)
    fits = np.abs(steps.T @ (losses - losses.mean())) / np.sqrt((steps**2).sum(axis=0) + 0.1)
    quiet = unaided(known)[0]
    return [
        replace(quiet, prior_weight=_SURPRISE_ODDS, factors=_SURPRISE * known.steps[None, :, suspect])
        for suspect in np.argsort(-fits)[:_SUSPECTS]
        if fits[suspect] > 0
    ]


def borrowed(known: Knowledge, verdicts: Verdicts, trusted: Vector) -> list[Hypothesis]:
    """That the job behaves like the sources together, or like one of the closest alone."""
    losses = verdicts.losses - verdicts.losses[..., :1]
    together = trusted**2 / (trusted**2).sum()
    hypotheses = _like(known, losses, together, trusted.max(), odds=1)
    if len(trusted) > 1:
        for source in np.argsort(-trusted)[:_SOURCES_ALONE]:
            alone = 0.7 * np.eye(len(trusted))[source] + 0.3 * together
            hypotheses += _like(known, losses, alone, trusted[source], odds=together[source])
    return hypotheses + unaided(known, odds=0.5 * (1 - trusted.max()) ** 2 + 0.01)


def _like(known: Knowledge, losses: Vector, shares: Vector, closeness: float, odds: float) -> list[Hypothesis]:
    means = np.einsum("s,tsp->tp", shares, losses)
    middle = means.mean(axis=0)
    voiced = shares > 0.002
    disagreement = (losses.mean(axis=0) - middle)[voiced] * np.sqrt(shares[voiced, None])
    doubts = np.vstack([disagreement, (means[0] - means[1]) / 2, 0.3 * middle])
    believed = 0.5 + 0.5 * math.sqrt(closeness)
    blend = believed * means + (1 - believed) * known.mean
    return [
        Hypothesis(odds * share, blend, doubts, spread, _UNEXPLAINED * (0.5 + spread))
        for spread, share in ((0.2, closeness), (0.5, 0.5), (1.2, 0.5 * (1 - closeness) + 0.01))
    ]
