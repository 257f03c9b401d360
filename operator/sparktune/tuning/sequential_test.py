"""The sequential test that decides, after each run, whether a candidate's gain is real. Jobs and policies share it."""

import math
import statistics
from dataclasses import dataclass

from scipy.special import stdtrit

FEWEST_PAIRS, MOST_PAIRS = 3, 5
LEAST_GAIN = 0.02
"""A smaller gain is not worth a change to production."""


@dataclass(frozen=True)
class LogRatio:
    """An estimate of log(candidate / baseline), so a negative mean is a gain."""

    mean: float
    standard_error: float
    degrees_of_freedom: float

    @property
    def ratio(self) -> float:
        return math.exp(self.mean)


@dataclass(frozen=True)
class GainEstimate:
    """Gains are shares of the baseline's objective. The test goes on until it is proven or hopeless."""

    pairs: int
    gain: float
    low: float
    high: float
    proven: bool
    hopeless: bool


@dataclass(frozen=True)
class SequentialTest:
    levels: dict[int, float]
    """The one-sided significance level of each look, by the number of runs that the candidate has had."""
    other_level: float
    """The level of the interval at any other number of runs."""
    futility_gain: float = 0
    """The test gives up on a gain that is smaller than this."""
    futility_errors: float = 0
    """It also gives up on a gain that is within this many standard errors of zero."""

    def look(self, estimate: LogRatio, runs: int) -> GainEstimate:
        mean, error = estimate.mean, estimate.standard_error
        margin = float(stdtrit(estimate.degrees_of_freedom, 1 - self.levels.get(runs, self.other_level))) * error
        gain, low, high = (1 - math.exp(value) for value in (mean, mean + margin, mean - margin))
        proven = runs >= min(self.levels) and low > 0 and gain >= LEAST_GAIN
        futile = runs >= max(self.levels) or gain < self.futility_gain or mean > -self.futility_errors * error
        return GainEstimate(runs, gain, low, high, proven, hopeless=futile and not proven)


JOB_TEST = SequentialTest(
    {FEWEST_PAIRS: 0.005, 4: 0.01, MOST_PAIRS: 0.015}, other_level=0.025, futility_gain=LEAST_GAIN
)
"""The looks share their data, so together they report a false gain in under 2.5% of confirmations."""
POLICY_TEST = SequentialTest({2: 0.01, 3: 0.01, 4: 0.01}, other_level=0.01, futility_errors=1)
"""A policy knows the noise from the job's other runs, so it can look sooner."""


def weigh(pairs: list[tuple[float, float]], resolution: float) -> GainEstimate | None:
    """Runs a paired t-test on (baseline, candidate) objectives. `resolution` is the clock's, as a share of a run."""
    if len(pairs) < 2:
        return None
    ratios = [math.log(candidate / baseline) for baseline, candidate in pairs]
    # A clock that counts whole seconds can give equal times even though the runs are noisy.
    spread = max(statistics.stdev(ratios), resolution / math.sqrt(6))
    return JOB_TEST.look(LogRatio(statistics.fmean(ratios), spread / math.sqrt(len(pairs)), len(pairs) - 1), len(pairs))
