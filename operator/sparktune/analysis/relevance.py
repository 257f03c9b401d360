"""Uses a run's metrics to tell which settings can matter to its job, and which other jobs are like it."""

import math

from sparktune.analysis.memory import MUCH_GC
from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import TrialStatus
from sparktune.spark.catalogue import DRIVER_MEMORY, EXECUTOR_MEMORY, OFF_HEAP
from sparktune.spark.effects import EFFECTS, HEAP_A_SLOT, SLOTS, TOTAL_HEAP

IDLE = 0.1
"""A setting has this relevance if the job does nothing that the setting affects."""
_MIN_SHUFFLE_MIB = 1
_MEMORY_KEYS = (HEAP_A_SLOT, TOTAL_HEAP, EXECUTOR_MEMORY, DRIVER_MEMORY, OFF_HEAP)


def working_share(metrics: RunMetrics, seconds: float) -> float:
    """Returns the part of a run that more slots could shorten."""
    return min(1, metrics.active_seconds / max(seconds, 1)) * (1 - metrics.idle_share)


def relevance(status: TrialStatus) -> dict[str, float]:
    """Returns how much each setting or derived feature can matter, where 1 is as much as usual."""
    if not (metrics := status.complete_metrics):
        return {}
    pressure = metrics.spill_mib > 0 or metrics.gc_share > MUCH_GC
    by_activity = {
        "sql": 1 if metrics.sql else IDLE,
        # Libraries such as MLlib use RDDs beneath their DataFrames.
        "rdd": 0.3 if metrics.sql else 1,
        "shuffle": 1 if metrics.shuffle_mib >= _MIN_SHUFFLE_MIB else 0.5 if metrics.reduces else IDLE,
        "shuffleJoin": 1 if metrics.shuffle_joins else IDLE,
        "cache": 1 if metrics.caches else IDLE,
        "spill": 1 if metrics.spill_mib else IDLE,
        "memoryPressure": 1 if pressure else 0.5 if metrics.caches else IDLE,
    }
    weights = {key: min(by_activity[need] for need in effect.needs) for key, effect in EFFECTS.items() if effect.needs}
    weights |= dict.fromkeys(_MEMORY_KEYS, 1.5 if pressure else 0.3)
    return weights | {SLOTS: max(0.3, 3 * working_share(metrics, status.seconds or 0))}


def profile(status: TrialStatus) -> list[float] | None:
    """Returns a feature vector for comparing jobs. Two unrelated jobs are about 1 apart."""
    if not (metrics := status.complete_metrics):
        return None
    seconds = max(metrics.task_seconds, 0.1)
    features = [
        2 * metrics.sql,
        0.7 * metrics.caches,
        0.5 * metrics.shuffle_joins,
        working_share(metrics, status.seconds or 0),
        4 * metrics.gc_share,
        min(1, metrics.spill_mib / max(metrics.shuffle_mib, 1)),
        metrics.reduces.share if metrics.reduces else 0,
        math.log1p(metrics.shuffle_mib / seconds) / 4,
        math.log(seconds / metrics.tasks) / 4,
        math.log(max(1, metrics.skew)) / 2,
    ]
    return [round(feature, 2) for feature in features]
