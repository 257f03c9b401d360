"""Estimates quantiles without keeping the values."""

import bisect
import itertools
import math
from collections import Counter

from sparktune.spark.profile import QUANTILE_LEVELS, Quantiles
from sparktune.telemetry.limits import LIMITS

_BUCKET_WIDTH = 2 * math.log1p(LIMITS.quantile_error)


class Histogram:
    """Counts durations in logarithmic buckets. Under a thousand buckets cover a millisecond to a day."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._min, self._max = math.inf, 0.0

    def add(self, milliseconds: float) -> None:
        value = max(0, milliseconds)
        self._counts[round(math.log1p(value) / _BUCKET_WIDTH)] += 1
        self._min, self._max = min(self._min, value), max(self._max, value)

    def quantiles(self) -> Quantiles | None:
        if not (buckets := sorted(self._counts)):
            return None
        cumulative = list(itertools.accumulate(self._counts[bucket] for bucket in buckets))

        def at(level: float) -> float:
            # This is the rank that Spark's UI uses, so the two show the same task.
            bucket = buckets[bisect.bisect_right(cumulative, int(level * cumulative[-1]))]
            return min(self._max, max(self._min, math.expm1(bucket * _BUCKET_WIDTH)))

        return Quantiles._make([self._min, *map(at, QUANTILE_LEVELS[1:-1]), self._max])
