"""Reduces a run's memory samples to the figures from which its need is estimated."""

from sparktune.api.metrics import MemoryFigures, ProcessFigures
from sparktune.spark.memory_metrics import has_process_tree, is_polled
from sparktune.spark.memory_use import Processes, StageHeap
from sparktune.spark.profile import RunProfile, Stage
from sparktune.spark.units import MIB

_THIRTY_HEARTBEATS_MS = 300_000
_BATCH_ROWS, _ROW_GROUP_BYTES = 10_000, 128 * MIB
_STREAMING = frozenset(
    [
        "AQEShuffleRead",
        "BroadcastHashJoin",
        "ColumnarToRow",
        "Exchange",
        "FileScanRDD",
        "Filter",
        "HashAggregate",
        "InMemoryTableScan",
        "ParallelCollectionRDD",
        "Project",
        "Range",
        "Scan",
        "ShuffledRowRDD",
        "Sort",
        "Union",
        "UnionRDD",
        "WholeStageCodegen",
        "WriteFiles",
    ]
)


def memory_figures(profile: RunProfile) -> MemoryFigures:
    use, run = profile.memory, profile.run
    stages: dict[int | None, Stage] = {stage.id: stage for stage in profile.stages}
    polled = is_polled(run.conf)
    many_heartbeats = profile.active_time >= _THIRTY_HEARTBEATS_MS
    # The driver is sampled only while stages run, so a driver that mostly works alone has not been seen.
    driver_seen = many_heartbeats and run.end - run.start <= 2 * profile.active_time
    trough = max((heap.trough for heap in use.stages), default=0)
    live = (_live_heap(heap, stages.get(heap.stage), trough, profile) for heap in use.stages)
    has_processes = has_process_tree(run.spark_version)
    return MemoryFigures(
        well_sampled=polled or many_heartbeats,
        live_heap_mib=_mib(max(live, default=0)) or None,
        trough_mib=_mib(trough) or None,
        storage_mib=_mib(use.peak_storage),
        pools_mib=_mib(use.peak_pools),
        full_collections=use.full_collections,
        young_collections=use.young_collections,
        result_mib=_mib(max((stage.metrics.result_bytes for stage in profile.stages), default=0)),
        broadcast_mib=_mib(max((sum(query.broadcast_bytes) for query in profile.queries), default=0)),
        driver_heap_mib=_mib(use.driver_peak_heap * driver_seen) or None,
        executor=_processes(use.executor) if has_processes else None,
        driver=_processes(use.driver) if has_processes and driver_seen else None,
    )


def _live_heap(heap: StageHeap, stage: Stage | None, highest_trough: float, profile: RunProfile) -> float:
    """Live data is at most what survived a collection, plus all that was allocated while one task ran.

    That holds for the job's own objects too, which are in none of Spark's pools.
    """
    tasks, executors = max(1, stage.metrics.tasks if stage else 1), profile.executor_totals
    during_a_task = heap.growth / tasks * min(tasks, executors.cores or tasks)
    held = max(heap.rise, during_a_task * _skew(stage) if stage else 0)
    if stage and (in_flight := _rows_in_flight(heap, stage)) is not None:
        # All that a usual task allocates is soon garbage. What the hungriest allocates beyond that may be live.
        held = min(held, in_flight * executors.cores + max(0, heap.rise - during_a_task))
    if heap.trough:
        return min(heap.peak, heap.trough + held)
    # No collection has shown what the stage keeps from one task to the next, so it may keep everything.
    return min(heap.peak, highest_trough + max(held, heap.growth / min(tasks, executors.most or 1)))


def _rows_in_flight(heap: StageHeap, stage: Stage) -> float | None:
    """Returns what a task holds at once, if its operators pass rows on or keep them in Spark's pools."""
    metrics = stage.metrics
    if "WholeStageCodegen" not in stage.operators or not stage.operators <= _STREAMING or not metrics.read_records:
        return None
    buffers = min(2 * _ROW_GROUP_BYTES, (metrics.input_bytes + metrics.output_bytes) / metrics.tasks)
    return heap.growth / metrics.read_records * min(_BATCH_ROWS, metrics.read_records / metrics.tasks) + buffers


def _skew(stage: Stage) -> float:
    """Returns how many times the usual task's time or data the largest task had. Warming up does not count."""
    waves = [wave.times for wave in (stage.first_wave, stage.later_waves) if wave]
    spreads = (*waves, None if waves else stage.task_times, stage.task_bytes)
    return max([1, *(each.max / max(each.median, 1) for each in spreads if each)])


def _processes(peaks: Processes) -> ProcessFigures | None:
    if not peaks.jvm_most:
        return None
    return ProcessFigures(
        jvm_least_mib=_mib(peaks.jvm_least),
        jvm_most_mib=_mib(peaks.jvm_most),
        workers_mib=_mib(peaks.workers),
        python_address_space_mib=_mib(peaks.python_address_space),
    )


def _mib(size: float) -> float:
    return round(size / MIB, 1)
