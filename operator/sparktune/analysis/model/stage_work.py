"""Splits a stage's time into the parts that scale differently, and says how long the stage takes on its own."""

import math
from typing import NamedTuple

from sparktune.spark.profile import Stage

# Loading classes and compiling the hot loops takes a JVM a few seconds at most, however long its task is.
_LONGEST_WARM_UP = 3000
# A task always pays this much for opening its input and output. It pays up to the longer time for a Python worker
# or a remote file, which is told from real work by the task having too little data to explain it.
_LEAST_OVERHEAD, _PYTHON_OVERHEAD, _MOST_OVERHEAD = 10, 50, 300
_BYTES_A_MS, _WRITTEN_BYTES_A_MS = 15_000, 400_000
_LEAST_RECORD_BYTES = 4
_SKEWED = 2


class StageWork(NamedTuple):
    """Times are in milliseconds."""

    tasks: int
    overhead: float
    """Each task takes this long, however little data it has."""
    work: float
    """This time goes with the data, and is shared among the tasks."""
    warm_up: float
    """The first task on each slot takes this much longer."""
    variation: float
    """This is the standard deviation of a task's time, over its mean."""
    straggle: float
    """The slowest task takes this much longer than the mean."""
    straggler_at: float
    """This share of the tasks is launched before the slowest."""

    @property
    def mean(self) -> float:
        return self.overhead + self.work / self.tasks

    def slot_time(self, slots: float) -> float:
        return self.tasks * self.mean + min(self.tasks, slots) * self.warm_up

    def duration(self, slots: float) -> float:
        """Returns the time from its first launch to its last finish, if it has the slots to itself."""
        waves, mean = self.tasks / slots, self.mean
        if waves <= 1 or slots <= 1:
            return self.warm_up + (mean + self.straggle if waves <= 1 else waves * mean)
        # Tasks of equal length run in whole waves. As they drift apart, only the last few leave slots idle.
        drift, shared = self.variation * math.sqrt(waves), 1 - 1 / slots
        in_step = math.ceil(waves - 1e-9) + drift * shared * (1 - (-waves % 1))
        apart = waves + shared * (0.5 + self.variation)
        usual = mean * (in_step + (apart - in_step) * min(1, 2 * drift))
        return self.warm_up + max(usual, (math.floor(self.straggler_at * waves) + 1) * mean + self.straggle)


def work_of(stage: Stage, warm_up_share: float) -> StageWork:
    """`warm_up_share` is assumed of a stage that ran in one wave, since nothing in it shows the warm-up."""
    metrics, first, later = stage.metrics, stage.first_wave, stage.later_waves
    tasks, slot_time = max(1, metrics.tasks), metrics.slot_time or metrics.task_time
    if first and later:
        # A file scan starts with its largest splits, which are not slow for being first.
        size = first.read_bytes / first.tasks / (later.read_bytes / later.tasks) if later.read_bytes else 1
        usual = min(first.slot_time / first.tasks, 2 * first.times.median)
        warm_up = min(max(0, usual - later.slot_time / later.tasks * max(1, size)), 3 * _LONGEST_WARM_UP)
    else:
        warm_up = min(warm_up_share * first.times.median, _LONGEST_WARM_UP) if first else 0
    mean = max(slot_time - warm_up * (first.tasks if first else 0), slot_time / 100, 1e-3) / tasks
    times = later.times if later else first.times if first else stage.task_times
    slowest = stage.slowest
    longest = slowest.slot_time - warm_up * slowest.in_first_wave if slowest else times.max if times else mean
    overhead = min(mean, _overhead(stage, mean))
    return StageWork(
        tasks=tasks,
        overhead=overhead,
        work=(mean - overhead) * tasks,
        warm_up=warm_up,
        variation=min(1, (times.p75 - times.p25) / 1.35 / mean) if times else 0.2,
        straggle=max(0, longest - mean),
        straggler_at=min(slowest.number, tasks - 1) / tasks if slowest else 0,
    )


def data_bytes(stage: Stage) -> float:
    """Spark counts only a small part of the bytes that Parquet's vectored reads fetch, so records set a floor."""
    return max(stage.metrics.read_bytes, _LEAST_RECORD_BYTES * stage.metrics.input_records)


def _overhead(stage: Stage, mean: float) -> float:
    metrics, times = stage.metrics, stage.later_waves.times if stage.later_waves else None
    least = (_PYTHON_OVERHEAD if runs_python(stage) else _LEAST_OVERHEAD) + shuffle_files_time(stage)
    usual = min(mean, (times.p25 + times.p75) / 2) if times else mean
    # A stage that counts no records makes its own data, so any of its time may be real work.
    if not metrics.read_records or mean > 3 * _MOST_OVERHEAD:
        return least
    skew = (
        metrics.read_bytes / metrics.tasks / stage.task_bytes.median
        if stage.task_bytes and stage.task_bytes.median
        else 1
    )
    for_data = data_bytes(stage) / metrics.tasks / _BYTES_A_MS
    if for_data < mean / 10:
        return max(least, min(mean, _MOST_OVERHEAD) - for_data)
    return max(least, min(usual, _MOST_OVERHEAD) - for_data / max(1, skew))


def runs_python(stage: Stage) -> bool:
    return any("Python" in operator or "Pandas" in operator for operator in stage.operators)


def shuffle_files_time(stage: Stage) -> float:
    """Returns what a task spends on its shuffle files, beyond the time that their bytes take to write."""
    metrics = stage.metrics
    return max(0, metrics.shuffle_write_time - metrics.shuffle_write_bytes / _WRITTEN_BYTES_A_MS) / max(
        1, metrics.tasks
    )


def data_skew(stage: Stage) -> float:
    """Returns how many times the mean task's data the slowest task had, or 1 if that does not explain its time."""
    metrics, slowest = stage.metrics, stage.slowest
    if not slowest or not metrics.read_bytes:
        return 1
    # Rows with one key compress well, so records can show what bytes hide.
    share = max(slowest.read_bytes / metrics.read_bytes, slowest.read_records / max(1, metrics.read_records))
    return skew if (skew := share * metrics.tasks) >= _SKEWED else 1
