"""From Spark's samples to a need, to findings, and to what `safety.check` allows."""

from dataclasses import replace

import pytest

from sparktune import safety
from sparktune.analysis.findings.base import Job
from sparktune.analysis.findings.memory import RULES, missing_evidence
from sparktune.analysis.memory import need_after, need_of
from sparktune.analysis.metrics import summarise
from sparktune.api.history import MemoryNeed
from sparktune.api.trial import TrialStatus
from sparktune.spark.application import Application
from sparktune.spark.catalogue import (
    DRIVER_MEMORY,
    DRIVER_OVERHEAD,
    EXECUTOR_MEMORY,
    EXECUTOR_OVERHEAD,
    INSTANCES,
    OFF_HEAP,
    PYSPARK_MEMORY,
)
from sparktune.spark.memory_metrics import POLLING_INTERVAL, PROCESS_TREE
from sparktune.spark.profile import ExecutorTotals, Quantiles, RunInfo, RunProfile, Stage, StageTotals, TaskMetrics
from sparktune.spark.query import Query
from sparktune.spark.units import MIB
from sparktune.telemetry.memory_samples import ExecutorMetrics, MemorySamples

OWN = {EXECUTOR_MEMORY: "8g", INSTANCES: "4"}
POLLED = {POLLING_INTERVAL: "100ms"}
PYTHON = {"main_file": "job.py"}


def sample(collections=0, full=0, **mib):
    sizes = {name: size * MIB for name, size in mib.items()}
    return ExecutorMetrics(minor_collections=collections, full_collections=full, **sizes)


def sawtooth(live=800, cycles=4, **others):
    """Each task leaves 200 MiB of garbage, and every twentieth runs through a collection."""
    return [
        sample(cycle + (task == 20), heap=live + 200 * task, **others)
        for cycle in range(cycles)
        for task in range(1, 21)
    ]


def job_of(samples, conf=None, *, driver=None, seconds=60, gc=0.0, stage=None, logged=POLLED, lost=None, **app):
    memory = MemorySamples()
    memory.add("driver", 0, driver or sample(), of_task=False)
    for each in samples:
        memory.add("1", 0, each, of_task=True)
    tasks = TaskMetrics(tasks=max(1, len(samples)), task_time=4000 * seconds, gc_time=gc * 4000 * seconds)
    only, version = Stage(0, metrics=tasks, **stage or {}), app.setdefault("spark_version", "4.1.0")
    profile = RunProfile(
        "EventLog",
        (only,),
        StageTotals().plus(only),
        StageTotals(),
        StageTotals(),
        active_time=1000 * seconds,
        active_slot_time=tasks.task_time,
        executors=(),
        executor_totals=ExecutorTotals(cores=1, most=4, **lost or {}),
        memory=memory.result(),
        run=RunInfo(spark_version=version, conf=logged, end=1000 * seconds, ending="Succeeded"),
    )
    return of_profile(Application(OWN | (conf or {}), **app), profile)


def of_profile(app, profile):
    return Job(app, profile, [profile], need_of(app, [profile]))


def refused(job, change):
    evidence = safety.Evidence(memory=job.need, metrics=[summarise(job.profile)])
    return {violation.key for violation in safety.check(job.app, change, evidence)}


def changes(job):
    found = [(finding.kind, finding.change) for rule in RULES for finding in rule(job)]
    assert not any(refused(job, change) for _, change in found)
    return found


def with_array(index, mib):
    """One task allocates an array, which stays in the heap until the next collection."""
    samples, end = sawtooth(), index // 20 * 20 + 20
    larger = [sample(each.minor_collections, heap=each.heap // MIB + mib) for each in samples[index:end]]
    return samples[:index] + larger + samples[end:]


@pytest.mark.parametrize(
    ("samples", "need"),
    [
        pytest.param(sawtooth(live=0), 200 + 200, id="garbage is not needed"),
        pytest.param(sawtooth(), 1000 + 1000, id="what the first task loads is"),
        pytest.param(with_array(45, 1500), 1000 + 1700, id="so is one task's own array"),
        pytest.param([sample(3 * task, heap=4800) for task in range(4)], 4800, id="long tasks show only the peak"),
        pytest.param([sample(3 * task, heap=4800) for task in range(9)], 3360, id="less a settled young generation"),
        pytest.param([sample(3 * task, heap=6200) for task in range(9)], 6200, id="which a crowded heap does not have"),
        pytest.param(sawtooth(cycles=1), 4800, id="so does a run that ends in its first collection"),
    ],
)
def test_the_heap_need_is_the_trough_plus_what_a_task_allocates(samples, need):
    assert job_of(samples).need.heap_mib == pytest.approx(need, abs=1)


def test_a_task_that_ends_late_with_the_peak_from_before_a_collection_is_no_allocation():
    samples = sawtooth(live=0)
    samples.insert(22, samples[19])
    assert job_of(samples).need.heap_mib == 400


def test_a_skewed_task_may_hold_all_that_was_allocated_while_it_ran():
    skewed = job_of(sawtooth(live=0), stage={"task_bytes": Quantiles(1, 1, 1, 1, 1, 10)})
    assert skewed.need.heap_mib > 2000


def test_a_cache_must_fit_in_its_share_of_the_heap_on_however_many_executors():
    job = job_of(sawtooth(storage=1200))
    job = of_profile(job.app, replace(job.profile, uses_cache=True))
    assert job.need.heap_mib == 300 + 1200 / 0.6
    assert not refused(job, {EXECUTOR_MEMORY: "3g"})
    assert refused(job, {EXECUTOR_MEMORY: "3g", INSTANCES: "2"}) == {EXECUTOR_MEMORY}


def test_a_cut_heap_that_fills_with_garbage_stays_allowed_but_is_cut_no_further():
    full = [sample(3 * task, heap=3900) for task in range(9)]
    job = job_of(full, {EXECUTOR_MEMORY: "4g"})
    assert refused(job, {EXECUTOR_MEMORY: "4032m"})
    assert not refused(replace(job, app=Application(dict(OWN))), {EXECUTOR_MEMORY: "4g"})


def test_metrics_that_were_stored_without_memory_figures_count_the_whole_peak():
    job = job_of(sawtooth())
    stored = summarise(job.profile).model_copy(update={"memory": None})
    need = need_after(MemoryNeed(), job.app, TrialStatus(metrics=stored).ended(None))
    assert (need.heap_mib, need.overhead_mib, need.driver_heap_mib) == (4800, 0, 0)


def test_a_few_heartbeats_allow_no_cut_and_the_missing_settings_are_named():
    short = job_of([sample(heap=900)], logged={})
    assert not changes(short) and {POLLING_INTERVAL, PROCESS_TREE} <= missing_evidence(short).keys()
    assert not missing_evidence(job_of([], {EXECUTOR_MEMORY: "768m"}, logged={}))
    long = job_of([sample(heap=900)], logged={}, seconds=600)
    assert changes(long) == [("oversized-memory", {EXECUTOR_MEMORY: "1216m"})] and not missing_evidence(long)


def test_a_run_that_did_not_succeed_shows_no_need():
    job = job_of(sawtooth())
    assert need_of(job.app, [replace(job.profile, run=replace(job.profile.run, ending="Unfinished"))]) == MemoryNeed()


def test_each_pool_is_cut_to_its_own_need_and_no_further():
    conf = {EXECUTOR_OVERHEAD: "4g", PYSPARK_MEMORY: "4g", DRIVER_MEMORY: "8g", DRIVER_OVERHEAD: "4g"}
    conf |= {"spark.memory.offHeap.enabled": "true", OFF_HEAP: "4g"}
    samples = [sample(heap=1000, jvm_rss=1500, python_rss=300, python_address_space=700, off_heap=600)]
    driver = sample(heap=1900, jvm_rss=2400, python_rss=100)
    job = job_of(samples, conf, driver=driver, seconds=600, **PYTHON)
    change = dict(item for _, each in changes(job) for item in each.items())
    assert change == {
        EXECUTOR_MEMORY: "1344m",
        EXECUTOR_OVERHEAD: "704m",
        OFF_HEAP: "832m",
        PYSPARK_MEMORY: "960m",
        DRIVER_MEMORY: "2624m",
        DRIVER_OVERHEAD: "832m",
    }
    for key, size in change.items():
        assert refused(job, {key: f"{int(size[:-1]) - 64}m"}) == {key}


def test_the_driver_keeps_room_for_what_it_broadcasts():
    job = job_of([sample(heap=8000)], {DRIVER_MEMORY: "2g"}, driver=sample(heap=500), seconds=600)
    job = of_profile(job.app, replace(job.profile, queries=(Query(0, broadcast_bytes=(1000 * MIB,)),)))
    assert job.need.driver_heap_mib == 2500
    assert changes(job) == [("tight-memory", {DRIVER_MEMORY: "2688m"})]


@pytest.mark.parametrize(("version", "trusted"), [("3.5.6", False), ("3.5.7", True), ("4.0.0", False), ("4.0.1", True)])
def test_the_process_tree_counts_only_in_releases_that_get_it_right(version, trusted):
    assert bool(job_of([sample(heap=1000, jvm_rss=1500)], spark_version=version).need.overhead_mib) == trusted


def test_python_that_lives_on_untouched_heap_gets_overhead_when_the_heap_is_cut():
    job = job_of([sample(heap=1000, jvm_rss=1400, python_rss=4000)], **PYTHON)
    assert refused(job, {EXECUTOR_MEMORY: "2g"}) == {EXECUTOR_MEMORY}
    assert changes(job) == [
        ("oversized-memory", {EXECUTOR_MEMORY: "1344m", EXECUTOR_OVERHEAD: "5760m"}),
        ("tight-memory", {EXECUTOR_OVERHEAD: "5760m"}),
    ]
    assert job_of(sawtooth(), **PYTHON).need.heap_mib == 4800


@pytest.mark.parametrize(
    ("logged", "working_set", "app", "heap", "overhead"),
    [
        pytest.param(POLLED, 1600, {}, 1000, 600, id="the heap is taken off"),
        pytest.param(POLLED, 1600, PYTHON, 1000, 1600, id="unless Python may have peaked first"),
        pytest.param(POLLED, 12000, {}, 1000, 4096 / 1.3, id="page cache keeps the overhead as it is"),
        pytest.param({}, 1600, {}, 1600, 600, id="it bounds a heap that was seldom sampled"),
    ],
)
def test_a_working_set_bounds_the_need(logged, working_set, app, heap, overhead):
    job = job_of([sample(heap=1000)], {EXECUTOR_OVERHEAD: "4g"}, logged=logged, **app)
    metrics = summarise(job.profile)
    metrics.memory.executor_working_set_mib = working_set
    need = need_after(MemoryNeed(), job.app, TrialStatus(metrics=metrics).ended(None))
    assert (need.heap_mib, need.overhead_mib) == (heap, overhead)


FULL = [sample(3 * task, full=task, heap=7900) for task in range(9)]
BUSY = [sample(3 * task, heap=6200) for task in range(9)]


@pytest.mark.parametrize(
    ("job", "found"),
    [
        (job_of(BUSY), []),
        (job_of(BUSY, gc=0.2, seconds=10), []),
        (
            job_of(sawtooth(), {EXECUTOR_MEMORY: "1g"}, lost={"heap_errors": 2}),
            [("tight-memory", {EXECUTOR_MEMORY: "2048m"})],
        ),
        (job_of(sawtooth(), lost={"killed_for_memory": 1}), [("tight-memory", {EXECUTOR_OVERHEAD: "1664m"})]),
        (job_of(FULL), []),
        (job_of(FULL, gc=0.06), [("tight-memory", {EXECUTOR_MEMORY: "12288m"})]),
        (job_of(FULL, gc=0.3), [("garbage-collection", {EXECUTOR_MEMORY: "12288m"})]),
        (job_of(BUSY, gc=0.3), [("garbage-collection", {"spark.executor.extraJavaOptions": "-XX:+UseParallelGC"})]),
        (job_of(BUSY, {"spark.executor.extraJavaOptions": "-Dkey=secret"}, gc=0.3), [("garbage-collection", {})]),
        (
            job_of(sawtooth(), {"spark.executor.extraJavaOptions": "-Xms4g"}),
            [("oversized-memory", {EXECUTOR_MEMORY: "4096m"})],
        ),
        (job_of(sawtooth(), {DRIVER_MEMORY: "8g"}, local_threads=1), [("oversized-memory", {DRIVER_MEMORY: "2624m"})]),
    ],
)
def test_a_finding_changes_the_pool_that_is_at_fault(job, found):
    assert changes(job) == found
