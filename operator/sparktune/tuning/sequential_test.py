"""The sequential test that decides whether pairs of runs show a real gain."""

import math
import statistics
from dataclasses import dataclass
from functools import cache

from scipy.special import stdtrit

MOST_PAIRS = 5
FEWEST_PAIRS = 3
LEAST_GAIN = 0.02
"""A smaller gain is not worth a change to production."""

# One-sided levels of the paired t-test at each look. The looks overlap, so together they call a
# gain that is not there in under 2.5% of confirmations.
_LEVELS = {3: 0.005, 4: 0.01, 5: 0.015}


@dataclass(frozen=True)
class Evidence:
    """Gains are shares of the baseline's objective."""

    pairs: int
    gain: float
    low: float
    high: float

    @property
    def proven(self) -> bool:
        return self.pairs >= FEWEST_PAIRS and self.low > 0 and self.gain >= LEAST_GAIN

    @property
    def hopeless(self) -> bool:
        return not self.proven and (self.pairs >= MOST_PAIRS or self.gain < LEAST_GAIN)


def weigh(pairs: list[tuple[float, float]], resolution: float) -> Evidence | None:
    """`pairs` hold the baseline's and the candidate's objective. `resolution` is the clock's, as a share."""
    if len(pairs) < 2:
        return None
    ratios = [math.log(baseline / candidate) for baseline, candidate in pairs]
    # A clock of whole seconds can repeat itself exactly, which is no proof that there is no noise.
    spread = max(statistics.stdev(ratios), resolution / math.sqrt(6))
    margin = _critical_value(len(pairs)) * spread / math.sqrt(len(pairs))
    mean = statistics.fmean(ratios)
    gain, low, high = (1 - math.exp(-value) for value in (mean, mean - margin, mean + margin))
    return Evidence(len(pairs), gain, low, high)


@cache
def _critical_value(pairs: int) -> float:
    return float(stdtrit(pairs - 1, 1 - _LEVELS.get(pairs, 0.025)))
