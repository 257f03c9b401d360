"""Weighs candidate settings for one job. The operator's `auto` and the replay benchmark both choose by this."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

from sparktune.search import priors
from sparktune.search.config import SURROGATE
from sparktune.search.samples import Sample, TaskDescriptor, softened
from sparktune.search.transfer import TransferModel
from sparktune.spark.effects import HEAP_A_SLOT, Features
from sparktune_rl.gaussian_process import Kernel, Posterior, fit_posterior
from sparktune_rl.replay import Mask, Vector


@dataclass(frozen=True)
class Prediction:
    """It covers the job's finished runs, and then the candidates."""

    posterior: Posterior  # of log time, relative to the first run
    risks: Vector
    runs: int

    @property
    def expected(self) -> Vector:
        return self.posterior.mean[self.runs :]

    def acquisition(
        self, penalties: Vector | None = None, most_log_time: float = math.inf, late: Mask | None = None
    ) -> Vector:
        """Returns what trying each candidate is worth.

        `penalties` are known parts of the log objective, such as a price. `late` marks the runs that were.
        """
        posterior = self.posterior if penalties is None else self.posterior.shifted(penalties)
        in_time = self.posterior.probability_below(most_log_time)
        # Until a run is in time, any that is in time is a gain.
        standing = posterior.means.mean(axis=1)[:, : self.runs] + (0 if late is None else math.log(2) * late)
        best = standing.min(axis=1)
        # A late run is worth nothing and cannot be built on, so the chance of being in time counts twice.
        gain = posterior.expected_improvement(best) * in_time**2 * (1 - self.risks)
        overspend = (
            posterior.weights @ (posterior.pessimistic_means - best[:, None]).clip(0)
            + SURROGATE.failure_loss * self.risks
        )
        return np.asarray(gain - SURROGATE.trial_cost_weight * overspend)[self.runs :]


@dataclass(frozen=True)
class Surrogate:
    job: TaskDescriptor
    sources: TransferModel | None
    relevance: Mapping[str, float] = field(default_factory=dict)
    """How much each setting can matter, from 0 to 1, where the job's metrics tell."""

    def prediction(self, runs: list[Sample], candidates: list[Features]) -> Prediction:
        """The first of `runs` that finished is the baseline."""
        finished, failed = [run for run in runs if not run.failed], [run for run in runs if run.failed]
        points = [run.features for run in finished + failed] + candidates
        known = priors.spark_prior(points, len(runs), self.relevance)
        hypotheses, risks = priors.without_transfer(known), _usual_risks(points, len(finished))
        if self.sources:
            predictions, trusted = self.sources.predict(points), priors.trust(self.job, self.sources)
            hypotheses = priors.with_transfer(known, predictions, trusted)
            transfer_weight = math.sqrt(trusted.max())
            risks = (
                transfer_weight * (trusted**2 / (trusted**2).sum()) @ predictions.risks + (1 - transfer_weight) * risks
            )
        losses = softened(np.array([run.log_seconds - finished[0].log_seconds for run in finished]))
        errors = SURROGATE.run_noise + SURROGATE.slow_run_noise * (losses - losses.min())
        timed = Kernel(known.kernel.covariances[:, : len(finished)], known.kernel.variances)
        posterior = fit_posterior(hypotheses + priors.dominant_settings(known, losses), timed, losses, errors)
        risks = _risks(risks, known.kernel, np.array([run.failed for run in finished + failed]))
        kept = np.r_[: len(finished), len(runs) : len(points)]
        return Prediction(
            Posterior(posterior.weights, posterior.means[..., kept], posterior.deviations[:, kept]),
            risks[kept],
            len(finished),
        )


def _usual_risks(points: list[Features], finished: int) -> Vector:
    """A task with less memory than any that has worked may run out of it."""
    heaps = np.array([point.get(HEAP_A_SLOT, 0) for point in points])
    return np.asarray(
        expit(logit(SURROGATE.failure_rate) + SURROGATE.failure_log_odds * (heaps[:finished].min() - heaps).clip(0))
    )


def _risks(expected: Vector, kernel: Kernel, failed: Vector) -> Vector:
    """Moves the odds of failure near the job's own runs: a Gaussian process classifier, by Laplace's method."""
    runs, odds = len(failed), logit(expected.clip(0.005, 0.95))
    covariance = SURROGATE.failure_amplitude**2 * kernel.covariances
    shift, pull = np.zeros(runs), np.zeros(runs)
    for _ in range(8):
        chance = expit(odds[:runs] + shift)
        curvature = np.maximum(chance * (1 - chance), 0.05)
        pull = np.linalg.solve(covariance[:runs] + np.diag(1 / curvature), shift + (failed - chance) / curvature)
        shift = covariance[:runs] @ pull
    return np.asarray(expit(odds + covariance @ pull))
