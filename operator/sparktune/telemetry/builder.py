"""Builds a RunProfile of bounded size. The event log reader and the REST API reader both use it."""

import heapq
import math
from array import array
from dataclasses import replace

import numpy as np

from sparktune.analysis.metrics import summarise
from sparktune.spark.profile import ExecutorCount, ExecutorTotals, RunInfo, RunProfile, Source, Stage, StageTotals
from sparktune.spark.query import Query
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.executors import Executor
from sparktune.telemetry.memory_samples import MemorySamples
from sparktune.telemetry.profile_limits import PROFILE_LIMITS


class ProfileBuilder:
    def __init__(self) -> None:
        self.uses_sql = self.uses_cache = self.streaming = False
        self.run, self.executor_totals, self.memory = RunInfo(), ExecutorTotals(), MemorySamples()
        self.notes: list[str] = []
        self._total = self._scans = self._reduces = StageTotals()
        self._stages: dict[int, Stage] = {}
        self._queries: dict[int, Query] = {}
        self._changes = array("d")

    def advance(self, time: float, stages: int = 0, executors: int = 0, slots: int = 0) -> None:
        """Adds to the numbers of running stages, executors and task slots from `time` on. Any order will do."""
        self._changes.extend((time, stages, executors, slots))

    def add_executor(self, executor: Executor, slots: int) -> None:
        self.advance(executor.added, executors=1, slots=slots)
        if executor.removed:
            self.advance(max(executor.added, executor.removed), executors=-1, slots=-slots)

    def add_stage(self, stage: Stage) -> None:
        """A stage in which no task has ended is left out. One that was added before gets this as a later attempt."""
        if not (stage.metrics.tasks or stage.metrics.attempts):
            return
        self.uses_cache |= stage.caches
        if earlier := self._stages.get(stage.id):
            stage = replace(
                earlier if earlier.metrics.tasks >= stage.metrics.tasks else stage,
                attempts=max(earlier.attempts, stage.attempts),
                start=earlier.start,
                end=max(earlier.end or 0, stage.end or 0) or None,
                metrics=earlier.metrics.plus(stage.metrics),
                peak_task_memory=max(earlier.peak_task_memory, stage.peak_task_memory),
            )
        self._stages[stage.id] = stage
        if len(self._stages) >= 2 * PROFILE_LIMITS.stages:
            self._trim_stages()

    def add_query(self, query: Query) -> None:
        """A query that was added before stays as it is. Spark can log a plan after its query has ended."""
        self.uses_sql = True
        self._queries.setdefault(query.id, query)
        if len(self._queries) >= 2 * PROFILE_LIMITS.queries:
            self._trim_queries()

    def build(self, source: Source) -> RunProfile:
        """Ends the building, so it can be called only once."""
        self._trim_stages()
        self._trim_queries()
        stages = [stage for _, stage in sorted(self._stages.items())]
        for stage in stages:
            self._count(stage)
        if self._total.metrics.task_time <= 0:
            raise MetricsUnknown("no task has finished")
        if not self._total.metrics.tasks:
            raise MetricsUnknown("no task has succeeded")
        active_time, active_slot_time, executors = self._timeline()
        profile = RunProfile(
            source=source,
            stages=tuple(stage for stage in stages if stage.metrics.tasks),
            failed_stages=tuple(stage for stage in stages if not stage.metrics.tasks),
            total=self._total,
            scans=self._scans,
            reduces=self._reduces,
            active_time=active_time,
            active_slot_time=active_slot_time,
            executors=executors,
            executor_totals=self.executor_totals,
            memory=self.memory.result(),
            queries=tuple(query for _, query in sorted(self._queries.items())),
            run=self.run,
            uses_sql=self.uses_sql,
            uses_cache=self.uses_cache,
            streaming=self.streaming,
            notes=tuple(self.notes),
        )
        # A job can report impossible figures. They must fail here, in the reader, and not later in its caller.
        try:
            summarise(profile)
        except ValueError:
            raise MetricsUnknown("the run's figures are impossible") from None
        return profile

    def _trim_stages(self) -> None:
        excess = len(self._stages) - PROFILE_LIMITS.stages
        for stage in heapq.nsmallest(excess, self._stages.values(), key=lambda stage: stage.metrics.task_time):
            self._count(self._stages.pop(stage.id))

    def _trim_queries(self) -> None:
        excess = len(self._queries) - PROFILE_LIMITS.queries
        for query in heapq.nsmallest(excess, self._queries.values(), key=_duration):
            del self._queries[query.id]

    def _count(self, stage: Stage) -> None:
        self._total = self._total.plus(stage)
        if stage.metrics.shuffle_read_bytes:
            self._reduces = self._reduces.plus(stage)
        elif stage.metrics.input_bytes:
            self._scans = self._scans.plus(stage)

    def _timeline(self) -> tuple[float, float, tuple[ExecutorCount, ...]]:
        """Returns the active time, the slot time within it, and the executors over time."""
        changes = np.array(self._changes).reshape(-1, 4)
        changes = changes[changes[:, 0].argsort(kind="stable")]
        times, (stages, executors, slots) = changes[:, 0], changes[:, 1:].cumsum(axis=0).T
        active = np.diff(times) * (stages[:-1] > 0)
        # The last count of each interval is kept, and the interval doubles while there are too many.
        kept, interval = np.flatnonzero(changes[:, 2]), 1
        while interval == 1 or len(kept) > PROFILE_LIMITS.executor_counts:
            kept = kept[np.diff(times[kept] // interval, append=math.inf) > 0]
            interval *= 2
        counts = tuple(ExecutorCount(float(times[at]), int(executors[at]), int(slots[at])) for at in kept)
        return float(active.sum()), float((active * slots[:-1]).sum()), counts


def _duration(query: Query) -> float:
    return query.end - query.start if query.start and query.end else 0
