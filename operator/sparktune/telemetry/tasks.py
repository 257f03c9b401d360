"""Packs TaskEnd events into rows of numbers, and reduces a stage's rows to its figures."""

import itertools
import math
import operator
import struct
import zlib
from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

from sparktune.spark.profile import Task, TaskGroup, TaskMetrics
from sparktune.telemetry.event_schema import Accumulable, LoggedTaskMetrics, TaskEnd, TaskInfo, amount
from sparktune.telemetry.histogram import Histogram

_METRICS = len(TaskMetrics._fields)
_COLUMNS = (*TaskMetrics._fields, "executor", "launch", "index", "stage_attempt", "repeat", "bytes", "records", "peak")
_AT = {name: place for place, name in enumerate(_COLUMNS)}
_ROW = struct.Struct(f"{len(_COLUMNS)}d")
_BUFFERED_BYTES = 512 * _ROW.size

_OF_ALL_ATTEMPTS = ("task_time", "gc_time", "spill_bytes", "memory_spill_bytes", "attempts", "failures", "lost_time")
_OF_USED_ATTEMPTS = np.array([name not in _OF_ALL_ATTEMPTS for name in _COLUMNS])
_DESCRIBED = np.array([_AT[name] for name in ("executor", "launch", "task_time", "slot_time", "bytes")])
_REPEATS = np.array([_AT[name] for name in ("tasks", "attempts", "stage_attempt", "index", "repeat")])
# Nanoseconds are converted last. Sums of whole numbers are exact, so they do not depend on where blocks are cut.
_UNITS = np.array([1e6 if name in ("cpu_time", "shuffle_write_time") else 1 for name in TaskMetrics._fields])
_COUNTS = [_AT[name] for name, kind in TaskMetrics.__annotations__.items() if kind is int]

_NOT_FAILURES = ("Success", "Resubmitted", "TaskKilled", "TaskCommitDenied")
_NO_METRICS = LoggedTaskMetrics(peak_execution_memory=0)
_decode_accumulables = msgspec.json.Decoder(list[Accumulable]).decode


@dataclass(slots=True)
class TaskRows:
    """Holds the tasks of one attempt at a stage that ended in one block of a log."""

    stage: int
    writes_shuffle: bool
    rows: bytearray = field(default_factory=bytearray)
    first_launch: float = math.inf
    last_finish: float = 0
    loss_reasons: dict[str, str] = field(default_factory=dict)
    """These say why executors were lost, by their ids."""
    heap_errors: int = 0

    def add(self, event: TaskEnd) -> None:
        info, end, metrics = event.task_info, event.task_end_reason, event.task_metrics or _NO_METRICS
        succeeded, time = end.reason == "Success", metrics.executor_deserialize_time + metrics.executor_run_time
        launch, finish = info.launch_time, info.finish_time
        if not 0 < launch <= finish:
            launch, finish = (launch, launch + time) if launch > 0 else (finish - time, finish)
        slot_time = finish - launch
        if (peak := metrics.peak_execution_memory) is None:
            peak = _accumulated_peak(info)
        if not succeeded:
            if end.loss_reason:
                self.loss_reasons[info.executor_id] = end.loss_reason
            self.heap_errors += "OutOfMemoryError" in f"{end.class_name} {end.description}"
        # This event only says that a finished task's output is gone. Its times and metrics were logged before.
        if not (ran := end.reason != "Resubmitted"):
            metrics, time, slot_time = _NO_METRICS, 0, 0
        if 0 < launch < self.first_launch:
            self.first_launch = launch
        if finish > self.last_finish:
            self.last_finish = finish
        read, written = metrics.input_metrics, metrics.output_metrics
        fetched, shuffled = metrics.shuffle_read_metrics, metrics.shuffle_write_metrics
        fetched_bytes = fetched.local_bytes_read + fetched.remote_bytes_read
        records = read.records_read + fetched.total_records_read
        self.rows += _ROW.pack(
            succeeded,
            # A task that is lost with its executor reports no time of its own.
            time if succeeded or time else slot_time,
            metrics.jvm_gc_time,
            read.bytes_read,
            read.records_read,
            written.bytes_written,
            written.records_written,
            fetched_bytes,
            shuffled.shuffle_bytes_written,
            shuffled.shuffle_records_written,
            metrics.disk_bytes_spilled,
            metrics.memory_bytes_spilled,
            fetched.total_records_read,
            metrics.result_size,
            ran,
            end.reason not in _NOT_FAILURES,
            slot_time,
            0,
            metrics.executor_cpu_time + metrics.executor_deserialize_cpu_time,
            metrics.executor_deserialize_time,
            metrics.result_serialization_time,
            shuffled.shuffle_write_time,
            fetched.fetch_wait_time,
            not records,
            0 if records else slot_time,
            zlib.crc32(info.executor_id.encode()),
            launch,
            info.index,
            event.stage_attempt_id,
            info.attempt or event.stage_attempt_id,
            read.bytes_read + fetched_bytes,
            records,
            max(peak, metrics.peak_on_heap_execution_memory + metrics.peak_off_heap_execution_memory),
        )


def _accumulated_peak(info: TaskInfo) -> float:
    """Spark 2 reports a task's peak execution memory only among its accumulables."""
    for each in _decode_accumulables(info.accumulables):
        if each.name == "internal.metrics.peakExecutionMemory":
            return amount(each.update) or 0
    return 0


class Wave:
    def __init__(self) -> None:
        self.slot_times, self.read_bytes = Histogram(), 0.0

    def group(self) -> TaskGroup | None:
        times = self.slot_times.quantiles()
        return times and TaskGroup(self.slot_times.count, self.slot_times.total, self.read_bytes, times)


class StageTasks:
    """Reduces the tasks of all of a stage's attempts. Its figures are up to date after `flush`."""

    def __init__(self, needed: int | None = None) -> None:
        self.needed = needed
        """The stage needs this many successes. Any more repeat work that was done before."""
        self.times, self.read_bytes = Histogram(), Histogram()
        self.first_wave, self.later_waves = Wave(), Wave()
        self.slowest: Task | None = None
        self.peak_memory = 0.0
        self._buffer = bytearray()
        self._sums = np.zeros(_METRICS)
        self._warm_from: dict[float, float] = {}
        self._resubmitted: set[tuple[float, float]] = set()
        self._repeats = False

    def add(self, rows: bytearray) -> None:
        self._buffer += rows
        if len(self._buffer) >= _BUFFERED_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._buffer:
            return
        rows, self._buffer = np.frombuffer(self._buffer).reshape(-1, len(_COLUMNS)), bytearray()
        self.peak_memory = max(self.peak_memory, float(rows[:, _AT["peak"]].max()))
        sums = rows.sum(axis=0)
        if self._repeats or sums[_AT["repeat"]] or sums[_AT["tasks"]] < len(rows):
            used = self._used(rows)
            rows[~used, _AT["lost_time"]] = rows[~used, _AT["slot_time"]]
            rows[np.outer(~used, _OF_USED_ATTEMPTS)] = 0
            sums, rows = rows.sum(axis=0), rows[used]
        self._sums += sums[:_METRICS]
        if len(rows):
            self._describe(rows)

    def metrics(self) -> TaskMetrics:
        values = (self._sums / _UNITS).tolist()
        for place in _COUNTS:
            values[place] = int(values[place])
        return TaskMetrics._make(values)

    def _used(self, rows: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Tells which attempts were the first to succeed at their partition."""
        used, missing = [], math.inf if self.needed is None else self.needed - self.times.count
        for succeeded, ran, stage_attempt, index, repeat in rows[:, _REPEATS].tolist():
            self._repeats |= bool(repeat or not ran)
            if not ran:
                self._resubmitted.add((stage_attempt, index))
            # A retried stage numbers its tasks afresh, so only the count shows which of them were done before.
            redone = self._repeats and (missing <= 0 or (stage_attempt, index) in self._resubmitted)
            used.append(bool(succeeded) and not redone)
            missing -= used[-1]
        return np.array(used)

    def _describe(self, rows: NDArray[np.float64]) -> None:
        executors, launches, times, slot_times, sizes = rows.T[_DESCRIBED].tolist()
        # Spark gives a slot its next task before it notes the last one's finish, so the executor's own time decides.
        warm_from = self._warm_from.setdefault
        first = [
            launch < warm_from(executor, launch + (time or 1))
            for executor, launch, time in zip(executors, launches, times, strict=True)
        ]
        for wave, chosen in ((self.first_wave, first), (self.later_waves, list(map(operator.not_, first)))):
            wave.slot_times.extend(itertools.compress(slot_times, chosen))
            wave.read_bytes += sum(itertools.compress(sizes, chosen))
        self.times.extend(times)
        self.read_bytes.extend(sizes)
        longest = max(slot_times)
        if not self.slowest or longest > self.slowest.slot_time:
            at = slot_times.index(longest)
            self.slowest = Task(
                int(rows[at, _AT["index"]]), longest, sizes[at], int(rows[at, _AT["records"]]), first[at]
            )
