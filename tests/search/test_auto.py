"""Strategy `auto`, on jobs that are formulas."""

import math
import random

import pytest

from sparktune.analysis.relevance import relevance
from sparktune.api.metrics import RunMetrics, StageFigures
from sparktune.api.status import Verdict
from sparktune.api.trial import Cause
from sparktune.search.experience import starting_runs
from sparktune.spark.documents import merge
from sparktune.tuning.result import summarise
from sparktune.tuning.study import Study
from testbed.simulation import APPLICATION, Run, plan_for, simulate, strategy_of

PARTITIONS, HEAP, INSTANCES = "spark.sql.shuffle.partitions", "spark.executor.memory", "spark.executor.instances"
SPLIT = "spark.sql.files.maxPartitionBytes"
ROOMY = {"cores": 64, "memory": "256Gi"}
CALM = RunMetrics(
    source="EventLog",
    active_seconds=550,
    stages=6,
    tasks=900,
    task_seconds=4000,
    idle_share=0.1,
    gc_share=0.02,
    skew=1.3,
    input_mib=50_000,
    shuffle_mib=20_000,
    largest_shuffle_mib=12_000,
    spill_mib=0,
    peak_task_mib=900,
    reduces=StageFigures(share=0.5, tasks=200, mib=12_000, task_seconds=8),
    sql=True,
    shuffle_joins=False,
    caches=False,
)


def tune(job, application=APPLICATION, **spec):
    return simulate(Study(plan_for(application, **spec), []), job, strategy_of())


def first_step(application=APPLICATION, objective="duration", **seen):
    metrics = CALM.model_copy(update=seen)
    spec = {"budget": {"steps": 1}, "limits": ROOMY, "objective": {"minimize": objective}}
    return tune(lambda _: Run(600, metrics=metrics), application, **spec)[0].searched[0].spec


@pytest.mark.parametrize(
    ("seen", "key", "value", "quoted"),
    [
        ({}, INSTANCES, "8", "busy for 82%"),
        ({"peak_task_mib": 50, "peak_heap_mib": 900}, "spark.executor.cores", "4", "busy"),
        ({"spill_mib": 9000}, HEAP, "8192m", "spilled 9000 MiB"),
        ({"spill_mib": 9000}, PARTITIONS, "400", "spilled 9000 MiB"),
        ({"gc_share": 0.3}, HEAP, "8192m", "30% of task time"),
        ({"largest_shuffle_mib": 64_000}, PARTITIONS, "1008", "among 16 slots"),
        ({"largest_shuffle_mib": 30, "reduces": None}, PARTITIONS, "32", "30 MiB"),
        (
            {"scans": StageFigures(share=0.5, tasks=4000, mib=9000, task_seconds=0.2)},
            SPLIT,
            "512m",
            "4000 tasks",
        ),
    ],
)
def test_the_first_step_answers_what_the_baseline_showed_and_says_so(seen, key, value, quoted):
    step = first_step(**seen)
    assert (step.origin, step.settings.get(key)) == ("diagnosis", value)
    assert quoted in step.reasons[key] and step.reasons.keys() == step.settings.keys()


def test_idle_slots_buy_no_executors_and_for_cost_are_given_back_with_unused_memory():
    idle = {"idle_share": 0.97, "peak_task_mib": 60, "peak_heap_mib": 700}
    assert not first_step(**idle).settings.keys() & {INSTANCES, HEAP, "spark.executor.cores"}
    saving = first_step(objective="cost", **idle).settings
    assert (saving[INSTANCES], saving[HEAP]) == ("2", "1024m")
    assert first_step(objective="cost", caches=True, **idle).settings[HEAP] == "1920m"


def test_an_rdd_jobs_parallelism_is_fitted_only_if_the_job_sets_it():
    key, seen = "spark.default.parallelism", {"sql": False, "largest_shuffle_mib": 3000}
    assert key not in first_step(**seen).settings
    assert first_step(merge(APPLICATION, {"sparkConf": {key: "8"}}), **seen).settings[key] == "48"


def test_skew_turns_adaptive_execution_back_on():
    rigid = merge(APPLICATION, {"sparkConf": {"spark.sql.adaptive.enabled": "false"}})
    assert first_step(rigid, skew=9).settings["spark.sql.adaptive.enabled"] == "true"


def test_a_slow_first_task_among_tiny_ones_is_not_skew():
    tiny = StageFigures(share=0.4, tasks=200, mib=10, task_seconds=0.1)
    assert first_step(skew=8, reduces=tiny, largest_shuffle_mib=10).settings[PARTITIONS] == "32"


def test_settings_that_the_job_gives_nothing_to_act_on_are_never_tried():
    rng, metrics = random.Random(0), CALM.model_copy(update={"sql": False})
    study, _ = tune(lambda _: Run(600 * rng.uniform(0.9, 1.1), metrics=metrics), budget={"steps": 12})
    tried = {key for trial in study.searched for key in trial.spec.settings}
    assert len(tried) > 3 and not [key for key in tried if ".sql." in key or "spill" in key or "storage" in key]


@pytest.mark.parametrize(("asked_at", "trusted"), [(100, False), (590, True)])
def test_what_a_driver_did_not_live_to_report_is_not_taken_as_absent(asked_at, trusted):
    metrics = CALM.model_copy(update={"source": "Rest", "asked_at": asked_at})
    study, _ = tune(lambda _: Run(600, metrics=metrics), budget={"steps": 0})
    assert bool(relevance(study.baseline.status)) == trusted


@pytest.mark.parametrize("seed", range(3))
def test_the_answer_changes_only_what_the_gain_needs_and_gives_the_reason(seed):
    rng = random.Random(seed)
    metrics = CALM.model_copy(update={"largest_shuffle_mib": 64_000, "idle_share": 0.8})

    def job(trial):
        enough = int(trial.settings.get(PARTITIONS, 200)) >= 800
        return Run((400 if enough else 600) * rng.gauss(1, 0.005), metrics=metrics)

    study, result = tune(job, seed=seed)
    assert len(study.searched[0].spec.settings) > 1
    [change] = summarise(study, result).changes
    assert (result.verdict, change.key, change.before) == (Verdict.IMPROVED, PARTITIONS, "200")
    assert "62 GiB" in change.reason


def test_the_search_finds_what_no_advice_names():
    def job(trial):
        scans = StageFigures(share=0.5, tasks=400, mib=50_000, task_seconds=5)
        return Run(
            400 if trial.settings.get(SPLIT) == "512m" else 600, metrics=CALM.model_copy(update={"scans": scans})
        )

    study, result = tune(job, budget={"steps": 20})
    assert result.settings == {SPLIT: "512m"}
    assert "search" in summarise(study, result).changes[0].reason


def test_a_size_that_ran_out_of_memory_is_not_gone_under_again_and_again():
    plan = plan_for()

    def job(trial):
        app = plan.application(trial.settings)
        a_slot = plan.space.numbers(trial.settings)[HEAP] / app.count("spark.executor.cores")
        return Run(600) if a_slot >= 1500 else Run(300, Cause.EXECUTOR_HEAP)

    study, result = tune(job, objective={"minimize": "cost"})
    assert sum(bool(trial.status.cause) for trial in study.searched) <= 3 and result.verdict == Verdict.IMPROVED


@pytest.mark.parametrize("objective", ["duration", "cost"])
def test_a_job_that_is_far_too_late_gets_there_through_runs_that_are_still_late(objective):
    plan = plan_for()

    def job(trial):
        return Run(4800 / plan.application(trial.settings).slots)

    limits = {"cores": 200, "memory": "900Gi"}
    study, _ = tune(job, objective={"minimize": objective, "deadline": "100s"}, limits=limits)
    assert any(map(study.eligible, study.searched))


def test_a_value_that_the_user_forces_is_kept_and_explained():
    forced = {"spark.memory.fraction": {"min": 0.7, "max": 0.7}}
    study, result = tune(lambda trial: Run(400 if trial.settings else 600, metrics=CALM), parameters=forced)
    [change] = summarise(study, result).changes
    assert (change.after, "spec.parameters" in change.reason) == ("0.7", True)


def test_hundreds_of_training_runs_still_inform_a_step():
    def job(trial):
        return Run(300 * (1 + abs(math.log(int(trial.settings.get(PARTITIONS, 200)) / 900)) / 4))

    study, _ = tune(job, training={"trials": 170}, budget={"steps": 1, "time": "999h"})
    assert 450 <= int(study.searched[-1].spec.settings[PARTITIONS]) <= 1800


@pytest.mark.parametrize("local", [True, False])
def test_the_starting_model_holds_several_jobs_of_our_own_with_their_profiles(local):
    runs = starting_runs(local)
    assert len({run.family for run in runs}) >= 3 and all(
        run.profile and run.cluster == "starting-model" for run in runs
    )
    assert local or len({(run.settings[INSTANCES], run.settings["spark.executor.cores"]) for run in runs}) >= 3


def test_a_diagnosis_that_loses_by_growing_is_tried_again_at_the_jobs_own_size():
    metrics = CALM.model_copy(update={"largest_shuffle_mib": 30, "reduces": None})

    def on_full_nodes(trial):
        crowded = 1.5 if INSTANCES in trial.settings else 1
        return Run(600 * crowded * (0.85 if PARTITIONS in trial.settings else 1), metrics=metrics)

    study, result = tune(on_full_nodes, budget={"steps": 2}, limits=ROOMY)
    assert [INSTANCES in trial.settings for trial in study.searched] == [True, False]
    assert result.verdict == "Improved" and result.settings[PARTITIONS] == "16"
