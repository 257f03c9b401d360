"""A sequential t-test, which decides after each run whether a candidate's gain is real."""

import math
from dataclasses import dataclass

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
        from scipy.special import stdtrit  # The plain install, which judges no runs, has no scipy.

        mean, error = estimate.mean, estimate.standard_error
        margin = float(stdtrit(estimate.degrees_of_freedom, 1 - self.levels.get(runs, self.other_level))) * error
        gain, low, high = (1 - math.exp(value) for value in (mean, mean + margin, mean - margin))
        proven = runs >= min(self.levels) and low > 0 and gain >= LEAST_GAIN
        futile = runs >= max(self.levels) or gain < self.futility_gain or mean > -self.futility_errors * error
        return GainEstimate(runs, gain, low, high, proven, hopeless=futile and not proven)


POLICY_TEST = SequentialTest({2: 0.01, 3: 0.01, 4: 0.01}, other_level=0.01, futility_errors=1)
"""A policy knows the noise from the job's other runs, so it can look sooner."""
