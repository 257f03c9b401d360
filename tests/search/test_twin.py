"""Whole tunings by `deepcat` of jobs whose baselines have profiles, with a short training."""

import pytest

from sparktune.analysis.stored_profile import stored_metrics
from sparktune.api.trial import Role
from sparktune.search import deepcat
from sparktune.search.experience import ExperienceStore, runs_of
from sparktune.spark import catalogue as keys
from sparktune.tuning.study import Study
from testbed.scheduled_run import StagePlan, profile_of
from testbed.simulation import APPLICATION, Run, plan_for, simulate, strategy_of
from tests.search.test_diagnosis import CODEGEN, SCAN, aggregate, healthy, join, number, steps

NO_BROADCAST = {keys.BROADCAST_THRESHOLD: "-1"}
TINY_TASKS = {keys.ADAPTIVE: "false", keys.SHUFFLE_PARTITIONS: "4000"}
LOCALITY, BUFFER = "spark.locality.wait", "spark.reducer.maxSizeInFlight"


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(deepcat, "_TWIN_ROUNDS", 2)
    monkeypatch.setattr(deepcat, "_TWIN_EPISODES_A_ROUND", 40)
    monkeypatch.setattr(deepcat, "_TWIN_UPDATES_A_ROUND", 100)
    monkeypatch.setattr(deepcat, "_REDRAWS", 32)


def tune(job, conf=(), suggest=None, executors=4, **spec):
    sized = {"sparkConf": dict(conf), "executor": APPLICATION["executor"] | {"instances": executors}}
    plan = plan_for(APPLICATION | sized, **{"strategy": "deepcat", "budget": {"steps": 2}} | spec)

    def run(trial):
        app = plan.application(trial.settings)
        profile = profile_of(*job(app), executors=app.executors, cores=app.cores_per_jvm)
        return Run(5 + profile.active_time / 1000, metrics=stored_metrics(profile))

    return simulate(Study(plan, []), run, suggest or strategy_of())


def test_the_first_step_mends_a_setting_outside_the_space_and_changes_nothing_else():
    study, result = tune(join, NO_BROADCAST)
    step = next(trial.spec for trial in study.trials if trial.role == Role.STEP)
    assert step.origin == "td3" and step.settings == result.settings == {keys.BROADCAST_THRESHOLD: "10m"}
    assert step.reasons[keys.BROADCAST_THRESHOLD].startswith("Stage 0 shuffled 4.9 GiB")
    assert deepcat.DeepCat(ExperienceStore()).weights(study.request(), "job") is None


def test_a_job_whose_twin_sees_no_gain_gets_no_step():
    assert steps(tune(healthy)[0]) == []


def test_a_change_that_the_twin_is_wrong_about_is_not_published():
    study, result = tune(healthy, {CODEGEN: "false"})
    assert steps(study) == [{CODEGEN: "true"}] and not result.settings


def test_what_the_user_pins_or_bounds_holds_and_each_change_has_a_reason():
    parameters = {keys.ADAPTIVE: {"pinned": True}, keys.SHUFFLE_PARTITIONS: {"min": 500}}
    study, _ = tune(aggregate, TINY_TASKS, parameters=parameters)
    assert steps(study)
    for trial in study.searched:
        assert (
            trial.settings.keys() == {keys.SHUFFLE_PARTITIONS} and int(trial.settings[keys.SHUFFLE_PARTITIONS]) >= 500
        )
        assert "4,000 tasks" in trial.spec.reasons[keys.SHUFFLE_PARTITIONS]


def test_a_named_setting_that_the_twin_does_not_know_is_searched_alone():
    study, _ = tune(healthy, parameters={LOCALITY: {"min": "0s", "max": "2s"}})
    assert [list(each) for each in steps(study)] == [[LOCALITY]] * 2


def test_training_trials_teach_it_a_setting_that_the_stage_model_lacks_and_no_other():
    def job(app):
        return [SCAN, StagePlan([90 / number(app, BUFFER) ** 0.3] * 64, [0], mib=64)], None

    pinned = {key: {"pinned": True} for key in (keys.INSTANCES, keys.EXECUTOR_CORES)}
    study, _ = tune(job, training={"trials": 12}, parameters=pinned, budget={"steps": 1})
    [step] = [trial.spec for trial in study.trials if trial.role == Role.STEP]
    assert list(step.settings) == [BUFFER] and "earlier runs" in step.reasons[BUFFER]


def test_for_cost_it_gives_up_idle_executors():
    _, result = tune(healthy, executors=100, objective={"minimize": "cost"})
    assert int(result.settings[keys.INSTANCES]) < 100


def test_a_restart_between_steps_changes_nothing():
    def forgetful(request):
        deepcat._agents.clear()
        deepcat._twins.clear()
        return strategy_of()(request)

    spec = {"parameters": {LOCALITY: {"min": "0s", "max": "2s"}}}
    steady = tune(aggregate, TINY_TASKS, **spec)[0]
    assert len(steps(steady)) == 2 and tune(aggregate, TINY_TASKS, forgetful, **spec)[0].trials == steady.trials


@pytest.mark.parametrize(("own", "uses_twin"), [(True, False), (False, True)])
def test_only_enough_runs_of_the_same_job_replace_the_twin(monkeypatch, own, uses_twin):
    monkeypatch.setattr(deepcat.DeepCat, "enough_runs", 4)
    request = tune(healthy, budget={"steps": 0})[0].request()
    [run] = runs_of(request)
    runs = [run.model_copy(update={"uid": str(n), "family": run.family if own else "other"}) for n in range(4)]
    assert (deepcat.DeepCat(ExperienceStore(runs)).suggest(request) is None) == uses_twin
