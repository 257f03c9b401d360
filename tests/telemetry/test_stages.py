"""What a profile says of stages and tasks, through retries, lost executors and dropped events."""

import pytest

from sparktune.analysis.metrics import summarise
from sparktune.spark.profile import Task, TaskMetrics
from sparktune.telemetry.errors import MetricsUnknown
from sparktune.telemetry.profile_limits import PROFILE_LIMITS
from testbed.spark_events import (
    MIB,
    added,
    at,
    completed,
    ended,
    info,
    job_ended,
    job_started,
    parse,
    ran,
    rdd,
    removed,
    submitted,
    task,
)


def test_every_metric_of_a_task_reaches_its_field():
    metrics = {
        "Executor Deserialize Time": 100,
        "Executor Deserialize CPU Time": 2_000_000,
        "Executor Run Time": 9000,
        "Executor CPU Time": 30_000_000,
        "JVM GC Time": 1,
        "Result Size": 2,
        "Result Serialization Time": 3,
        "Memory Bytes Spilled": 4,
        "Disk Bytes Spilled": 5,
        "Peak Execution Memory": 20,
        "Peak On Heap Execution Memory": 30,
        "Peak Off Heap Execution Memory": 40,
        "Input Metrics": {"Bytes Read": 6, "Records Read": 7},
        "Output Metrics": {"Bytes Written": 8, "Records Written": 9},
        "Shuffle Read Metrics": {
            "Local Bytes Read": 10,
            "Remote Bytes Read": 11,
            "Total Records Read": 12,
            "Fetch Wait Time": 13,
        },
        "Shuffle Write Metrics": {
            "Shuffle Bytes Written": 14,
            "Shuffle Records Written": 15,
            "Shuffle Write Time": 16_000_000,
        },
    }
    [stage] = parse(task(metrics=metrics), task(0, 2, index=1, metrics={"Input Metrics": {}})).stages
    assert stage.metrics == TaskMetrics(
        tasks=2,
        task_time=11_100,
        gc_time=1,
        input_bytes=6,
        input_records=7,
        output_bytes=8,
        output_records=9,
        shuffle_read_bytes=21,
        shuffle_write_bytes=14,
        shuffle_write_records=15,
        spill_bytes=5,
        memory_spill_bytes=4,
        shuffle_read_records=12,
        result_bytes=2,
        attempts=2,
        slot_time=12_000,
        cpu_time=32,
        deserialize_time=100,
        result_serialization_time=3,
        shuffle_write_time=16,
        fetch_wait_time=13,
        empty_tasks=1,
        empty_slot_time=2000,
    )
    assert (stage.peak_task_memory, stage.task_bytes.max, stage.slowest) == (70, 27, Task(0, 10_000, 27, 19, True))


def test_a_stage_whose_end_was_dropped_ends_with_its_last_task():
    first = [job_started(0, info(0)), submitted(info(0)), task(), job_ended(0, 10)]
    profile = parse(added(), *first, job_started(1, info(1)), *ran(info(1), 600, 610), job_ended(1, 610), ended(610))
    assert (summarise(profile).active_seconds, summarise(profile).idle_share) == (20, 0)
    assert [stage.job for stage in profile.stages] == [0, 1]
    assert "Events of 1 stage are missing" in profile.notes[0]


@pytest.mark.parametrize("dropped", ["start", "task", "task and end"])
def test_other_dropped_events_are_noted(dropped):
    stage = info(tasks=2)
    events = {"start": submitted(stage), "task": task(10, 20, index=1), "end": completed(stage, 20)}
    start, *rest = ([] if name in dropped else [each] for name, each in events.items())
    profile = parse(added(), job_started(0, stage), *start, task(), *rest[0], *rest[1], job_ended(0, 20), ended(600))
    assert profile.active_time == 20_000 and "are missing" in profile.notes[0]


def test_a_stage_that_still_runs_lasts_until_the_last_event_and_lacks_nothing():
    profile = parse(added(), submitted(info(tasks=2)), task(), added("2", 25))
    assert (profile.active_time, profile.run.end, profile.run.ending, profile.notes) == (
        25_000,
        at(25),
        "Unfinished",
        (),
    )


def test_a_stage_without_tasks_takes_no_time():
    empty = info(1, tasks=0)
    profile = parse(added(), *ran(info()), submitted(empty, None), completed(empty, 600), ended(600))
    assert (summarise(profile).active_seconds, summarise(profile).idle_share, profile.notes) == (10, 0, ())


def test_the_loser_of_a_speculative_race_is_charged_but_is_neither_data_nor_skew():
    stage, race = info(tasks=2), [task(80, 90, index=1, attempt=1), task(0, 90, index=1, reason="TaskKilled")]
    profile = parse(added(), submitted(stage), task(), *race, completed(stage, 90))
    seen, metrics = summarise(profile), profile.total.metrics
    assert (seen.tasks, seen.input_mib, seen.task_seconds, seen.skew) == (2, 256, 110, 1)
    assert (metrics.attempts, metrics.failures, metrics.lost_time) == (3, 0, 90_000)


def test_a_retried_stage_is_one_stage():
    failed = [submitted(info()), task(reason="FetchFailed"), completed(info(), 10, failure="fetch failed")]
    profile = parse(added(), *failed, *ran(info(attempt=1), 15, 25, stage_attempt=1), ended(25))
    seen, [stage] = summarise(profile), profile.stages
    assert (seen.stages, seen.tasks, seen.input_mib, seen.task_seconds, seen.active_seconds) == (1, 1, 128, 20, 20)
    assert (stage.attempts, stage.start, stage.end, profile.notes) == (2, at(0), at(25), ())
    assert (stage.metrics.failures, stage.metrics.lost_time) == (1, 10_000)


@pytest.mark.parametrize("between", [0, PROFILE_LIMITS.ended_stages + 1])
def test_a_shuffle_that_is_written_again_is_lost_work(between):
    others = [each for number in range(between) for each in ran(info(number + 1), 10, 20)]
    profile = parse(added(), *ran(info()), *others, *ran(info(attempt=1), 20, 27, stage_attempt=1))
    stage = profile.stages[0]
    assert (stage.attempts, stage.metrics.tasks, stage.metrics.input_bytes) == (2, 1, 128 * MIB)
    assert (stage.metrics.lost_time, profile.total.stages, profile.notes) == (7000, between + 1, ())


def test_a_resubmitted_task_counts_once_and_its_rerun_is_lost_work():
    again = [task(reason="Resubmitted"), task(10, 17, attempt=1)]
    [stage] = parse(submitted(info(tasks=2)), task(), *again, task(0, 60, index=1)).stages
    assert (stage.metrics.tasks, stage.metrics.attempts, stage.metrics.failures) == (2, 3, 0)
    assert (stage.metrics.task_time, stage.metrics.lost_time, stage.slowest.number) == (77_000, 7000, 1)


def test_a_task_lost_with_its_executor_kept_its_core_busy():
    lost = task(0, 300, reason="ExecutorLostFailure", metrics=None, why={"Loss Reason": "exit code 137"})
    replaced = [removed("1", 300, "Remote RPC client disassociated"), added("2", 300)]
    retry = task(300, 400, attempt=1, executor="2")
    profile = parse(added(), submitted(info()), lost, *replaced, retry, completed(info(), 400), ended(400))
    assert (summarise(profile).idle_share, profile.total.metrics.lost_time) == (0, 300_000)
    assert (profile.executor_totals.lost, profile.executor_totals.killed_for_memory) == (1, 1)


def test_a_stage_in_which_every_task_failed_is_listed_apart():
    failed = ran(info(1), 10, 30, reason="ExceptionFailure", why={"Class Name": "java.lang.OutOfMemoryError"})
    profile = parse(*ran(info()), *failed)
    assert ([stage.id for stage in profile.stages], [stage.id for stage in profile.failed_stages]) == ([0], [1])
    assert (profile.total.metrics.lost_time, profile.executor_totals.heap_errors) == (20_000, 1)
    with pytest.raises(MetricsUnknown, match="no task has succeeded"):
        parse(*failed)


def test_a_task_that_ends_after_its_stage_belongs_to_it():
    [stage] = parse(*ran(info()), task(5, 12, attempt=1, reason="TaskKilled")).stages
    assert (stage.end, stage.metrics.attempts, stage.metrics.lost_time) == (at(10), 2, 7000)


def test_each_executor_has_its_own_first_wave():
    # The second task of the first executor is launched just before Spark notes that the first has finished.
    one = [task(0, 10.01, metrics={"Executor Run Time": 9990}), task(10, 14, index=1)]
    [stage] = parse(*one, task(12, 32, index=2, executor="2"), task(32, 35, index=3, executor="2")).stages
    assert stage.first_wave[:3] == (2, 30_010, 256 * MIB) and stage.later_waves[:3] == (2, 7000, 256 * MIB)
    assert (stage.slowest.number, stage.slowest.in_first_wave) == (2, True)


def test_a_skipped_parent_is_replaced_by_the_stage_that_wrote_its_shuffle():
    counted = ran(info(1, rdds=[rdd(0)]), **{"Task Type": "ResultTask"})
    join = info(5, rdds=[rdd(9)], parents=[2, 3, 4])
    listed = job_started(2, info(2, rdds=[rdd(0)]), info(3, rdds=[rdd(5)]), join)
    profile = parse(*ran(info(0, rdds=[rdd(0)])), *counted, listed, *ran(join), *ran(info(6, parents=[5])))
    assert {stage.id: stage.parents for stage in profile.stages} == {0: (), 1: (), 5: (0,), 6: (5,)}


def test_a_parent_that_ran_is_kept_when_a_later_stage_has_the_same_rdd():
    profile = parse(*ran(info(0, rdds=[rdd(3)])), *ran(info(1, rdds=[rdd(3)])), *ran(info(2, parents=[0, 1])))
    assert profile.stages[2].parents == (0, 1)


@pytest.mark.parametrize(
    ("rdds", "operators"),
    [
        ([rdd(name="FileScanRDD", scope="Scan parquet hr.salaries")], "FileScanRDD Scan"),
        ([rdd(scope="PhotonScan parquet hr.salaries"), rdd(scope="PhotonShuffleExchangeSink")], "Exchange Scan"),
        ([rdd(name="s3://payroll/2024", scope="textFile"), rdd(name="PythonRDD")], "PythonRDD textFile"),
        ([rdd(name="Salaries", scope="Payroll"), rdd(Scope="{")], ""),
        ([rdd(name="CoalescedRDD", scope="coalesce")], "CoalescedRDD coalesce"),
        ([rdd(name="CoalescedRDD", scope="coalesce"), rdd(scope="coalesce")], "CoalescedRDD repartition"),
    ],
)
def test_operators_have_only_sparks_own_names(rdds, operators):
    assert parse(*ran(info(rdds=rdds))).stages[0].operators == set(operators.split())


def test_a_stage_shows_its_cache_barrier_and_resource_profile():
    rdds = [rdd(Barrier=True), rdd(**{"Storage Level": {"Use Disk": True}})]
    profile = parse(*ran(info(rdds=rdds, **{"Resource Profile Id": 2})), *ran(info(1)))
    assert [(each.caches, each.barrier, each.resource_profile) for each in profile.stages] == [
        (True, True, 2),
        (False, False, 0),
    ]
    assert profile.uses_cache
