"""Effective throughput counts a request fully up to a soft response time, and not at all beyond a hard one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Decay = Literal["linear", "exponential", "logarithmic"]


@dataclass(frozen=True)
class Throughput:
    absolute: float  # The number of effective requests.
    relative: float  # Their share of all requests.


@dataclass(frozen=True)
class Bounds:
    soft: float
    hard: float
    decay: Decay = "linear"
    curvature: float = 3  # How far the exponential and logarithmic decays bend away from the linear one.
    bucket_samples: int = 200  # The utility of a histogram's bucket is averaged over this many response times.

    def utility(self, seconds: float) -> float:
        """Exponential decay falls fastest just after the soft bound, and logarithmic decay just before the hard one."""
        if not self.soft < seconds < self.hard:
            return float(seconds <= self.soft)
        remaining = (self.hard - seconds) / (self.hard - self.soft)
        match self.decay:
            case "linear":
                return remaining
            case "exponential":
                return math.expm1(self.curvature * remaining) / math.expm1(self.curvature)
            case "logarithmic":
                return math.log1p(remaining * math.expm1(self.curvature)) / self.curvature

    def throughput(self, histogram: Mapping[float, float]) -> Throughput:
        """`histogram` maps each bucket's upper bound to its cumulative count. The last bound is infinite."""
        effective, start, counted, samples = 0.0, 0.0, 0.0, self.bucket_samples
        for end, count in sorted(histogram.items()):
            if count > counted and end < math.inf:
                # Like Prometheus, this assumes that response times are uniform within a bucket.
                times = (start + (end - start) * (index + 0.5) / samples for index in range(samples))
                effective += (count - counted) * sum(map(self.utility, times)) / samples
            start, counted = end, max(counted, count)
        return Throughput(effective, effective / counted if counted else 0)
