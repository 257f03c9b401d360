"""Finds quantiles in bounded memory."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from sparktune.spark.profile import QUANTILE_LEVELS, Quantiles
from sparktune.telemetry.profile_limits import PROFILE_LIMITS

_BUCKET_WIDTH = 2 * math.log1p(PROFILE_LIMITS.quantile_error)


class Histogram:
    """Keeps a few values as they are, and counts many in logarithmic buckets. No value may be negative."""

    def __init__(self) -> None:
        self.count, self.total = 0, 0.0
        self._values: list[float] = []
        self._buckets: Counter[int] | None = None
        self._min, self._max = math.inf, 0.0

    def extend(self, values: Iterable[float]) -> None:
        added = list(values)
        self.count += len(added)
        self.total += sum(added)
        self._values += added
        if self.count > PROFILE_LIMITS.exact_quantiles and self._values:
            array, self._values = np.array(self._values), []
            self._min, self._max = min(self._min, float(array.min())), max(self._max, float(array.max()))
            buckets, counts = np.unique(np.rint(np.log1p(array) / _BUCKET_WIDTH).astype(int), return_counts=True)
            self._buckets = self._buckets or Counter()
            self._buckets.update(dict(zip(buckets.tolist(), counts.tolist(), strict=True)))

    def quantiles(self) -> Quantiles | None:
        if not self.count:
            return None
        # These are the ranks that Spark's UI uses, so the two show the same tasks.
        ranks = [int(level * self.count) for level in QUANTILE_LEVELS[1:-1]]
        if not self._buckets:
            values = sorted(self._values)
            return Quantiles._make([values[0], *map(values.__getitem__, ranks), values[-1]])
        buckets = sorted(self._buckets)
        cumulative = list(itertools.accumulate(map(self._buckets.__getitem__, buckets)))
        middles = (math.expm1(buckets[bisect.bisect_right(cumulative, rank)] * _BUCKET_WIDTH) for rank in ranks)
        return Quantiles._make([self._min, *(min(self._max, max(self._min, each)) for each in middles), self._max])
