"""Each kind of fault, from a run's events to the change that is advised."""

from dataclasses import replace

import pytest

from sparktune import safety
from sparktune.advice import Advisor
from sparktune.analysis.findings.base import Job
from sparktune.analysis.memory import need_of
from sparktune.analysis.model.stage_model import StageModel
from sparktune.analysis.observed import application_of
from sparktune.spark import catalogue as keys
from sparktune.spark.memory_metrics import POLLING_INTERVAL
from sparktune.spark.memory_use import MemoryUse
from sparktune.spark.prices import Prices
from sparktune.spark.query import Files, Join, JoinSide, Query
from testbed import spark_events as events
from testbed.scheduled_run import StagePlan, profile_of, run_events

MIB = 2**20
SCAN, REDUCE = StagePlan([10] * 40), StagePlan([5] * 40, [0], mib=64)
NOT_ADAPTIVE = {keys.ADAPTIVE: "false", keys.SHUFFLE_PARTITIONS: "2000"}
TINY_TASKS = StagePlan([0.1] * 2000, [0], mib=0.001, operators=["ShuffledRowRDD"])
SKEWED = StagePlan([300] + [2] * 39, [0, 1], mib=[2000] + [16] * 39)
SPILL = {"Memory Bytes Spilled": 1500 * MIB, "Disk Bytes Spilled": 200 * MIB}


def advise(*profiles, for_time=False):
    app = application_of(profiles[-1])
    job = Job(app, profiles[-1], profiles, need_of(app, profiles))
    advisor = Advisor(job, StageModel([(each, app) for each in profiles]), Prices())
    advice = advisor.advise(for_time)
    assert not safety.check(app, advice.settings, advisor.evidence)
    assert not any(safety.check(app, each.finding.change, advisor.evidence) for each in advice.findings)
    return advice


def joined(small_mib, kind="Inner", conf=(), last=None):
    large, small = JoinSide(5000 * MIB, stage=0), JoinSide(small_mib * MIB, stage=1)
    stages = [SCAN, StagePlan([1], mib=small_mib), last or replace(REDUCE, parents=[0, 1])]
    return profile_of(stages, Query(0, joins=(Join("SortMergeJoin", kind, large, small),)), conf=conf)


def rdd_shuffle(main_file):
    reduce = StagePlan([2] * 40, [0], mib=64, operators=["ShuffledRDD"])
    profile = profile_of([StagePlan([1] * 4), reduce])
    return replace(profile, run=replace(profile.run, main_file=main_file))


def measured(profile):
    polled = replace(profile.run, conf={**profile.run.conf, POLLING_INTERVAL: "100ms"})
    return replace(profile, run=polled, memory=MemoryUse(peak_heap=700 * MIB))


def with_retries():
    log = run_events([SCAN])
    failed = [events.task(0, 10, index=n, executor="0", reason="ExceptionFailure") for n in range(20)]
    return events.parse(*log[:-3], *failed, *log[-3:])


FAULTS = {
    "idle executors": (lambda: profile_of([SCAN], executors=100), "idle-executors", None, {keys.INSTANCES: "40"}),
    "adaptive execution off": (
        lambda: profile_of([StagePlan([1] * 4), TINY_TASKS], conf=NOT_ADAPTIVE),
        *("adaptive-execution-off", 1, {keys.ADAPTIVE: "true"}),
    ),
    "tiny tasks of an RDD": (
        lambda: profile_of(
            [StagePlan([1] * 4), replace(TINY_TASKS, operators=["ShuffledRDD"])], conf={keys.PARALLELISM: "2000"}
        ),
        *("too-many-tasks", 1, {keys.PARALLELISM: "8"}),
    ),
    "tiny tasks in the code": (
        lambda: profile_of([StagePlan([1] * 4), TINY_TASKS], Query(0, fixed_partitions=frozenset({2000}))),
        *("too-many-tasks", 1, {}),
    ),
    "one partition": (
        lambda: profile_of([SCAN, StagePlan([200], [0], mib=2000)], conf={keys.SHUFFLE_PARTITIONS: "1"}),
        *("too-few-tasks", 1, {keys.SHUFFLE_PARTITIONS: "200"}),
    ),
    "small files in": (
        lambda: profile_of([StagePlan([4] * 100, mib=0.3)], Query(0, scans=(Files(3200, 30 * MIB, 0),))),
        *("small-input-files", 0, {}),
    ),
    "small files out": (
        lambda: profile_of([SCAN, REDUCE], Query(0, writes=(Files(4000, 400 * MIB, 1, partitions=100),))),
        *("small-output-files", 1, {}),
    ),
    "a skewed join": (
        lambda: joined(3000, conf={keys.SKEW_JOIN: "false"}, last=SKEWED),
        *("skew", 2, {keys.SKEW_JOIN: "true"}),
    ),
    "a skewed key": (lambda: profile_of([SCAN, replace(SKEWED, parents=[0])]), "skew", 1, {}),
    "a slow node": (lambda: profile_of([StagePlan([10] * 39 + [200])]), "slow-task", 0, {}),
    "broadcasts off": (
        lambda: joined(2, conf={keys.BROADCAST_THRESHOLD: "-1"}),
        *("missed-broadcast", 0, {keys.BROADCAST_THRESHOLD: "10m"}),
    ),
    "a table too large for the heap's threshold": (lambda: joined(100), "missed-broadcast", 0, {}),
    "a spill": (
        lambda: profile_of([SCAN, StagePlan([20] * 200, [0], mib=400, metrics=SPILL)]),
        *("spill", 1, {keys.SHUFFLE_PARTITIONS: "1784"}),
    ),
    "a compression level": (
        lambda: profile_of(
            [replace(SCAN, metrics={"Shuffle Write Metrics": {"Shuffle Bytes Written": 30 * MIB}})],
            conf={keys.CODEC: "zstd", keys.ZSTD_LEVEL: "19"},
        ),
        *("compression", 0, {keys.ZSTD_LEVEL: "1"}),
    ),
    "Java's serializer": (
        lambda: rdd_shuffle("job.jar"),
        *("serialisation", 1, {keys.SERIALIZER: "org.apache.spark.serializer.KryoSerializer"}),
    ),
    "a Python UDF": (lambda: profile_of([replace(SCAN, operators=["BatchEvalPython"])]), "serialisation", 0, {}),
    "no code generation": (
        lambda: profile_of([SCAN], conf={"spark.sql.codegen.wholeStage": "false"}),
        *("optimisation-off", 0, {"spark.sql.codegen.wholeStage": "true"}),
    ),
    "cores that a task cannot use": (
        lambda: measured(profile_of([SCAN], cores=2, conf={keys.TASK_CPUS: "2", keys.EXECUTOR_MEMORY: "2g"})),
        *("idle-cores", 0, {keys.TASK_CPUS: "1"}),
    ),
    "Python workers that are not reused": (
        lambda: profile_of(
            [StagePlan([1] * 200, operators=["PythonRDD"])], conf={"spark.python.worker.reuse": "false"}
        ),
        *("optimisation-off", 0, {"spark.python.worker.reuse": "true"}),
    ),
    "a pause in the driver": (lambda: profile_of([SCAN, replace(REDUCE, pause=100)]), "driver-time", 0, {}),
    "failed tasks": (with_retries, "retries", 0, {}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_with_its_stage_and_its_remedy(fault):
    profile, kind, stage, change = FAULTS[fault]
    advice = advise(profile())
    found = next(each for each in advice.findings if each.finding.kind == kind)
    assert (found.finding.stage, found.finding.change, found.covered) == (stage, change, False)
    assert change.items() <= advice.settings.items()
    assert found.gain > 0.05 or kind == "small-output-files"
    assert any(letter.isdigit() for letter in found.finding.message)


HEALTHY = {
    "a scan and a shuffle": lambda: profile_of([SCAN, REDUCE]),
    "a short job that mostly starts up": lambda: profile_of(
        [StagePlan([1] * 4, pause=8), StagePlan([0.2], [0], mib=0.1)], executors=1, cores=4
    ),
    "two large tables": lambda: joined(3000),
    "a join that keeps the small table's rows": lambda: joined(2, "RightOuter", {keys.BROADCAST_THRESHOLD: "-1"}),
    "pickled Python records": lambda: rdd_shuffle("job.py"),
    "costly work on little data": lambda: profile_of([StagePlan([30] * 400, mib=0.01)]),
    "a file for each partition of a table": lambda: profile_of([SCAN], Query(0, writes=(Files(365, 9 * MIB, 0, 365),))),
}


@pytest.mark.parametrize("job", HEALTHY)
def test_a_healthy_job_gets_no_finding(job):
    advice = advise(HEALTHY[job]())
    assert (advice.findings, advice.settings) == ([], {})


def test_a_change_that_another_covers_is_not_advised():
    advice = advise(profile_of([StagePlan([1] * 4), TINY_TASKS], executors=1, cores=4, conf=NOT_ADAPTIVE))
    assert advice.settings == {keys.ADAPTIVE: "true"}
    assert [each.finding.kind for each in advice.findings if each.covered] == ["too-many-tasks"]


def test_for_time_a_cut_of_memory_does_not_rule_out_more_tasks_at_once():
    conf = {keys.TASK_CPUS: "2", keys.EXECUTOR_MEMORY: "16g"}
    profile = measured(profile_of([StagePlan([10] * 3)], executors=1, cores=2, conf=conf))
    assert advise(profile).settings.keys() == {keys.EXECUTOR_MEMORY}
    assert advise(profile, for_time=True).settings == {keys.TASK_CPUS: "1"}


def test_executors_that_a_fix_would_put_to_work_are_kept():
    stages = [StagePlan([1] * 8), StagePlan([800], [0], mib=8000)]
    advice = advise(profile_of(stages, executors=8, conf={keys.SHUFFLE_PARTITIONS: "1"}))
    assert advice.settings == {keys.SHUFFLE_PARTITIONS: "200"}


def test_executors_are_sized_for_the_heaviest_run():
    heavy, light = (profile_of([StagePlan([10] * tasks)], executors=100) for tasks in (60, 5))
    assert advise(heavy, light).settings == {keys.INSTANCES: "60"}


@pytest.mark.parametrize("ending", ["Failed", "Unfinished"])
def test_a_run_that_stopped_early_justifies_no_cut(ending):
    profile = profile_of([SCAN], executors=100)
    assert advise(replace(profile, run=replace(profile.run, ending=ending))).settings == {}


def test_a_barrier_stage_keeps_a_slot_for_each_task():
    profile = profile_of([StagePlan([1] * 30), StagePlan([500] * 4, [0])], executors=40)
    barrier = replace(profile, stages=(replace(profile.stages[0], barrier=True), profile.stages[1]))
    assert int(advise(profile).settings[keys.INSTANCES]) < int(advise(barrier).settings[keys.INSTANCES]) == 30
