"""Memory is cut only as far as runs have shown it to be unused. Memory that was not measured counts as used."""

from collections.abc import Iterator

from sparktune.analysis.memory import MARGIN, cores_sharing_heap, heap_key
from sparktune.safety.change import Change, Violation
from sparktune.spark import catalogue as keys
from sparktune.spark.catalogue import CATALOGUE, DRIVER_MEMORY, EXECUTOR_CORES, MEMORY_FRACTION, OFF_HEAP
from sparktune.spark.footprint import off_heap_mib, overhead_mib

_MARGIN_IN_FORCE = 1.1
# A table that is small in a compressed file is many times that size as a hash table, and a query may build several.
_HEAP_OVER_BROADCAST = 32


def heap(change: Change) -> Iterator[Violation]:
    need, key = change.evidence.memory, heap_key(change.app)
    if change.settings.keys() & {key, EXECUTOR_CORES}:
        yield from _measured(change, key, "heap", need.heap_mib, need.heap_a_core_mib)


def off_heap(change: Change) -> Iterator[Violation]:
    """Off-heap memory needs a check only if the change sets it. Otherwise it grows with the cores by itself."""
    need = change.evidence.memory
    if OFF_HEAP in change.settings and off_heap_mib(change.app):
        yield from _measured(change, OFF_HEAP, "off-heap memory", need.off_heap_mib, need.off_heap_a_core_mib)


def _measured(change: Change, key: str, name: str, peak: float, peak_per_core: float) -> Iterator[Violation]:
    need, growth = change.evidence.memory, _core_growth(change)
    # The user's own size is always enough, for as many cores as they gave it.
    own = change.before(key) * max(1, growth)
    if need.ran_out:
        yield from change.at_least(key, own, f"the job has run out of memory, so a task keeps its share of the {name}")
    elif need.readings and peak:
        needed = max(peak, peak_per_core * cores_sharing_heap(change.app) * growth)
        margin = _MARGIN_IN_FORCE if change.evidence.in_force else MARGIN
        reason = f"runs show a need of {needed:.0f} MiB of {name}, and {margin:g} times that is kept"
        yield from change.at_least(key, min(own, margin * needed), reason)
    else:
        reason = f"no run has shown how much {name} the job needs, so a task keeps its share of it"
        yield from change.at_least(key, min(own, change.range(key).low or own), reason)


def unmeasured(change: Change) -> Iterator[Violation]:
    """No run measures the overheads or the driver's heap, so only the user's own `min` allows a cut of them."""
    reason = "no run shows how much of this memory a job needs, so it is cut only as far as a min in parameters"
    for key in [*keys.OVERHEADS, *([] if change.app.local_threads else [DRIVER_MEMORY])]:
        if key not in change.settings:
            continue
        role = key.split(".")[1]
        own = overhead_mib(change.app, role) if key.endswith("Overhead") else change.before(key)
        if key == "spark.executor.memoryOverhead" and not change.app.on_jvm:
            own *= max(1, _core_growth(change))  # Each core has a Python or R worker, which lives there.
        asked = change.range(key)
        if change.after(key) < (least := min(own, asked.low or own, asked.high or own)):
            yield Violation(key, reason, least, lasting=True)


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
    return 1 if change.app.local_threads else change.after(EXECUTOR_CORES) / change.before(EXECUTOR_CORES)
