import pytest

from sparktune.backends.kubeflow import Kubeflow
from sparktune.backends.results import properties_text
from sparktune.errors import UserError
from sparktune.spark.catalogue import SIZING
from sparktune.spark.documents import merge
from sparktune.spark.footprint import footprint
from testbed.simulation import APPLICATION, plan_for


def app(changes):
    return Kubeflow(merge(APPLICATION, changes))


def test_the_winning_field_changes_and_no_copy_is_left():
    conf = {"spark.executor.memory": "1g", "spark.yarn.executor.memoryOverhead": "1g", "spark.keep": "1"}
    patch = app({"sparkConf": conf}).settings_patch(
        {"spark.executor.memory": "2048m", "spark.executor.memoryOverhead": "512m"}
    )
    assert patch == {
        "executor": {"memory": "2048m", "memoryOverhead": "512m"},
        "sparkConf": {"spark.executor.memory": None, "spark.yarn.executor.memoryOverhead": None},
    }


def test_requests_and_limits_move_with_the_size():
    before = app({"executor": {"coreRequest": "500m", "coreLimit": "2500m", "memoryLimit": "9010m"}})
    after = before.settings_patch({"spark.executor.cores": "4", "spark.executor.memory": "8192m"})["executor"]
    assert (after["coreRequest"], after["coreLimit"], after["memoryLimit"]) == ("1", "5", "18022m")


def test_a_templates_cpu_limit_moves_without_the_patch_repeating_the_template():
    container = {"name": "main", "env": [{"name": "TOKEN", "value": "x"}], "resources": {"limits": {"cpu": 2}}}
    before = app({"executor": {"template": {"spec": {"containers": [container]}}}})
    assert before.settings_patch({"spark.executor.cores": "4"}) == {"executor": {"cores": 4, "coreLimit": "4"}}


@pytest.mark.parametrize(
    "allocation",
    [
        {"dynamicAllocation": {"enabled": True, "initialExecutors": 6, "maxExecutors": 8}},
        {
            "sparkConf": {
                f"spark.dynamicAllocation.{k}": v
                for k, v in {"enabled": True, "initialExecutors": 6, "maxExecutors": 8}.items()
            }
        },
    ],
)
def test_dynamic_allocation_tunes_the_maximum_and_keeps_the_start_below_it(allocation):
    plan = plan_for(merge(APPLICATION, allocation))
    assert "spark.dynamicAllocation.maxExecutors" in plan.space and "spark.executor.instances" not in plan.space
    after = (
        Kubeflow(merge(APPLICATION, allocation))
        .for_trial(plan, {"spark.dynamicAllocation.maxExecutors": "3"}, "t")
        .application
    )
    assert (after.initial_executors, footprint(after).executors) == (3, 3)


def test_unbounded_dynamic_allocation_needs_limits_and_then_keeps_to_them():
    unbounded = merge(APPLICATION, {"dynamicAllocation": {"enabled": True}})
    with pytest.raises(UserError, match=r"set spec\.limits"):
        plan_for(unbounded)
    assert (
        Kubeflow(unbounded)
        .for_trial(plan_for(unbounded, limits={"cores": 21}), {}, "t")
        .spec["dynamicAllocation"]["maxExecutors"]
        == 10
    )


def test_a_trial_collides_with_nothing_runs_once_and_is_nobodys():
    kept = {"team": "data", "kueue.x-k8s.io/queue-name": "batch", "queue": "root.etl"}
    dropped = [
        "app.kubernetes.io/instance",
        "kustomize.toolkit.fluxcd.io/name",
        "helm.sh/chart",
        "sparkoperator.k8s.io/scheduled-app-name",
    ]
    annotations = [
        "argocd.argoproj.io/tracking-id",
        "meta.helm.sh/release-name",
        "kubectl.kubernetes.io/last-applied-configuration",
    ]
    changes = {
        "timeToLiveSeconds": 1,
        "suspend": True,
        "restartPolicy": {"type": "OnFailure", "onFailureRetries": 3},
        "driver": {"podName": "fixed", "labels": dict.fromkeys(dropped, "x")},
        "sparkConf": {"spark.kubernetes.driver.pod.name": "fixed", "spark.kubernetes.executor.podNamePrefix": "fixed"},
    }
    metadata = {"labels": kept | dict.fromkeys(dropped, "x"), "annotations": dict.fromkeys(annotations, "x")}
    source = Kubeflow.of({"kind": "SparkApplication", "metadata": metadata, "spec": merge(APPLICATION, changes)})
    trial = source.trial_manifest("t-1", {})
    assert trial["metadata"] == {"name": "t-1", "labels": kept, "annotations": {}}
    assert trial["spec"]["restartPolicy"] == {"type": "Never"}
    assert not [word for word in ("fixed", "timeToLive", "suspend", "helm") if word in str(trial)]


def test_overrides_redirect_a_trial_and_are_not_tuned():
    own = merge(APPLICATION, {"arguments": ["prod"], "driver": {"env": [{"name": "OUT", "value": "prod"}]}})
    overrides = {
        "arguments": ["/${trial}", 3],
        "sparkConf": {"spark.out": "/${trial}", "spark.rdd.compress": True},
        "env": {"OUT": "/${trial}"},
    }
    plan = plan_for(own, workload={"trialOverrides": overrides})
    trial = Kubeflow(own).for_trial(plan, {}, "t-1")
    assert "prod" not in str(trial.spec) and "spark.rdd.compress" not in plan.space
    assert trial.spec["arguments"] == ["/t-1", "3"]
    assert {
        trial.application.conf[key] for key in ("spark.out", "spark.executorEnv.OUT", "spark.kubernetes.driverEnv.OUT")
    } == {"/t-1"}


@pytest.mark.parametrize(
    "changes",
    [
        {"restartPolicy": {"type": "Always"}},
        {"sparkConf": {"spark.sql.streaming.checkpointLocation": "/c"}},
        {"mainClass": "org.example.streaming.Clicks"},
    ],
)
def test_a_job_that_never_ends_is_refused(changes):
    with pytest.raises(UserError) as caught:
        plan_for(merge(APPLICATION, changes))
    assert caught.value.reason == "NeverEnds"


def test_gang_annotations_pin_the_sizes_and_say_so():
    plan = plan_for(merge(APPLICATION, {"driver": {"annotations": {"yunikorn.apache.org/task-groups": "[]"}}}))
    assert not SIZING & plan.space.parameters.keys()
    assert "gang-scheduling" in plan.notes[0]


def test_the_collector_is_left_alone_beside_the_users_java_options():
    assert "spark.executor.extraJavaOptions" in plan_for().space
    assert (
        "spark.executor.extraJavaOptions"
        not in plan_for(merge(APPLICATION, {"executor": {"javaOptions": "-Dx=1"}})).space
    )


def test_a_value_cannot_add_a_line_to_a_conf_file():
    assert properties_text({"a b": "x\nspark.evil true"}) == "a\\u0020b x\\u000aspark.evil true\n"


def test_an_override_is_not_lost_to_a_field_that_beats_spark_conf():
    own = merge(APPLICATION, {"hadoopConf": {"fs.defaultFS": "prod"}, "driver": {"javaOptions": "-Dout=prod"}})
    conf = {"spark.hadoop.fs.defaultFS": "scratch", "spark.driver.extraJavaOptions": "-Dout=scratch"}
    trial = Kubeflow(own).for_trial(plan_for(own, workload={"trialOverrides": {"sparkConf": conf}}), {}, "t")
    assert "prod" not in str(trial.spec) and conf.items() <= trial.spec["sparkConf"].items()
