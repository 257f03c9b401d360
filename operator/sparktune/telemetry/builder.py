"""Builds a RunProfile in bounded memory. The event log reader and the REST API reader both use it."""

import heapq
import re

import msgspec
from cachetools import FIFOCache

from sparktune.analysis.metrics import summarise
from sparktune.spark.documents import Json
from sparktune.spark.profile import ExecutorCount, RunProfile, Source, Stage, StageTotals
from sparktune.spark.query import Join, Query
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.limits import LIMITS
from sparktune.telemetry.memory_samples import ExecutorMetrics, MemorySamples

SHUFFLE_JOIN = re.compile("SortMergeJoin|ShuffledHashJoin")


class ProfileBuilder:
    def __init__(self) -> None:
        self.uses_sql = self.uses_cache = False
        self.memory = MemorySamples()
        self.joins: FIFOCache[int, tuple[Join, ...]] = FIFOCache(LIMITS.queries)
        self._total = self._scans = self._reduces = StageTotals()
        # A heap by task time. The second number is unique, so that two stages are never compared.
        self._stages: list[tuple[float, int, Stage]] = []
        self._clock = self._active_time = self._active_slot_time = 0.0
        self._running_stages = self._executors = self._slots = 0
        self._timeline: dict[int, ExecutorCount] = {}
        self._timeline_interval = 1

    def advance(self, time: float, stages: int = 0, executors: int = 0, slots: int = 0) -> None:
        """Moves the clock to `time`, then adds to the numbers of running stages, executors and task slots."""
        elapsed = max(0, time - (self._clock or time))
        self._clock = max(self._clock, time)
        if self._running_stages > 0:
            self._active_time += elapsed
            self._active_slot_time += elapsed * self._slots
        self._running_stages = max(0, self._running_stages + stages)
        if executors or slots:
            self._executors += executors
            self._slots += slots
            self._record(ExecutorCount(self._clock, self._executors, self._slots))

    def _record(self, count: ExecutorCount) -> None:
        """Keeps the last count of each interval, and doubles the interval when there are too many."""
        self._timeline[int(count.time) // self._timeline_interval] = count
        while len(self._timeline) > LIMITS.executor_counts:
            self._timeline_interval *= 2
            self._timeline = {interval // 2: last for interval, last in self._timeline.items()}

    def add_memory_sample(self, executor_metrics: Json | None) -> None:
        self.memory.add("1", None, msgspec.convert(executor_metrics or {}, ExecutorMetrics), of_task=False)

    def add_stage(self, stage: Stage) -> None:
        """A stage in which no task has ended is left out."""
        if not stage.metrics.tasks:
            return
        self._total = self._total.plus(stage)
        if stage.metrics.shuffle_read_bytes:
            self._reduces = self._reduces.plus(stage)
        elif stage.metrics.input_bytes:
            self._scans = self._scans.plus(stage)
        heapq.heappush(self._stages, (stage.metrics.task_time, self._total.stages, stage))
        if len(self._stages) > LIMITS.profile_stages:
            heapq.heappop(self._stages)

    def build(self, source: Source) -> RunProfile:
        if self._total.metrics.task_time <= 0:
            raise MetricsUnknown("no task has finished")
        profile = RunProfile(
            source=source,
            stages=tuple(sorted((stage for _, _, stage in self._stages), key=lambda stage: stage.id)),
            total=self._total,
            scans=self._scans,
            reduces=self._reduces,
            active_time=self._active_time,
            active_slot_time=self._active_slot_time,
            executors=tuple(self._timeline.values()),
            memory=self.memory.result(),
            queries=tuple(Query(id, joins=joins) for id, joins in sorted(self.joins.items())),
            uses_sql=self.uses_sql,
            uses_cache=self.uses_cache,
        )
        # A job can report impossible figures. They must fail here, in the reader, and not later in its caller.
        summarise(profile)
        return profile
