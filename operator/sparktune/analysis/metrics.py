"""Reduces a run's profile to the figures that are stored with the run."""

import heapq

from sparktune.analysis.memory_figures import memory_figures
from sparktune.api.metrics import MAX_TOP_STAGES, RunMetrics, StageFigures, StageSummary
from sparktune.spark.profile import RunProfile, Stage, StageTotals
from sparktune.spark.query import Files
from sparktune.spark.units import MIB


def summarise(profile: RunProfile) -> RunMetrics:
    """The profile must have some task time. Every profile that `telemetry` returns does."""
    total, metrics = profile.total, profile.total.metrics
    ran = (stage for stage in profile.stages if stage.metrics.task_time > 0)
    top_stages = heapq.nlargest(MAX_TOP_STAGES, ran, key=lambda stage: stage.metrics.task_time)
    return RunMetrics(
        source=profile.source,
        active_seconds=round(profile.active_time / 1000, 1),
        stages=total.stages,
        tasks=metrics.tasks,
        task_seconds=round(metrics.task_time / 1000, 1),
        idle_share=round(1 - metrics.task_time / max(profile.active_slot_time, metrics.task_time), 3),
        gc_share=round(min(1, metrics.gc_time / metrics.task_time), 3),
        skew=round(total.skewed_task_time / metrics.task_time, 2),
        input_mib=_mib(metrics.input_bytes),
        input_records=metrics.input_records or None,
        shuffle_mib=_mib(metrics.shuffle_write_bytes),
        largest_shuffle_mib=_mib(total.largest_shuffle_bytes),
        spill_mib=_mib(metrics.spill_bytes),
        peak_task_mib=_mib(total.peak_task_memory),
        peak_heap_mib=_mib(profile.memory.peak_heap) or None,
        peak_off_heap_mib=_mib(profile.memory.peak_off_heap) or None,
        memory=memory_figures(profile),
        scans=_figures(profile.scans, metrics.task_time),
        reduces=_figures(profile.reduces, metrics.task_time),
        top_stages=[_stage_summary(stage) for stage in top_stages],
        sql=profile.uses_sql,
        shuffle_joins=any(join.shuffles for query in profile.queries for join in query.joins),
        caches=profile.uses_cache,
        output_files=sum(files.files for files in files_written(profile)) or None,
    )


def files_written(profile: RunProfile) -> list[Files]:
    """An RDD writes a file for each task."""
    by_rdds = (stage for stage in profile.stages if stage.query is None and stage.metrics.output_bytes)
    written = [Files(stage.metrics.tasks, stage.metrics.output_bytes, stage.id) for stage in by_rdds]
    return [*(files for query in profile.queries for files in query.writes), *written]


def _figures(totals: StageTotals, run_task_time: float) -> StageFigures | None:
    if not totals.top_stage:
        return None
    top = totals.top_stage.metrics
    return StageFigures(
        share=round(totals.metrics.task_time / run_task_time, 3),
        tasks=top.tasks,
        mib=_mib(top.shuffle_read_bytes or top.input_bytes),
        task_seconds=_seconds(top.task_time / max(1, top.tasks)),
    )


def _stage_summary(stage: Stage) -> StageSummary:
    metrics, times = stage.metrics, stage.task_times
    return StageSummary(
        id=stage.id,
        tasks=metrics.tasks,
        task_seconds=_seconds(metrics.task_time),
        median_task_seconds=_seconds(times.median) if times else None,
        p95_task_seconds=_seconds(times.p95) if times else None,
        max_task_seconds=_seconds(times.max) if times else None,
        input_mib=_mib(metrics.input_bytes),
        shuffle_read_mib=_mib(metrics.shuffle_read_bytes),
        shuffle_write_mib=_mib(metrics.shuffle_write_bytes),
        spill_mib=_mib(metrics.spill_bytes),
    )


def _seconds(milliseconds: float) -> float:
    return round(milliseconds / 1000, 3)


def _mib(size: float) -> float:
    return round(size / MIB, 3)
