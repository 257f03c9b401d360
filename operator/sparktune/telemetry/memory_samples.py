"""Reduces the samples that Spark takes of its JVMs' memory to a MemoryUse."""

from dataclasses import dataclass

import msgspec

from sparktune.spark.memory_use import MemoryUse, Processes, StageHeap

_MOST_TRACKED = 4096
"""No more executors than this are followed at once, and no more stages."""
_TROUGHS_THAT_SPEAK_FOR_A_STAGE = 3


class ExecutorMetrics(msgspec.Struct, frozen=True, gc=False):
    """Holds the peaks of one JVM during a task or a stage. All are 0 if Spark took no sample in that time."""

    heap: int = msgspec.field(default=0, name="JVMHeapMemory")
    off_heap: int = msgspec.field(default=0, name="OffHeapUnifiedMemory")
    storage: int = msgspec.field(default=0, name="OnHeapStorageMemory")
    pools: int = msgspec.field(default=0, name="OnHeapUnifiedMemory")
    non_heap: int = msgspec.field(default=0, name="JVMOffHeapMemory")
    direct: int = msgspec.field(default=0, name="DirectPoolMemory")
    jvm_rss: int = msgspec.field(default=0, name="ProcessTreeJVMRSSMemory")
    python_rss: int = msgspec.field(default=0, name="ProcessTreePythonRSSMemory")
    python_address_space: int = msgspec.field(default=0, name="ProcessTreePythonVMemory")
    other_rss: int = msgspec.field(default=0, name="ProcessTreeOtherRSSMemory")
    minor_collections: int = msgspec.field(default=0, name="MinorGCCount")
    full_collections: int = msgspec.field(default=0, name="MajorGCCount")


@dataclass(slots=True)
class _Stage:
    peak: int = 0
    trough: int = 0
    rise: int = 0
    growth: int = 0
    troughs: int = 0


@dataclass(slots=True)
class _Jvm:
    peak: int = 0
    level: int = 0
    """This much of the heap was in use when its latest task ended."""
    top: int = 0
    """This is the peak before its latest collection. Every task that ran through the collection reports it."""
    collections: int = 0
    awaiting_trough: _Stage | None = None
    """A collection happened in this stage, and no task has shown what it left."""

    def follow(self, stage: _Stage, heap: int, collections: int) -> None:
        """Follows the heap's sawtooth through the peaks of tasks, in the order in which they end."""
        missed = collections - self.collections
        if missed < 0 or (not missed and heap == self.top):
            return
        if missed > 1 or (missed and self.awaiting_trough):
            # Collections follow each other faster than tasks do, so nothing lower than the peak is known.
            stage.trough = max(stage.trough, heap, self.top if self.awaiting_trough else 0)
        elif self.awaiting_trough or (missed and heap < self.level):
            stage.trough, stage.troughs = max(stage.trough, heap), stage.troughs + 1
            self.top = self.level
            self.level, self.collections, self.awaiting_trough = heap, collections, None
            return
        if heap > self.level:
            stage.rise, stage.growth = max(stage.rise, heap - self.level), stage.growth + heap - self.level
            self.level = heap
        if missed:
            self.level = self.top = heap
            self.collections, self.awaiting_trough = collections, stage

    def end(self) -> None:
        if (stage := self.awaiting_trough) and stage.troughs < _TROUGHS_THAT_SPEAK_FOR_A_STAGE:
            stage.trough = max(stage.trough, self.top)


@dataclass(slots=True)
class _Peaks:
    heap: int = 0
    off_heap: int = 0
    storage: int = 0
    pools: int = 0
    full_collections: int = 0
    young_collections: int = 0
    jvm_least: int = 0
    jvm_most: int = 0
    workers: int = 0
    python_address_space: int = 0

    def add(self, sample: ExecutorMetrics, heap_so_far: int) -> None:
        self.heap, self.off_heap = max(self.heap, sample.heap), max(self.off_heap, sample.off_heap)
        self.storage, self.pools = max(self.storage, sample.storage), max(self.pools, sample.pools)
        self.full_collections = max(self.full_collections, sample.full_collections)
        self.young_collections = max(self.young_collections, sample.minor_collections)
        if sample.jvm_rss:
            self.jvm_least = max(self.jvm_least, sample.non_heap + sample.direct)
            self.jvm_most = max(self.jvm_most, self.jvm_least, sample.jvm_rss - heap_so_far)
            self.workers = max(self.workers, sample.python_rss + sample.other_rss)
            self.python_address_space = max(self.python_address_space, sample.python_address_space)

    @property
    def processes(self) -> Processes:
        return Processes(self.jvm_least, self.jvm_most, self.workers, self.python_address_space)


class MemorySamples:
    def __init__(self) -> None:
        self._executors, self._driver = _Peaks(), _Peaks()
        self._jvms: dict[str, _Jvm] = {}
        self._stages: dict[int | None, _Stage] = {}
        self._earliest = _Stage()

    def add(self, executor: str, stage: int | None, sample: ExecutorMetrics, of_task: bool) -> None:
        """`executor` is "driver" for the driver's samples. In local mode, tasks run there too."""
        heap = sample.heap
        if not (heap or sample.off_heap):
            return
        jvm = self._jvms.get(executor) or self._new_jvm(executor)
        jvm.peak = max(jvm.peak, heap)
        (self._driver if executor == "driver" and not of_task else self._executors).add(sample, jvm.peak)
        if of_task:
            seen = self._stages.get(stage) or self._new_stage(stage)
            seen.peak = max(seen.peak, heap)
            jvm.follow(seen, heap, sample.minor_collections + sample.full_collections)

    def result(self) -> MemoryUse:
        for jvm in self._jvms.values():
            jvm.end()
        peaks, stages = self._executors, [(None, self._earliest), *self._stages.items()]
        return MemoryUse(
            peak_heap=peaks.heap,
            peak_off_heap=peaks.off_heap,
            peak_storage=peaks.storage,
            peak_pools=peaks.pools,
            full_collections=peaks.full_collections,
            young_collections=peaks.young_collections,
            stages=tuple(StageHeap(key, s.peak, s.trough, s.rise, s.growth) for key, s in stages if s.peak),
            executor=peaks.processes,
            driver=self._driver.processes,
            driver_peak_heap=self._driver.heap,
        )

    def _new_jvm(self, executor: str) -> _Jvm:
        if len(self._jvms) >= _MOST_TRACKED:
            self._jvms.pop(next(iter(self._jvms))).end()
        return self._jvms.setdefault(executor, _Jvm())

    def _new_stage(self, stage: int | None) -> _Stage:
        if len(self._stages) >= _MOST_TRACKED:
            old, kept = self._stages.pop(next(iter(self._stages))), self._earliest
            kept.peak, kept.trough = max(kept.peak, old.peak), max(kept.trough, old.trough)
            kept.rise = max(kept.rise, old.rise if old.trough else old.growth)
        return self._stages.setdefault(stage, _Stage())
