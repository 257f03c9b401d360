"""Measures a stage from its sums and some of its tasks. One that still runs is described as it is likely to end."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sparktune.spark.profile import QUANTILE_LEVELS, Quantiles, Stage, TaskGroup, TaskMetrics
from sparktune.telemetry import event_schema as logged
from sparktune.telemetry.limits import LIMITS
from sparktune.telemetry.profile_limits import PROFILE_LIMITS
from sparktune.telemetry.rest.client import Client
from sparktune.telemetry.rest.schema import StageData, TaskData, TaskFigures, TaskSummary, time_of
from sparktune.telemetry.tasks import StageTasks, TaskRows

_END_REASONS = {"FAILED": "ExceptionFailure", "KILLED": "TaskKilled"}
_NOT_PROJECTED = ("attempts", "failures", "lost_time")


class Measured(NamedTuple):
    stage: Stage
    heap_errors: int = 0


class _Running(NamedTuple):
    """Says what a task that has not ended will have taken and read."""

    now: float
    least_time: float
    least_input_bytes: float
    more_shuffle_bytes: float
    more_shuffle_records: float


def from_sums(data: StageData, now: float) -> Stage:
    """Spark has no sum of the times from launch to finish, and sums the tasks' peaks of memory."""
    tasks, time = (
        data.num_complete_tasks + data.num_active_tasks,
        data.executor_run_time + data.executor_deserialize_time,
    )
    metrics = TaskMetrics(
        tasks=tasks,
        task_time=time,
        gc_time=data.jvm_gc_time,
        input_bytes=data.input_bytes,
        input_records=data.input_records,
        output_bytes=data.output_bytes,
        output_records=data.output_records,
        shuffle_read_bytes=data.shuffle_read_bytes,
        shuffle_write_bytes=data.shuffle_write_bytes,
        shuffle_write_records=data.shuffle_write_records,
        spill_bytes=data.disk_bytes_spilled,
        memory_spill_bytes=data.memory_bytes_spilled,
        shuffle_read_records=data.shuffle_read_records,
        result_bytes=data.result_size,
        attempts=tasks + data.num_failed_tasks + data.num_killed_tasks,
        failures=data.num_failed_tasks,
        slot_time=time + data.result_serialization_time,
        cpu_time=(data.executor_cpu_time + data.executor_deserialize_cpu_time) / 1e6,
        deserialize_time=data.executor_deserialize_time,
        result_serialization_time=data.result_serialization_time,
        shuffle_write_time=data.shuffle_write_time / 1e6,
        fetch_wait_time=data.shuffle_fetch_wait_time,
    )
    return Stage(
        id=data.stage_id,
        attempts=data.attempt_id + 1,
        name=data.name[: PROFILE_LIMITS.name_length],
        start=time_of(data.submission_time),
        end=time_of(data.completion_time) or now,
        metrics=metrics,
        peak_task_memory=data.peak_execution_memory / max(1, tasks),
        resource_profile=data.resource_profile_id,
    )


def measure(client: Client, data: StageData, parents: Sequence[StageData], now: float) -> Measured:
    stage, path = from_sums(data, now), f"stages/{data.stage_id}/{data.attempt_id}"

    def listed(length: int = LIMITS.rest_tasks, **query: str) -> list[TaskData]:
        return client.all(f"{path}/taskList", list[TaskData], length=length, **query)[:length]

    tasks = listed()
    if not (has_all := stage.metrics.attempts <= len(tasks)):
        tasks += listed(1, sortBy="-runtime") + (listed(status="running") if data.num_active_tasks else [])
    tasks = list({task.task_id: task for task in tasks}.values())
    rows, sample = TaskRows(data.stage_id, writes_shuffle=False), StageTasks(data.num_tasks)
    running = _running(data, parents, tasks, now)
    # A log has tasks in the order of their ends, and the first to end marks where the first wave stops.
    for event in sorted((_as_logged(data, task, running) for task in tasks), key=lambda end: end.task_info.finish_time):
        rows.add(event)
    sample.add(rows.rows)
    sample.flush()
    if not sample.slowest:
        return Measured(stage, rows.heap_errors)
    stage = replace(
        stage,
        metrics=sample.metrics() if has_all else _with_shares(stage.metrics, sample.metrics()),
        task_times=sample.times.quantiles(),
        task_bytes=sample.read_bytes.quantiles(),
        first_wave=sample.first_wave.group(),
        later_waves=sample.later_waves.group(),
        slowest=sample.slowest,
        peak_task_memory=sample.peak_memory,
    )
    if not has_all and data.num_complete_tasks:
        levels = ",".join(map(str, QUANTILE_LEVELS))
        stage = _with_summary(stage, client.get(f"{path}/taskSummary", TaskSummary, quantiles=levels))
    return Measured(stage, rows.heap_errors)


def projected(stage: Stage, data: StageData, slots: int) -> Stage:
    """Adds the tasks that a running stage has yet to launch, each like the mean of the others."""
    seen = stage.metrics
    if data.completion_time or not 0 < seen.tasks < data.num_tasks:
        return stage
    waiting = data.num_tasks - seen.tasks
    more = {
        name: kind(getattr(seen, name) * waiting / seen.tasks)
        for name, kind in TaskMetrics.__annotations__.items()
        if name not in _NOT_PROJECTED
    }
    if later := stage.later_waves:
        # They will not have to warm up.
        more["slot_time"] = later.slot_time / later.tasks * waiting
        more["task_time"] = min(more["task_time"], more["slot_time"])
    added = TaskMetrics(**more | {"tasks": waiting, "attempts": waiting})
    end = (stage.end or 0) + added.slot_time / max(1, slots)
    return replace(stage, metrics=seen.plus(added), end=end)


def _running(data: StageData, parents: Sequence[StageData], tasks: list[TaskData], now: float) -> _Running:
    """A task reports what it has read only at heartbeats, but the shuffle's size tells what is left to read."""
    done = [task for task in tasks if task.status == "SUCCESS"]
    inputs = [task.task_metrics.input_metrics.bytes_read for task in done if task.task_metrics]
    left = max(1, data.num_tasks - data.num_complete_tasks)
    return _Running(
        now,
        statistics.median([task.duration for task in done] or [1]),
        statistics.median(inputs or [0]),
        max(0, sum(parent.shuffle_write_bytes for parent in parents) - data.shuffle_read_bytes) / left,
        max(0, sum(parent.shuffle_write_records for parent in parents) - data.shuffle_read_records) / left,
    )


def _as_logged(stage: StageData, task: TaskData, running: _Running) -> logged.TaskEnd:
    own, launch = task.task_metrics or TaskFigures(), time_of(task.launch_time)
    read, fetched, shuffled = own.input_metrics, own.shuffle_read_metrics, own.shuffle_write_metrics
    runs = task.status in ("RUNNING", "GET RESULT")
    duration = max(running.now - launch, running.least_time) if runs else task.duration
    metrics = logged.LoggedTaskMetrics(
        executor_deserialize_time=own.executor_deserialize_time,
        executor_deserialize_cpu_time=own.executor_deserialize_cpu_time,
        executor_run_time=duration if runs else own.executor_run_time,
        executor_cpu_time=own.executor_cpu_time,
        jvm_gc_time=own.jvm_gc_time,
        result_serialization_time=own.result_serialization_time,
        result_size=own.result_size,
        memory_bytes_spilled=own.memory_bytes_spilled,
        disk_bytes_spilled=own.disk_bytes_spilled,
        peak_execution_memory=own.peak_execution_memory,
        input_metrics=logged.InputMetrics(max(read.bytes_read, runs * running.least_input_bytes), read.records_read),
        output_metrics=logged.OutputMetrics(own.output_metrics.bytes_written, own.output_metrics.records_written),
        shuffle_read_metrics=logged.ShuffleReadMetrics(
            local_bytes_read=fetched.local_bytes_read,
            remote_bytes_read=fetched.remote_bytes_read + runs * running.more_shuffle_bytes,
            # A task that has yet to report is not an empty one.
            total_records_read=fetched.records_read + runs * max(1, running.more_shuffle_records),
            fetch_wait_time=fetched.fetch_wait_time,
        ),
        shuffle_write_metrics=logged.ShuffleWriteMetrics(
            shuffle_bytes_written=shuffled.bytes_written,
            shuffle_records_written=shuffled.records_written,
            shuffle_write_time=shuffled.write_time,
        ),
    )
    return logged.TaskEnd(
        stage_id=stage.stage_id,
        stage_attempt_id=stage.attempt_id,
        task_info=logged.TaskInfo(
            index=task.index,
            attempt=task.attempt,
            executor_id=task.executor_id,
            launch_time=launch,
            finish_time=launch + duration,
        ),
        task_end_reason=logged.TaskEndReason(_END_REASONS.get(task.status, "Success"), description=task.error_message),
        task_metrics=metrics,
    )


def _with_shares(sums: TaskMetrics, sample: TaskMetrics) -> TaskMetrics:
    """Fills in what Spark does not sum, by taking the stage's other tasks to be like those of the sample."""
    times, wasted = sums.tasks / sample.tasks, sums.attempts - sums.tasks
    lost = min(sums.task_time / 2, wasted * sample.lost_time / max(1, sample.attempts - sample.tasks))
    delay = max(0, sample.slot_time + sample.lost_time - sample.task_time) * times
    return sums._replace(
        slot_time=sums.task_time + delay - lost,
        lost_time=lost,
        empty_tasks=round(sample.empty_tasks * times),
        empty_slot_time=sample.empty_slot_time * times,
    )


def _with_summary(stage: Stage, summary: TaskSummary) -> Stage:
    """Spark ranks each figure separately, so their sums only approximate the quantiles of the whole."""

    def summed(sampled: Quantiles | None, *parts: Sequence[float]) -> Quantiles:
        whole = Quantiles._make(map(sum, zip(*parts, strict=True)))
        # The summary leaves out the tasks that still run.
        return whole._replace(max=max(whole.max, sampled.max if sampled else 0))

    times = summed(stage.task_times, summary.executor_run_time, summary.executor_deserialize_time)
    sizes = summed(stage.task_bytes, summary.input_metrics.bytes_read, summary.shuffle_read_metrics.read_bytes)
    metrics, first, later = stage.metrics, stage.first_wave, None
    if first and metrics.tasks > first.tasks and metrics.slot_time > first.slot_time:
        later = TaskGroup(
            tasks=metrics.tasks - first.tasks,
            slot_time=metrics.slot_time - first.slot_time,
            read_bytes=max(0, metrics.read_bytes - first.read_bytes),
            # The slowest of all tasks is usually one that warmed up.
            times=summed(None, times, summary.scheduler_delay)._replace(
                max=max(times.p95, stage.later_waves.times.max if stage.later_waves else 0)
            ),
        )
    peak = max(stage.peak_task_memory, summary.peak_execution_memory[-1])
    return replace(stage, task_times=times, task_bytes=sizes, later_waves=later, peak_task_memory=peak)
