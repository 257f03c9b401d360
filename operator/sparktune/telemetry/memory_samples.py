"""Reduces the samples that Spark takes of its JVMs' memory to a MemoryUse."""

import msgspec

from sparktune.spark.memory_use import MemoryUse


class ExecutorMetrics(msgspec.Struct, frozen=True, gc=False):
    """Holds the peaks of one JVM during a task or a stage. All are 0 if Spark took no sample in that time."""

    heap: int = msgspec.field(default=0, name="JVMHeapMemory")
    off_heap: int = msgspec.field(default=0, name="OffHeapUnifiedMemory")


class MemorySamples:
    def __init__(self) -> None:
        self._heap = self._off_heap = 0

    def add(self, executor: str, stage: int | None, sample: ExecutorMetrics, of_task: bool) -> None:
        """`executor` is "driver" for the driver's samples. In local mode, tasks run there too."""
        self._heap, self._off_heap = max(self._heap, sample.heap), max(self._off_heap, sample.off_heap)

    def result(self) -> MemoryUse:
        return MemoryUse(self._heap, self._off_heap)
