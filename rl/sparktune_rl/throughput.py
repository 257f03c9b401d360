"""Effective throughput: requests count in full up to a soft response time, and for nothing past a hard one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Decay = Literal["linear", "exponential", "logarithmic"]

_BEND = 3
_SLICES = 200


@dataclass(frozen=True)
class Throughput:
    absolute: float
    """Effective requests."""
    relative: float
    """Their share of all requests."""


@dataclass(frozen=True)
class Bounds:
    soft: float
    hard: float
    decay: Decay = "linear"

    def utility(self, seconds: float) -> float:
        """Exponential decay loses most just past the soft bound, and logarithmic decay just before the hard one."""
        if not self.soft < seconds < self.hard:
            return float(seconds <= self.soft)
        left = (self.hard - seconds) / (self.hard - self.soft)
        match self.decay:
            case "linear":
                return left
            case "exponential":
                return math.expm1(_BEND * left) / math.expm1(_BEND)
            case "logarithmic":
                return math.log1p(left * math.expm1(_BEND)) / _BEND

    def throughput(self, histogram: Mapping[float, float]) -> Throughput:
        """`histogram` has how many requests took at most each time, the last of which is infinite."""
        effective, start, counted = 0.0, 0.0, 0.0
        for end, count in sorted(histogram.items()):
            if count > counted and end < math.inf:
                # As Prometheus does, it takes requests to be spread evenly within a bucket.
                times = (start + (end - start) * (place + 0.5) / _SLICES for place in range(_SLICES))
                effective += (count - counted) * sum(map(self.utility, times)) / _SLICES
            start, counted = end, max(counted, count)
        return Throughput(effective, effective / counted if counted else 0)
