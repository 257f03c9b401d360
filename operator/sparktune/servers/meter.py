"""Measures how well a server did in the last period, from its latency histogram in Prometheus."""

import json
import math
from dataclasses import dataclass

from sparktune.servers.spec import ControlSpec
from sparktune.telemetry.promql import NoAnswer, PromQL
from sparktune_rl.throughput import Throughput

_MEASURED_SHARE = 0.5  # Only the second half of a period is measured, because the first still shows the reload.


@dataclass(frozen=True)
class Reading:
    throughput: Throughput
    mean_seconds: float
    loads: list[float]
    error: float  # It runs from 0, where the goal is met, to 1.


class Meter:
    def __init__(self, spec: ControlSpec) -> None:
        self._spec, self._query = spec, PromQL(spec.prometheus).query
        matchers = ",".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in spec.labels.items())
        self._matchers = f"{{{matchers}}}"

    def read(self) -> Reading:
        """Raises NoAnswer when data is missing or stale."""
        spec, window = self._spec, self._spec.period * _MEASURED_SHARE
        newest = f"max(timestamp({self._series('count')}))"
        age = self._scalar(f"clamp_min(time() - {newest}, 0)", f"{spec.histogram}_count")
        if age > window / 2:
            raise NoAnswer("Stale", f"the newest sample is {age:.0f} s old, and a period must span several scrapes")

        def increase(part: str) -> str:
            return f"increase({self._series(part)}[{round(window * 1000)}ms])"

        buckets = self._query(f"sum by (le) ({increase('bucket')})")
        try:
            histogram = {float(labels["le"]): count for labels, count in buckets}
        except (KeyError, ValueError):
            raise NoAnswer("NoData", f"{spec.histogram}_bucket has no numbers in `le`") from None
        if (requests := histogram.get(math.inf, 0)) < spec.fewest_requests:
            raise NoAnswer("TooFewRequests", f"{requests:.0f} requests are too few to go by")
        mean = self._scalar(f"sum({increase('sum')})", f"{spec.histogram}_sum") / requests
        throughput = spec.bounds.as_bounds().throughput(histogram)
        loads = [self._scalar(f"sum({tier.load})", f"the load of {tier.name}") for tier in spec.tiers if tier.load]
        met = throughput.relative if spec.goal == "effectiveThroughput" else spec.bounds.soft / max(mean, 1e-9)
        return Reading(throughput, mean, loads, error=max(0, 1 - met))

    def _series(self, part: str) -> str:
        return f"{self._spec.histogram}_{part}{self._matchers}"

    def _scalar(self, query: str, what: str) -> float:
        if not (samples := self._query(query)):
            raise NoAnswer("NoData", f"Prometheus has nothing for {what}")
        return samples[0][1]
