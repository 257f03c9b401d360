"""Tests whole histories of a policy whose runs have profiles."""

import pytest

from sparktune.analysis.stored_profile import stored_metrics
from sparktune.api.history import HistorySpec, ProductionRun
from sparktune.api.trial import Cause
from sparktune.controllers.policy.production_runs import WORK_ANNOTATION
from sparktune.controllers.webhook.decisions import Decisions
from sparktune.policy import findings
from sparktune.policy.config import CONFIG
from sparktune.policy.forecast import expected_work
from sparktune.policy.guardrails import request_for
from sparktune.search.strides import Strides, could_fail
from sparktune.spark import catalogue as keys
from sparktune.spark.documents import merge
from sparktune.spark.footprint import heap_mib
from testbed.production import Production, Ran
from testbed.scheduled_run import StagePlan, profile_of
from testbed.scheduler import LABELS
from testbed.simulation import APPLICATION, application_of
from tests.search.test_diagnosis import CODEGEN, aggregate, healthy, join

DEADLINE = {"objective": {"minimize": "cost", "deadline": "200s"}, "limits": {"cores": 201, "memory": "1Ti"}}


def production_of(executors=4, conf=(), memory="4g", **policy):
    application = merge(APPLICATION, {"executor": {"instances": executors, "memory": memory}, "sparkConf": dict(conf)})
    return Production(application, lambda request: Strides(request).next(), **policy)


def running(job, work=None, slowdown=1, **metrics):
    def run(app):
        profile = profile_of(*job(app), executors=app.executors, cores=app.cores_per_jvm)
        seconds = (5 + profile.active_time / 1000) * slowdown
        return Ran(seconds, work=work, metrics=stored_metrics(profile).model_copy(update=metrics))

    return run


def scan(work):
    return running(lambda _: ([StagePlan([5 * work] * 240, mib=128 * work, operators=["HadoopRDD"])], None), work)


def executors(run, own=4):
    return int(run.settings.get(keys.INSTANCES, own))


def test_idle_executors_and_spare_heap_go_in_one_stride_that_two_runs_confirm():
    production = production_of(executors=100, memory="16g")
    runs = [production.run(running(healthy, peak_heap_mib=1500, memory=None)) for _ in range(8)]
    assert [run.purpose for run in runs[:6]] == ["Own"] * 3 + ["Step", "Confirmation", "Proven"]
    assert 32 <= executors(runs[3]) <= 40 and max(run.status.seconds for run in runs) == runs[0].status.seconds
    assert 1.3 * 1500 <= heap_mib(production.plan.application(runs[-1].settings), "executor") <= 2048
    assert production.history.saved == pytest.approx(sum(runs[0].status.cost - r.status.cost for r in runs), rel=0.03)
    assert HistorySpec.model_validate(production.history.document()) == production.history


def test_spare_heap_goes_although_the_heaviest_run_is_far_longer_than_the_usual_one():
    def collecting(work):
        stage = StagePlan([5 * work] * 240, mib=128 * work, operators=["HadoopRDD"], metrics={"JVM GC Time": 50})
        return running(lambda _: ([stage], None), work, peak_heap_mib=1500, memory=None)

    production = production_of(memory="16g", parameters={keys.INSTANCES: {"pinned": True}})
    step = [production.run(collecting(work)) for work in (1.5, 1, 1, 1)][-1]
    assert heap_mib(production.plan.application(step.settings), "executor") <= 2048


def test_a_stride_that_is_slow_is_taken_back_and_the_next_goes_half_as_far():
    production = production_of(executors=100)
    runs = [production.run(lambda app: running(healthy, slowdown=1 + (app.executors < 50))(app)) for _ in range(10)]
    assert executors(runs[3]) < 50 and not runs[4].settings and 50 <= executors(runs[5]) <= 64
    assert runs[-1].purpose == "Proven" and executors(runs[-1]) >= 50


def test_a_stride_that_runs_out_of_memory_is_the_last():
    production, job = production_of(memory="16g"), running(healthy, peak_heap_mib=1500, memory=None)
    runs = [
        production.run(lambda app: job(app) if heap_mib(app, "executor") > 8000 else Ran(9, Cause.EXECUTOR_HEAP))
        for _ in range(8)
    ]
    assert [run.number for run in runs if run.settings] == [3]


def test_few_profiles_are_kept_each_with_the_settings_of_its_run():
    production = production_of(executors=100)
    for day in range(10):
        production.run(running(healthy, work=2 if day == 1 else 1))
    kept = [run.number for run in production.history.runs if run.status.metrics.profile]
    assert len(kept) == CONFIG.kept_profiles and {1, 2, 9} <= set(kept)
    request = request_for(production.plan, production.history)
    sizes = [(int(each.get(keys.INSTANCES, 100)), run.executor_totals.most) for each, run in request.profiles]
    assert all(asked == had for asked, had in sizes) and len(set(sizes)) > 1 and sizes[-1] == (100, 100)


def test_a_finding_is_mended_and_confirmed_against_control_runs():
    production = production_of(conf={keys.ADAPTIVE: "false", keys.SHUFFLE_PARTITIONS: "4000"})
    runs = [production.run(running(aggregate, work=1)) for _ in range(8)]
    assert [run.purpose for run in runs[3:7]] == ["Step", "Confirmation", "Own", "Confirmation"]
    assert production.history.progress.good.settings == {keys.ADAPTIVE: "true"}


@pytest.mark.parametrize(
    ("job", "key", "value", "advised"),
    [(join, keys.BROADCAST_THRESHOLD, "-1", "10m"), (healthy, CODEGEN, "false", "true")],
)
def test_what_was_switched_off_stays_advice(job, key, value, advised):
    production = production_of(conf={key: value})
    assert not any(key in production.run(running(job)).settings for _ in range(5))
    advice = findings.renew(production.history, production.policy, production.plan, tuning=True)
    assert not advice.settings and any(f"Set {key}={advised}." in note for note in advice.notes)


def test_a_low_broadcast_threshold_is_raised_only_to_the_default_and_not_if_pinned():
    conf = {keys.BROADCAST_THRESHOLD: "1m"}
    free, pinned = (
        production_of(conf=conf),
        production_of(conf=conf, parameters={keys.BROADCAST_THRESHOLD: {"pinned": True}}),
    )
    steps = [[each.run(running(join)) for _ in range(4)][-1].settings for each in (free, pinned)]
    assert [step.get(keys.BROADCAST_THRESHOLD) for step in steps] == ["10m", None]
    assert could_fail(application_of(APPLICATION), {keys.BROADCAST_THRESHOLD: "16m"})


def test_advice_comes_after_one_run_and_does_not_follow_small_changes():
    production, seen = production_of(executors=100, mode="Recommend"), []
    for tasks in (64, 68, 62, *[60] * 10):
        production.run(running(lambda _, tasks=tasks: ([StagePlan([10] * tasks, operators=["HadoopRDD"])], None)))
        advice = findings.renew(production.history, production.policy, production.plan)
        seen.append((advice.settings, advice.reasons))
    assert int(seen[0][0][keys.INSTANCES]) < 40 and "had a task for" in seen[0][1][keys.INSTANCES]
    assert all(each == seen[0] for each in seen)


def test_a_run_that_says_its_work_is_sized_for_it_before_it_starts():
    production = production_of(**DEADLINE)
    runs = [production.run(scan(work), work) for work in (1, 1, 1, 2.5, 0.6, 1)]
    assert max(run.status.seconds for run in runs) <= 200
    assert executors(runs[4]) < executors(runs[5]) < executors(runs[3])


@pytest.mark.parametrize(("work", "grows"), [("3", True), ("1", False), ("many", False), ("1e308", False)])
def test_the_webhook_looks_up_the_size_for_the_annotation(work, grows):
    production, decisions = production_of(**DEADLINE), Decisions()
    production.run(scan(1))
    production.begin()
    metadata = {"name": "p", "namespace": "team", "uid": "p", "generation": 1}
    decisions.note_policy({"metadata": metadata, "spec": production.policy.document()})
    decisions.publish("p", "nightly", production.history)
    owner = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "ScheduledSparkApplication", "name": "nightly"}
    metadata = {"labels": LABELS, "annotations": {WORK_ANNOTATION: work}, "ownerReferences": [owner]}
    run = {"apiVersion": owner["apiVersion"], "kind": "SparkApplication", "metadata": metadata, "spec": APPLICATION}
    patched = {each["path"]: each["value"] for each in decisions.patch_for("team", run, dry_run=True)}
    assert (patched.get("/spec/executor", APPLICATION["executor"])["instances"] >= 10) == grows


def test_a_weekly_pattern_sizes_light_days_down_and_the_good_settings_hold_the_heaviest():
    production = production_of(executors=8, **DEADLINE)
    runs = [production.run(scan(work)) for work in [2, 2, 2, 2, 2, 1, 1] * 2 + [2, 2, 2, 2, 2, 1]]
    assert max(run.status.seconds for run in runs) <= 200 and executors(runs[-1], 8) < 0.7 * executors(runs[-2], 8)
    assert int(production.history.progress.good.settings.get(keys.INSTANCES, 8)) >= 7


def test_a_work_annotation_that_says_nothing_of_the_time_is_not_used():
    production = production_of(**DEADLINE)
    for work in (1, 9, 3):
        production.run(lambda app, work=work: Ran(**vars(scan(1)(app)) | {"work": work}))
    assert production.history.progress.by_work is None


def test_the_forecast_follows_growth():
    runs = [ProductionRun(name="", uid="", fingerprint="", number=day, work=1.02**day) for day in range(14)]
    assert expected_work(runs, 14)[0] == pytest.approx(1.02**14)
