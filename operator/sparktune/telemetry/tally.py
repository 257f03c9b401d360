"""Sums up a run's stages as they go by, in bounded memory. Event logs and the REST API both feed it."""

import re
from dataclasses import dataclass
from typing import Literal

from sparktune.api.metrics import RunMetrics, StageFigures
from sparktune.spark.documents import Json, dig
from sparktune.spark.units import MIB

SHUFFLE_JOIN = re.compile("SortMergeJoin|ShuffledHashJoin")


class MetricsUnknown(Exception):
    """A run's metrics cannot be read. The tuning goes on without them."""


class NoTaskYet(MetricsUnknown):
    """The driver answered, but no stage has begun or no task has finished."""


@dataclass
class Stage:
    """Times are in milliseconds and sizes in bytes, as Spark gives them."""

    tasks: int = 0
    task_time: float = 0
    longest_task: float = 0
    gc_time: float = 0
    input: float = 0
    input_records: int = 0
    shuffle_read: float = 0
    shuffle_write: float = 0
    spill: float = 0
    peak_task_memory: float = 0


class _Kind:
    """The stages that scan, or those that reduce."""

    def __init__(self) -> None:
        self.task_time = 0.0
        self.heaviest = Stage()

    def add(self, stage: Stage) -> None:
        self.task_time += stage.task_time
        self.heaviest = max(stage, self.heaviest, key=lambda one: one.task_time)

    def figures(self, all_task_time: float) -> StageFigures | None:
        if not (stage := self.heaviest).tasks:
            return None
        return StageFigures(
            share=round(self.task_time / all_task_time, 3),
            tasks=stage.tasks,
            mib=_mib(stage.shuffle_read or stage.input),
            task_seconds=round(stage.task_time / stage.tasks / 1000, 3),
        )


class Tally:
    def __init__(self) -> None:
        self.sql = self.shuffle_joins = self.caches = False
        self.peak_heap = self.peak_off_heap = 0.0
        self._total, self._scans, self._reduces = Stage(), _Kind(), _Kind()
        self._stages = self._running = self._slots = 0
        self._clock = self._active_time = self._slot_time = self._skew_time = 0.0

    def at(self, time: float, stages: int = 0, slots: int = 0) -> None:
        """Moves the clock on, and then changes how many stages run and how many task slots there are."""
        passed = max(0, time - (self._clock or time))
        self._clock = max(self._clock, time)
        if self._running > 0:
            self._active_time += passed
            self._slot_time += passed * self._slots
        self._running = max(0, self._running + stages)
        self._slots += slots

    def sample(self, executor_metrics: Json | None) -> None:
        """Takes in one executor's peaks, which both sources name alike."""
        self.peak_heap = max(self.peak_heap, dig(executor_metrics, "JVMHeapMemory") or 0)
        self.peak_off_heap = max(self.peak_off_heap, dig(executor_metrics, "OffHeapUnifiedMemory") or 0)

    def add(self, stage: Stage) -> None:
        if not stage.tasks:
            return
        total = self._total
        self._stages += 1
        total.tasks += stage.tasks
        total.task_time += stage.task_time
        total.gc_time += stage.gc_time
        total.input += stage.input
        total.input_records += stage.input_records
        total.shuffle_write += stage.shuffle_write
        total.shuffle_read = max(total.shuffle_read, stage.shuffle_read, stage.shuffle_write)
        total.spill += stage.spill
        total.peak_task_memory = max(total.peak_task_memory, stage.peak_task_memory)
        self._skew_time += max(stage.task_time, stage.longest_task * stage.tasks)
        if stage.shuffle_read or stage.input:
            (self._reduces if stage.shuffle_read else self._scans).add(stage)

    def metrics(self, source: Literal["EventLog", "Rest"]) -> RunMetrics:
        total = self._total
        if total.task_time <= 0:
            raise MetricsUnknown("no task has finished")
        return RunMetrics(
            source=source,
            active_seconds=round(self._active_time / 1000, 1),
            stages=self._stages,
            tasks=total.tasks,
            task_seconds=round(total.task_time / 1000, 1),
            idle_share=round(1 - total.task_time / max(self._slot_time, total.task_time), 3),
            gc_share=round(min(1, total.gc_time / total.task_time), 3),
            skew=round(self._skew_time / total.task_time, 2),
            input_mib=_mib(total.input),
            input_records=total.input_records or None,
            shuffle_mib=_mib(total.shuffle_write),
            largest_shuffle_mib=_mib(total.shuffle_read),
            spill_mib=_mib(total.spill),
            peak_task_mib=_mib(total.peak_task_memory),
            peak_heap_mib=_mib(self.peak_heap) or None,
            peak_off_heap_mib=_mib(self.peak_off_heap) or None,
            scans=self._scans.figures(total.task_time),
            reduces=self._reduces.figures(total.task_time),
            sql=self.sql,
            shuffle_joins=self.shuffle_joins,
            caches=self.caches,
        )


def _mib(size: float) -> float:
    return round(size / MIB, 3)
