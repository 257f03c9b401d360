"""Estimates how much memory a job needs, from the runs that measured it. docs/safety.md explains the method."""

import re
from collections.abc import Iterable

from sparktune.analysis.metrics import summarise
from sparktune.api.history import MemoryNeed
from sparktune.api.metrics import MemoryFigures, RunMetrics
from sparktune.api.trial import Cause, Outcome, TrialStatus
from sparktune.spark.application import Application
from sparktune.spark.catalogue import DRIVER_MEMORY, EXECUTOR_CORES, EXECUTOR_MEMORY, MEMORY_FRACTION, OFF_HEAP, release
from sparktune.spark.footprint import heap_mib, off_heap_mib, overhead_mib, pyspark_mib
from sparktune.spark.profile import RunProfile

MARGIN = 1.3
MUCH_GC = 0.08
"""A larger share of task time in garbage collection means that the heap is tight."""
RESERVED_HEAP_MIB = 300
_LITTLE_GC, _ROOMY, _SETTLED_COLLECTIONS = 0.03, 0.75, 15
_YOUNG_SIZE = re.compile(r"-Xmn|NewSize|NewRatio|MaxGCPauseMillis|UseZGC|UseShenandoahGC|UseConcMarkSweepGC")
# Results arrive serialised and compressed, and then become objects.
_OBJECTS_OVER_RESULTS = 10
BROADCAST_COPIES = 2
"""The driver holds a broadcast both as a table and as the blocks that it sends."""


def task_role(app: Application) -> str:
    """Returns the role of the JVM in which tasks run."""
    return "driver" if app.local_threads else "executor"


def heap_key(app: Application) -> str:
    """Returns the setting for the heap in which tasks run."""
    return DRIVER_MEMORY if app.local_threads else EXECUTOR_MEMORY


def execution_memory_key(app: Application) -> str:
    """Returns the setting that stops a spill. With off-heap memory on, as in a native engine, tasks work only there."""
    return OFF_HEAP if off_heap_mib(app) and not app.local_threads else heap_key(app)


def cores_sharing_heap(app: Application) -> int:
    return app.local_threads or app.count(EXECUTOR_CORES)


def need_of(app: Application, profiles: Iterable[RunProfile]) -> MemoryNeed:
    """Returns the need that these runs show. All of them had the settings of `app`."""
    need = MemoryNeed()
    for profile in profiles:
        lost = profile.executor_totals
        loss = (
            Cause.EXECUTOR_HEAP if lost.heap_errors else Cause.EXECUTOR_OOM_KILLED if lost.killed_for_memory else None
        )
        status = TrialStatus(memory_loss=loss, metrics=summarise(profile) if profile.total.metrics.task_time else None)
        need = need_after(need, app, status.ended(None if profile.run.ending == "Succeeded" else Cause.UNKNOWN))
    return need


def need_after(need: MemoryNeed, app: Application, status: TrialStatus) -> MemoryNeed:
    """Updates `need` with one more finished run, which had the settings of `app`. The need never falls."""
    if status.memory_loss or status.outcome == Outcome.OUT_OF_MEMORY:
        return need.model_copy(update={"ran_out": True})
    metrics = status.complete_metrics
    if status.outcome != Outcome.SUCCEEDED or not metrics or not (heap := _heap(app, metrics)):
        return need
    cores, off_heap = cores_sharing_heap(app), _off_heap(app, metrics)
    shown = MemoryNeed(
        readings=need.readings + 1,
        heap_mib=heap,
        heap_a_core_mib=heap / cores,
        off_heap_mib=off_heap,
        off_heap_a_core_mib=off_heap / cores,
    )
    if (figures := metrics.memory) and not app.local_threads:
        peak = metrics.peak_heap_mib or 0
        shown.cache_mib = figures.storage_mib * metrics.caches / _fraction(app)
        shown.least_overhead_mib, shown.overhead_mib = _overhead(app, figures, peak)
        shown.overhead_a_core_mib = shown.overhead_mib / cores
        # Spark limits each worker's address space, and reports only the sum over all workers.
        if figures.executor and figures.well_sampled:
            shown.python_a_core_mib = figures.executor.python_address_space_mib
        shown.driver_heap_mib, shown.driver_overhead_mib = _driver(app, figures)
    return need.model_copy(update={name: max(getattr(need, name), value) for name, value in shown})


def _heap(app: Application, metrics: RunMetrics) -> float:
    """Returns 0 if the run does not show how much heap it needed."""
    figures, on_heap, own = metrics.memory, not off_heap_mib(app), heap_mib(app, task_role(app))
    # A peak of zero means that Spark took no sample.
    used = metrics.peak_heap_mib or 0
    sampled = bool(used and (not figures or figures.well_sampled))
    if figures and not sampled:
        # Heap that was touched stays resident, so the container's working set is a high-water mark of it.
        used = figures.executor_working_set_mib or 0
    if not used:
        return 0
    if metrics.gc_share > MUCH_GC or (metrics.spill_mib and on_heap):
        return max(used, own)
    # The samples may miss the moment when every task is at its peak.
    tasks = cores_sharing_heap(app) * metrics.peak_task_mib * on_heap
    # Without a measure of the cache, any of the heap in use may be cached data.
    pools = max(tasks, used * metrics.caches)
    if figures and sampled:
        if figures.storage_mib:
            # Each task of a broadcast join reports the table as its own, although all share the one in storage.
            shared = cores_sharing_heap(app) * min(figures.broadcast_mib, figures.storage_mib)
            pools = max(figures.pools_mib, figures.storage_mib + max(0, tasks - shared))
        # Python workers that nothing has measured may be living on the part of the heap that the JVM has not touched.
        if app.on_jvm or app.local_threads or figures.executor or figures.executor_working_set_mib:
            used = min(figures.live_heap_mib or used, used - _young_garbage(app, metrics, figures))
        if app.local_threads:
            used += _delivered(figures)
    if figures and not figures.full_collections:
        # Garbage fills a heap of any size. One that was collected with ease was large enough, however full it got.
        used = min(used, own / MARGIN)
    return max(used, RESERVED_HEAP_MIB + pools / _fraction(app))


def _young_garbage(app: Application, metrics: RunMetrics, figures: MemoryFigures) -> float:
    """Returns how much of the peak was garbage. Long tasks show no trough, so only this allows a cut of their heap.

    While collections are cheap and the heap has room, a JVM gives its young generation all that it may: a third of the
    heap or, with G1, 60%. The peak comes when that is full, and cheap collections show that little of it survived.
    """
    own, peak = heap_mib(app, task_role(app)), metrics.peak_heap_mib or 0
    at_ease = not figures.full_collections and metrics.gc_share < _LITTLE_GC and peak < _ROOMY * own
    sized_by_job = any(_YOUNG_SIZE.search(value) for key, value in app.conf.items() if key.endswith("JavaOptions"))
    if not at_ease or sized_by_job or figures.young_collections < _SETTLED_COLLECTIONS:
        return 0
    # Java chooses G1 only if it has two cores, and Spark 3 may run on a Java that does not choose it at all.
    g1 = not app.has_java_options and cores_sharing_heap(app) > 1 and release(app.spark_version or "") >= [4]
    return peak * (0.5 if g1 else 0.3)


def _off_heap(app: Application, metrics: RunMetrics) -> float:
    if metrics.spill_mib:
        return off_heap_mib(app)
    if not metrics.peak_off_heap_mib or (metrics.memory and not metrics.memory.well_sampled):
        return 0
    return max(metrics.peak_off_heap_mib, cores_sharing_heap(app) * metrics.peak_task_mib)


def _overhead(app: Application, figures: MemoryFigures, peak_heap: float) -> tuple[float, float]:
    """Returns the least and the most of its overhead that an executor can have used. The most is 0 if unknown."""
    least = most = 0.0
    if processes := figures.executor:
        workers = max(0, processes.workers_mib - pyspark_mib(app))
        least, most = processes.jvm_least_mib + workers, (processes.jvm_most_mib + workers) * figures.well_sampled
    if working_set := figures.executor_working_set_mib:
        if not (processes or app.on_jvm):
            least = max(
                0, working_set - (peak_heap or heap_mib(app, "executor")) - off_heap_mib(app) - pyspark_mib(app)
            )
        # Python's peak may have come before the heap was touched, unless the process tree shows otherwise.
        heap = peak_heap if most or app.on_jvm else 0
        most = max(most, _less_page_cache(app, "executor", working_set - heap))
    return least, most


def _driver(app: Application, figures: MemoryFigures) -> tuple[float, float]:
    """Returns its need of heap and of overhead. Results count on top of the samples, which end with the last stage."""
    working_set, used, overhead = figures.driver_working_set_mib or 0, 0.0, 0.0
    workers = figures.driver.workers_mib if figures.driver else 0
    # A Python driver may be living on untouched heap. If it started the JVM, it is not in the JVM's process tree.
    if figures.driver_heap_mib and (app.on_jvm or workers):
        used = figures.driver_heap_mib + workers
        overhead = figures.driver.jvm_most_mib + workers if figures.driver else 0
    if working_set:
        overhead = max(overhead, _less_page_cache(app, "driver", working_set - (used and used - workers)))
        used = max(used, working_set)
    in_python = 0 if app.on_jvm else _OBJECTS_OVER_RESULTS * figures.result_mib
    return used and used + _delivered(figures), overhead and overhead + in_python


def _less_page_cache(app: Application, role: str, outside_heap: float) -> float:
    """Page cache fills a container of any size, so a full one shows only that its overhead was enough."""
    return min(outside_heap, overhead_mib(app, role) / MARGIN)


def _delivered(figures: MemoryFigures) -> float:
    return _OBJECTS_OVER_RESULTS * figures.result_mib + BROADCAST_COPIES * figures.broadcast_mib


def _fraction(app: Application) -> float:
    return app.read(MEMORY_FRACTION, float, 0.6)
