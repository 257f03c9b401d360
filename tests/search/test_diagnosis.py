"""Whole tunings of jobs whose runs have profiles. Each job is a function from its settings to its tasks."""

import math
from dataclasses import replace

import pytest

from sparktune.analysis.stored_profile import profile_of as stored_profile
from sparktune.analysis.stored_profile import stored_metrics
from sparktune.api.status import Verdict
from sparktune.api.trial import Role, TrialStatus
from sparktune.spark import catalogue as keys
from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.query import Files, Join, JoinSide, Query
from sparktune.tuning.result import summarise
from sparktune.tuning.study import Study
from testbed.scheduled_run import StagePlan, profile_of
from testbed.simulation import APPLICATION, Run, plan_for, simulate, strategy_of

MIB = 2**20
SCAN = StagePlan([10] * 64, operators=["HadoopRDD", "Exchange"])
CODEGEN = "spark.sql.codegen.wholeStage"


def number(app, key):
    return CATALOGUE[key].read(app.value(key))


def healthy(app):
    return [SCAN], None


def join(app):
    """A broadcast spares the large table its shuffle and its sort."""
    if number(app, keys.BROADCAST_THRESHOLD) >= 2:
        return [StagePlan([6] * 64, operators=["HadoopRDD", "Exchange"])], Query(0, joins=(Join("BroadcastHashJoin"),))
    sides = JoinSide(5000 * MIB, stage=0), JoinSide(2 * MIB, stage=1)
    stages = [SCAN, StagePlan([1], mib=2), StagePlan([8] * 64, [0, 1], mib=64)]
    return stages, Query(0, joins=(Join("SortMergeJoin", "Inner", *sides),))


def aggregate(app):
    """It writes a file for each task of its last stage, which has next to no data."""
    tasks = 1 if number(app, keys.ADAPTIVE) else int(number(app, keys.SHUFFLE_PARTITIONS))
    operators = ["ShuffledRowRDD", *["AQEShuffleRead"] * (tasks == 1)]
    last = StagePlan([0.2] * tasks, [0], mib=0.5 / tasks, operators=operators)
    return [SCAN, last], Query(0, writes=(Files(tasks, MIB, 1),))


def tune(job, conf=(), executors=4, **spec):
    application = APPLICATION | {
        "sparkConf": dict(conf),
        "executor": APPLICATION["executor"] | {"instances": executors},
    }
    plan = plan_for(application, **spec)

    def run(trial):
        app = plan.application(trial.settings)
        profile = profile_of(*job(app), executors=app.executors, cores=app.cores_per_jvm)
        seconds = (5 + profile.active_time / 1000) * (1 + 0.01 * math.sin(7 * trial.number))
        return Run(seconds, metrics=stored_metrics(profile))

    study, result = simulate(Study(plan, []), run, strategy_of())
    return study, result, summarise(study, result)


def steps(study):
    return [trial.settings for trial in study.trials if trial.role == Role.STEP]


def test_a_job_with_nothing_to_gain_is_told_so_after_one_run():
    study, result, _ = tune(healthy)
    assert (len(study.trials), result.verdict) == (1, Verdict.NO_IMPROVEMENT) and "shows nothing" in result.message


@pytest.mark.parametrize("threshold", ["-1", "50b", "1m"])
def test_a_value_outside_the_searched_range_is_mended_in_one_step(threshold):
    study, result, status = tune(join, {keys.BROADCAST_THRESHOLD: threshold})
    assert steps(study) == [result.settings] == [{keys.BROADCAST_THRESHOLD: "10m"}]
    [change] = status.changes
    assert change.before == threshold and change.reason.startswith(
        "Stage 0 shuffled 4.9 GiB of rows to join a table of 2.0 MiB"
    )


def test_it_prefers_the_setting_that_scales_and_says_how_the_output_changes():
    _, result, status = tune(aggregate, {keys.ADAPTIVE: "false", keys.SHUFFLE_PARTITIONS: "4000"})
    assert result.settings == {keys.ADAPTIVE: "true"}
    assert status.remarks == ["With these settings the job writes 1 output file, where the baseline writes 4,000."]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, "32"),
        ({keys.SHUFFLE_PARTITIONS: {"min": 500}}, "500"),
        ({keys.SHUFFLE_PARTITIONS: {"pinned": True}}, None),
    ],
)
def test_what_the_user_pins_or_bounds_holds_against_a_finding(parameters, expected):
    conf = {keys.ADAPTIVE: "false", keys.SHUFFLE_PARTITIONS: "4000"}
    study, _, _ = tune(aggregate, conf, executors=8, parameters={keys.ADAPTIVE: {"pinned": True}} | parameters)
    assert steps(study) == ([{keys.SHUFFLE_PARTITIONS: expected}] if expected else [])


def test_a_change_that_gains_nothing_is_tried_once_and_not_published():
    study, result, _ = tune(healthy, {CODEGEN: "false"})
    assert steps(study) == [{CODEGEN: "true"}] and not result.settings


def test_a_change_that_did_nothing_does_not_ride_along_with_one_that_did():
    def job(app):
        stages, query = aggregate(app)
        return [StagePlan([20] * 64, operators=["HadoopRDD", "Exchange"]), stages[1]], query

    study, result, _ = tune(job, {CODEGEN: "false", keys.ADAPTIVE: "false", keys.SHUFFLE_PARTITIONS: "4000"})
    assert steps(study)[0] == {keys.ADAPTIVE: "true", CODEGEN: "true"} and result.settings == {keys.ADAPTIVE: "true"}


def test_a_change_that_does_harm_is_parted_from_one_that_helps():
    def job(app):
        stages, query = aggregate(app)
        return [
            StagePlan([25 if number(app, CODEGEN) else 10] * 64, operators=["HadoopRDD", "Exchange"]),
            stages[1],
        ], query

    _, result, _ = tune(job, {CODEGEN: "false", keys.ADAPTIVE: "false", keys.SHUFFLE_PARTITIONS: "4000"})
    assert result.settings == {keys.ADAPTIVE: "true"}


def test_for_time_it_takes_the_executors_that_the_limits_allow_and_the_tasks_can_use():
    study, result, status = tune(healthy, limits={"cores": 200, "memory": "1000Gi"})
    assert result.settings == {keys.INSTANCES: "32"} and len(steps(study)) <= 2
    assert "stage 0 took longest, with 64 tasks" in status.changes[0].reason


def test_for_cost_it_gives_up_idle_executors_and_keeps_the_time():
    _, result, status = tune(healthy, executors=100, objective={"minimize": "cost"})
    assert 32 <= int(result.settings[keys.INSTANCES]) <= 38 and status.best.seconds < 1.05 * status.baseline.seconds


def test_a_late_job_grows_to_meet_its_deadline():
    limits = {"cores": 200, "memory": "1000Gi"}
    study, _, _ = tune(healthy, executors=2, objective={"minimize": "cost", "deadline": "70s"}, limits=limits)
    assert study.searched[0].status.seconds < 70


def test_a_named_setting_that_the_model_does_not_know_is_still_searched():
    study, _, _ = tune(healthy, parameters={"spark.locality.wait": {"min": "0s", "max": "2s"}}, budget={"steps": 2})
    assert len(steps(study)) == 2 and all(list(each) == ["spark.locality.wait"] for each in steps(study))


def test_a_stored_profile_is_small_and_holds_no_text_of_the_job():
    stages = [StagePlan([1 + n / 7] * 9, [n - 1] * bool(n)) for n in range(300)]
    query = Query(0, conf={"spark.sql.password": "hunter2", keys.SHUFFLE_PARTITIONS: "7", keys.SPLIT_SIZE: "hunter2"})
    original = profile_of(stages, query, name="hunter2", conf={"spark.secret": "hunter2"})
    status = TrialStatus(seconds=30_000, metrics=stored_metrics(original)).ended(None)
    stored = stored_profile(status)
    assert "hunter2" not in repr(stored) and stored.queries[0].conf == {keys.SHUFFLE_PARTITIONS: "7"}
    assert (
        stored.total.metrics == original.total.metrics
        and stored.stages[-1].later_waves == original.stages[-1].later_waves
    )
    status.metrics.profile = "damaged"
    assert stored_profile(status) is None


def test_a_setting_that_is_far_from_its_default_gets_one_run():
    buffer = "spark.shuffle.file.buffer"

    def job(app):
        written = {"Shuffle Write Metrics": {"Shuffle Bytes Written": 50 * MIB}}
        return [replace(SCAN, seconds=[10 if number(app, buffer) < 32 else 7] * 64, metrics=written)], None

    study, result, _ = tune(job, {buffer: "1k"})
    assert steps(study) == [result.settings] == [{buffer: "32k"}]
    assert not steps(tune(job, {buffer: "16k"})[0])


def test_executors_that_slow_the_job_are_not_tried_again():
    def job(app):
        """The nodes are full, so more executors only get in each other's way."""
        (scan, last), query = aggregate(app)
        return [replace(scan, seconds=[10 * (app.executors / 4) ** 1.5] * 64), last], query

    conf = {keys.ADAPTIVE: "false", keys.SHUFFLE_PARTITIONS: "4000"}
    study, result, _ = tune(job, conf, limits={"cores": 17, "memory": "100Gi"})
    assert [list(each) for each in steps(study)].count([keys.INSTANCES, keys.ADAPTIVE]) == 1
    assert result.settings == {keys.ADAPTIVE: "true"}


def test_memory_that_no_run_measures_is_cut_as_far_as_its_min():
    parameters = {keys.EXECUTOR_MEMORY: {"min": "2500m"}}
    _, result, _ = tune(healthy, objective={"minimize": "cost"}, parameters=parameters)
    assert result.settings == {keys.EXECUTOR_MEMORY: "2500m"}
