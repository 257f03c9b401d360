"""Estimates how much memory a job's executors need, from the runs that measured it."""

from sparktune.api.history import MemoryNeed
from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Outcome, TrialStatus
from sparktune.spark.application import Application
from sparktune.spark.catalogue import DRIVER_MEMORY, EXECUTOR_CORES, EXECUTOR_MEMORY, MEMORY_FRACTION, OFF_HEAP
from sparktune.spark.footprint import heap_mib, off_heap_mib

MARGIN = 1.3
MUCH_GC = 0.08
"""A larger share of task time in garbage collection means that the heap is tight."""
_RESERVED_HEAP_MIB = 300


def heap_key(app: Application) -> str:
    """Returns the setting for the heap in which tasks run."""
    return DRIVER_MEMORY if app.local_threads else EXECUTOR_MEMORY


def execution_memory_key(app: Application) -> str:
    """Returns the setting that stops a spill. With off-heap memory on, as in a native engine, tasks work only there."""
    return OFF_HEAP if off_heap_mib(app) and not app.local_threads else heap_key(app)


def cores_sharing_heap(app: Application) -> int:
    return app.local_threads or app.count(EXECUTOR_CORES)


def need_after(need: MemoryNeed, app: Application, status: TrialStatus) -> MemoryNeed:
    """Updates `need` with one more finished run, which had the settings of `app`. The need never falls."""
    if status.memory_loss or status.outcome == Outcome.OUT_OF_MEMORY:
        return need.model_copy(update={"ran_out": True})
    metrics = status.complete_metrics
    # Spark samples memory at heartbeats, so a peak of zero means that it took no sample.
    if status.outcome != Outcome.SUCCEEDED or not metrics or not metrics.peak_heap_mib:
        return need
    cores = cores_sharing_heap(app)
    heap, off_heap = _heap_used(app, metrics), _off_heap_used(app, metrics)
    return MemoryNeed(
        readings=need.readings + 1,
        heap_mib=max(need.heap_mib, heap),
        heap_a_core_mib=max(need.heap_a_core_mib, heap / cores),
        off_heap_mib=max(need.off_heap_mib, off_heap),
        off_heap_a_core_mib=max(need.off_heap_a_core_mib, off_heap / cores),
        ran_out=need.ran_out,
    )


def _heap_used(app: Application, metrics: RunMetrics) -> float:
    peak, on_heap = metrics.peak_heap_mib or 0, not off_heap_mib(app)
    if metrics.gc_share > MUCH_GC or (metrics.spill_mib and on_heap):
        return max(peak, heap_mib(app, "driver" if app.local_threads else "executor"))
    # The samples may miss the moment when every task is at its peak. Any of the heap in use may be cached data.
    managed = max(cores_sharing_heap(app) * metrics.peak_task_mib * on_heap, peak * metrics.caches)
    return max(peak, _RESERVED_HEAP_MIB + managed / app.read(MEMORY_FRACTION, float, 0.6))


def _off_heap_used(app: Application, metrics: RunMetrics) -> float:
    if metrics.spill_mib:
        return off_heap_mib(app)
    if not metrics.peak_off_heap_mib:
        return 0
    return max(metrics.peak_off_heap_mib, cores_sharing_heap(app) * metrics.peak_task_mib)
