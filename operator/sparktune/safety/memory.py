"""Memory is cut only as far as runs have shown it to be unused. Memory that was not measured counts as used."""

import math
from collections.abc import Iterator

from sparktune.analysis.memory import MARGIN, cores_sharing_heap, heap_key, task_role
from sparktune.safety.change import Change, Violation
from sparktune.spark import catalogue as keys
from sparktune.spark.catalogue import CATALOGUE, DRIVER_MEMORY, EXECUTOR_CORES, MEMORY_FRACTION, OFF_HEAP
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import off_heap_mib, overhead_mib, pyspark_mib

_MARGIN_IN_FORCE = 1.1
# A table that is small in a compressed file is many times that size as a hash table, and a query may build several.
_HEAP_OVER_BROADCAST = 32


def heap(change: Change) -> Iterator[Violation]:
    need, key = change.evidence.memory, heap_key(change.app)
    if not change.settings.keys() & {key, EXECUTOR_CORES, keys.TASK_CPUS}:
        return
    executors = next((change.after(each) for each in keys.EXECUTORS if each in change.settings), math.inf)
    more_cache = need.cache_mib * max(0, change.app.executors / max(1, executors) - 1)
    needed = _for_cores(change, need.heap_mib, need.heap_a_core_mib)
    yield from change.at_least(key, *_least(change, key, "heap", _share(change, key), needed and needed + more_cache))
    outside = need.least_overhead_mib
    if (
        outside
        and change.lowers(key)
        and outside > overhead_mib(with_settings(change.app, change.settings), "executor")
    ):
        reason = f"an executor uses {outside:.0f} MiB outside its heap, and its overhead alone cannot hold that"
        yield Violation(key, reason)


def off_heap(change: Change) -> Iterator[Violation]:
    """Off-heap memory needs a check only if the change sets it. Otherwise it grows with the cores by itself."""
    need = change.evidence.memory
    if OFF_HEAP in change.settings and off_heap_mib(change.app):
        needed = _for_cores(change, need.off_heap_mib, need.off_heap_a_core_mib)
        yield from change.at_least(
            OFF_HEAP, *_least(change, OFF_HEAP, "off-heap memory", _share(change, OFF_HEAP), needed)
        )


def driver_heap(change: Change) -> Iterator[Violation]:
    if change.lowers(DRIVER_MEMORY) and not change.app.local_threads:
        own, needed = change.before(DRIVER_MEMORY), change.evidence.memory.driver_heap_mib
        yield from change.at_least(DRIVER_MEMORY, *_least(change, DRIVER_MEMORY, "driver heap", own, needed))


def overhead(change: Change) -> Iterator[Violation]:
    app, need = change.app, change.evidence.memory
    # Each core has a Python or R worker, which lives there.
    growth = 1 if app.on_jvm else max(1, _core_growth(change))
    for key, role, factor, needed in (
        (keys.EXECUTOR_OVERHEAD, "executor", growth, _for_cores(change, need.overhead_mib, need.overhead_a_core_mib)),
        (keys.DRIVER_OVERHEAD, "driver", 1, need.driver_overhead_mib),
    ):
        if key in change.settings:
            own = overhead_mib(app, role) * factor
            least, reason = _least(change, key, f"{role} overhead", own, needed)
            if change.after(key) < (least := min(least, change.range(key).high or least)):
                step = CATALOGUE[key].step
                yield Violation(key, reason, min(math.ceil(least / step) * step, math.ceil(own)))
        # What a factor gives depends on the heap, so a measured need is met with a size.
        if change.lowers(key := f"{key}Factor"):
            asked, own = change.range(key), change.before(key)
            if change.after(key) < (least := min(own, asked.low or own, asked.high or own)):
                yield Violation(
                    key, "an overhead factor is cut only as far as a min in parameters", least, lasting=True
                )


def python(change: Change) -> Iterator[Violation]:
    key, own = keys.PYSPARK_MEMORY, pyspark_mib(change.app) * max(1, _core_growth(change))
    if key in change.settings and own:
        needed = _for_cores(change, 0, change.evidence.memory.python_a_core_mib)
        least, reason = _least(change, key, "Python memory", own, needed)
        if pyspark_mib(with_settings(change.app, change.settings)) < min(least, change.range(key).high or least):
            yield Violation(key, reason)


def _least(change: Change, key: str, name: str, own: float, needed: float) -> tuple[float, str]:
    """Returns the least size that is allowed, and why. The user's `own` size is always allowed."""
    need = change.evidence.memory
    if need.ran_out:
        return own, f"the job has run out of memory, so a task keeps its share of the {name}"
    if need.readings and needed:
        margin = _MARGIN_IN_FORCE if change.evidence.in_force else MARGIN
        reason = f"runs show a need of {needed:.0f} MiB of {name}, and {margin:g} times that is kept"
        return min(own, margin * needed), reason
    reason = f"no run has shown how much {name} the job needs, so a task keeps its share of it"
    return min(own, change.range(key).low or own), reason


def _share(change: Change, key: str) -> float:
    """Returns the size at which each task keeps the share that the user gave it."""
    return change.before(key) * max(1, _core_growth(change))


def _for_cores(change: Change, peak: float, peak_per_core: float) -> float:
    return max(peak, peak_per_core * cores_sharing_heap(change.app) * _core_growth(change))


def collector(change: Change) -> Iterator[Violation]:
    key = f"spark.{task_role(change.app)}.extraJavaOptions"
    if change.evidence.memory.ran_out and "Parallel" in change.settings.get(key, "") and not change.names(key):
        yield Violation(key, "the job has run out of memory, and this collector holds less live data in the same heap")


def fraction(change: Change) -> Iterator[Violation]:
    """The fraction divides the heap between Spark and the job's own objects, so any change takes from one of them."""
    if MEMORY_FRACTION not in change.settings or change.names(MEMORY_FRACTION):
        return
    before, after = change.before(MEMORY_FRACTION), change.after(MEMORY_FRACTION)
    if after < before:
        yield Violation(MEMORY_FRACTION, "tasks would spill sooner as the input grows", lasting=True)
    elif after > before and not change.evidence.spilled:
        yield Violation(MEMORY_FRACTION, "no run has spilled, so the job's own objects keep their share of the heap")


def broadcast_threshold(change: Change) -> Iterator[Violation]:
    key = keys.BROADCAST_THRESHOLD
    if key not in change.settings or change.names(key):
        return
    smallest_heap = min(change.after(DRIVER_MEMORY), change.after(heap_key(change.app)))
    most = max(change.before(key), CATALOGUE[key].read(CATALOGUE[key].default), smallest_heap // _HEAP_OVER_BROADCAST)
    if change.after(key) > most:
        yield Violation(key, f"a broadcast of that size could fill a heap of {smallest_heap:.0f} MiB", most)


def _core_growth(change: Change) -> float:
    """Returns how many times as many tasks share an executor."""
    cores = 1 if change.app.local_threads else change.after(EXECUTOR_CORES) / change.before(EXECUTOR_CORES)
    return (
        cores * change.before(keys.TASK_CPUS) / change.after(keys.TASK_CPUS) if change.sets(keys.TASK_CPUS) else cores
    )


def task_cpus(change: Change) -> Iterator[Violation]:
    """Memory outside the heap follows an executor's cores, and would not grow with its tasks."""
    if not change.sets(key := keys.TASK_CPUS):
        return
    if change.after(key) > min(change.app.cores_per_jvm, change.app.read(key, float, 1.0)):
        yield Violation(key, "a task is never given more cores, since an executor may not have them", lasting=True)
    elif off_heap_mib(change.app) or not (
        change.app.on_jvm or (change.evidence.metrics and all(run.sql for run in change.evidence.metrics))
    ):
        yield Violation(key, "more tasks would share the memory that is outside the heap")
