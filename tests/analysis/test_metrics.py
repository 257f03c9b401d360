from sparktune.analysis.metrics import summarise
from sparktune.api.metrics import StageFigures
from sparktune.spark.profile import Quantiles, Stage, TaskMetrics
from sparktune.spark.units import MIB
from sparktune.telemetry.builder import ProfileBuilder

SCAN = Stage(
    id=0,
    name="csv at /home/alice/payroll.py:3",
    metrics=TaskMetrics(tasks=4, task_time=20_000, gc_time=4000, input_bytes=64 * MIB, shuffle_write_bytes=16 * MIB),
    peak_task_memory=8 * MIB,
)
REDUCE = Stage(
    id=1,
    metrics=TaskMetrics(tasks=6, task_time=60_000, shuffle_read_bytes=32 * MIB, spill_bytes=3 * MIB),
    task_times=Quantiles(4000, 5000, 6000, 8000, 29_000, 30_000),
    peak_task_memory=2 * MIB,
)


def metrics_of(*stages):
    """Four slots run the stages in 40 seconds."""
    builder = ProfileBuilder()
    builder.advance(1000, stages=1, executors=1, slots=4)
    builder.advance(41_000, stages=-1)
    for stage in stages:
        builder.add_stage(stage)
    return summarise(builder.build("EventLog"))


def test_totals_cover_all_stages():
    metrics = metrics_of(SCAN, REDUCE)
    assert (metrics.stages, metrics.tasks, metrics.task_seconds, metrics.active_seconds) == (2, 10, 80, 40)
    assert (metrics.idle_share, metrics.gc_share, metrics.skew) == (0.5, 0.05, 2.5)
    assert (metrics.input_mib, metrics.shuffle_mib, metrics.largest_shuffle_mib) == (64, 16, 32)
    assert (metrics.spill_mib, metrics.peak_task_mib, metrics.peak_heap_mib) == (3, 8, None)
    assert metrics.scans == StageFigures(share=0.25, tasks=4, mib=64, task_seconds=5)
    assert metrics.reduces == StageFigures(share=0.75, tasks=6, mib=32, task_seconds=10)


def test_the_five_stages_with_most_task_time_are_listed_largest_first():
    stages = [Stage(id, metrics=TaskMetrics(1, time)) for id, time in enumerate([3, 9, 1, 7, 2, 8, 5])]
    assert [stage.id for stage in metrics_of(*stages).top_stages] == [1, 5, 3, 6, 0]


def test_a_listed_stage_has_its_figures_and_no_text_from_the_job():
    reduce, scan = metrics_of(SCAN, REDUCE).document()["topStages"]
    assert reduce == {
        "id": 1,
        "tasks": 6,
        "taskSeconds": 60,
        "medianTaskSeconds": 6,
        "p95TaskSeconds": 29,
        "maxTaskSeconds": 30,
        "inputMib": 0,
        "shuffleReadMib": 32,
        "shuffleWriteMib": 0,
        "spillMib": 3,
    }
    assert "medianTaskSeconds" not in scan and not any(isinstance(value, str) for value in scan.values())
