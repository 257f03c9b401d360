"""These rules find memory that is too large or too small, and time that is lost to garbage collection."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from sparktune.analysis.findings.base import Finding, Job, Rule
from sparktune.analysis.memory import BROADCAST_COPIES, MARGIN, MUCH_GC, heap_key, task_role
from sparktune.analysis.memory_figures import memory_figures
from sparktune.spark.application import Application
from sparktune.spark.catalogue import (
    CATALOGUE,
    DRIVER_MEMORY,
    DRIVER_OVERHEAD,
    EXECUTOR_OVERHEAD,
    OFF_HEAP,
    PYSPARK_MEMORY,
    Settings,
)
from sparktune.spark.footprint import heap_mib, initial_heap_mib, off_heap_mib, overhead_mib, pyspark_mib
from sparktune.spark.memory_metrics import POLLING_INTERVAL, PROCESS_TREE, metrics_settings

_STEP_MIB = 64
# A cut is worth its risk only if it frees this share of the setting, and this much in all.
_LEAST_CUT_SHARE, _LEAST_CUT_MIB = 0.25, 1024
_LEAST_UNMEASURED_MIB = 2048
_SPARKS_DEFAULT_HEAP_MIB = 1024
_NEARLY_FULL = 0.9
# A young JVM collects often while it loads classes and grows its heap.
_START_UP_GC_SECONDS_A_CORE = 2


class _Pool(NamedTuple):
    key: str
    holder: str
    name: str
    size: float
    need: float
    copies: int


def oversized_memory(job: Job) -> Iterator[Finding]:
    if job.need.ran_out:
        return
    for pool in _pools(job):
        size = max(_rounded(MARGIN * pool.need), _smallest(job.app, pool.key))
        freed = pool.size - size
        if not pool.need or freed < _LEAST_CUT_SHARE * pool.size or freed * pool.copies < _LEAST_CUT_MIB:
            continue
        change = {pool.key: f"{size}m"}
        message = (
            f"{pool.holder} has {pool.size:.0f} MiB of {pool.name} and needed at most {pool.need:.0f} MiB, "
            f"so {size} MiB leaves a margin of at least {MARGIN - 1:.0%}."
        )
        if pool.key == heap_key(job.app) and job.need.least_overhead_mib > overhead_mib(job.app, "executor"):
            change |= _more_overhead(job)
            message += (
                f" It used {job.need.least_overhead_mib:.0f} MiB outside its heap, "
                "so its overhead must grow when it no longer has spare heap to borrow from."
            )
        yield Finding("oversized-memory", message, change=change)


def _pools(job: Job) -> Iterator[_Pool]:
    app, need = job.app, job.need
    if app.local_threads:
        yield _Pool(DRIVER_MEMORY, "The driver", "heap", heap_mib(app, "driver"), need.heap_mib, 1)
        return
    count, each = job.profile.executor_totals.most or app.executors, "Each executor"
    yield _Pool(heap_key(app), each, "heap", heap_mib(app, "executor"), need.heap_mib, count)
    yield _Pool(EXECUTOR_OVERHEAD, each, "memory overhead", overhead_mib(app, "executor"), need.overhead_mib, count)
    yield _Pool(OFF_HEAP, each, "off-heap memory", off_heap_mib(app), need.off_heap_mib, count)
    python = need.python_a_core_mib * app.cores_per_jvm
    yield _Pool(PYSPARK_MEMORY, each, "Python memory", pyspark_mib(app), python, count)
    yield _Pool(DRIVER_MEMORY, "The driver", "heap", heap_mib(app, "driver"), need.driver_heap_mib, 1)
    overhead = overhead_mib(app, "driver")
    yield _Pool(DRIVER_OVERHEAD, "The driver", "memory overhead", overhead, need.driver_overhead_mib, 1)


def _smallest(app: Application, key: str) -> int:
    least = CATALOGUE[key].valid_range()[0] if key in CATALOGUE else 0
    if key == DRIVER_MEMORY:
        least = _SPARKS_DEFAULT_HEAP_MIB
    if key in (DRIVER_MEMORY, heap_key(app)):
        least = max(least, initial_heap_mib(app, key.split(".")[1]))
    return _rounded(least)


def tight_memory(job: Job) -> Iterator[Finding]:
    app, lost, figures = job.app, job.profile.executor_totals, memory_figures(job.profile)
    heap, overhead = heap_mib(app, task_role(app)), overhead_mib(app, "executor")
    if lost.heap_errors:
        message = (
            f"Tasks or executors ended with an OutOfMemoryError {_times(lost.heap_errors)} in a heap of {heap} MiB."
        )
        yield Finding("tight-memory", f"{message} The heap needs to be larger.", change=_more_heap(app, 2))
    elif _heap_is_full(job) and not _much_gc(job):
        message = (
            f"The heap of {heap} MiB was collected in full {_times(figures.full_collections)}, and held up to "
            f"{figures.trough_mib:.0f} MiB around those collections. A larger input may not fit unless the heap grows."
        )
        yield Finding("tight-memory", message, change=_more_heap(app, 1.5))
    if app.local_threads:
        return
    if lost.killed_for_memory:
        message = (
            f"Containers were killed {_times(lost.killed_for_memory)}, as happens when they exceed their memory. "
            f"What is outside the heap must fit in an overhead of {overhead} MiB, so the overhead needs to be larger."
        )
        yield Finding("tight-memory", message, change=_more_overhead(job, 2))
    elif job.need.least_overhead_mib > _NEARLY_FULL * overhead:
        message = (
            f"An executor used at least {job.need.least_overhead_mib:.0f} MiB outside its heap, and its overhead is "
            f"{overhead} MiB. Its container may be killed once the heap fills, unless the overhead grows."
        )
        yield Finding("tight-memory", message, change=_more_overhead(job))
    if (held := BROADCAST_COPIES * figures.broadcast_mib) > _NEARLY_FULL * (driver := heap_mib(app, "driver")):
        message = (
            f"One query broadcast {figures.broadcast_mib:.0f} MiB, which the driver must build and serialise in a heap "
            f"of {driver} MiB. A larger table may not fit unless the driver's heap grows."
        )
        yield Finding("tight-memory", message, change={DRIVER_MEMORY: f"{_rounded(MARGIN * max(held, driver))}m"})


def garbage_collection(job: Job) -> Iterator[Finding]:
    if not _much_gc(job):
        return
    app, profile, tasks = job.app, job.profile, job.profile.total.metrics
    role, share = task_role(app), min(1, tasks.gc_time / tasks.task_time)
    message = f"Garbage collection took {share:.0%} of task time, or {tasks.gc_time / 1000:.0f} s."
    if _heap_is_full(job) or profile.executor_totals.heap_errors:
        message += f" The heap of {heap_mib(app, role)} MiB is full of live data, so a larger one would help."
        change = _more_heap(app, 2 if profile.executor_totals.heap_errors else 1.5)
    elif app.has_java_options:
        # A change would have to repeat the job's own options, which may hold secrets.
        message += " If the job's Java options do not choose a collector, add -XX:+UseParallelGC to them."
        change = {}
    else:
        message += " Nothing shows that the heap is full of live data, so the throughput collector would help."
        change = {f"spark.{role}.extraJavaOptions": "-XX:+UseParallelGC"}
    stage = max(profile.stages, key=lambda each: each.metrics.gc_time, default=None)
    yield Finding(
        "garbage-collection", message, stage.id if stage else None, change, share * profile.active_time / 1000
    )


def missing_evidence(job: Job) -> Settings:
    """Returns the settings that would show how much memory the job needs, if it has enough to be worth a cut."""
    app, need = job.app, job.need
    settings = metrics_settings(app)
    shown_by = dict.fromkeys((heap_key(app), OFF_HEAP), POLLING_INTERVAL)
    shown_by |= dict.fromkeys((EXECUTOR_OVERHEAD, PYSPARK_MEMORY), PROCESS_TREE)
    unknown = (pool for pool in _pools(job) if not pool.need and shown_by.get(pool.key) in settings)
    spare = sum(max(0, pool.size - _smallest(app, pool.key)) * pool.copies for pool in unknown)
    return settings if not need.ran_out and spare >= _LEAST_UNMEASURED_MIB else {}


def _much_gc(job: Job) -> bool:
    tasks, executors = job.profile.total.metrics, job.profile.executor_totals
    start_up = 1000 * _START_UP_GC_SECONDS_A_CORE * (executors.most * executors.cores or job.app.slots)
    return tasks.task_time > 0 and tasks.gc_time > MUCH_GC * tasks.task_time + start_up


def _heap_is_full(job: Job) -> bool:
    """Some collectors let garbage fill the heap and then collect it in full, but that takes them little time."""
    figures, heap = memory_figures(job.profile), heap_mib(job.app, task_role(job.app))
    tasks = job.profile.total.metrics
    struggles = figures.full_collections > 0 and tasks.gc_time > MUCH_GC / 2 * tasks.task_time
    return struggles and (figures.trough_mib or 0) > _NEARLY_FULL * heap


def _more_heap(app: Application, factor: float) -> Settings:
    return {heap_key(app): f"{_rounded(factor * heap_mib(app, task_role(app)))}m"}


def _more_overhead(job: Job, factor: float = MARGIN) -> Settings:
    size = max(factor * overhead_mib(job.app, "executor"), MARGIN * job.need.least_overhead_mib)
    return {EXECUTOR_OVERHEAD: f"{_rounded(max(size, MARGIN * job.need.overhead_mib))}m"}


def _rounded(mib: float) -> int:
    return math.ceil(mib / _STEP_MIB) * _STEP_MIB


def _times(count: float) -> str:
    return "once" if count == 1 else f"{count:.0f} times"


RULES: tuple[Rule, ...] = (oversized_memory, tight_memory, garbage_collection)
