"""A trial is nobody's run, and cannot outlast its budget."""

import json
from types import SimpleNamespace

import pytest

from sparktune.backends.kubeflow import Kubeflow
from sparktune.errors import UserError
from sparktune.spark.capacity import Capacity
from sparktune.spark.documents import merge
from sparktune.spark.footprint import Resources, footprint
from testbed.simulation import APPLICATION, application_of, plan_for

OWNERS = [
    "dag_id",
    "task_id",
    "run_id",
    "spark_kubernetes_operator",
    "workflows.argoproj.io/workflow",
    "applyset.kubernetes.io/part-of",
    "dagster/run-id",
    "execution-id",
    "kyuubi-unique-tag",
    "kueue.x-k8s.io/podset",
]
MARKS = dict.fromkeys(OWNERS, "theirs") | {"team": "ours"}


def trial_of(changes, metadata=None, workload=None, most_seconds=None):
    manifest = {"metadata": {"uid": "u", "namespace": "n"} | (metadata or {}), "spec": merge(APPLICATION, changes)}
    cluster = SimpleNamespace(search=lambda *_, **__: [workload] if workload else [])
    return Kubeflow.of(manifest, cluster).trial_manifest("t-1", {}, most_seconds)


@pytest.mark.parametrize(
    "changes",
    [
        {"driver": {"labels": MARKS}},
        {"executor": {"annotations": MARKS}},
        {"driver": {"serviceLabels": MARKS}},
        {"executor": {"template": {"metadata": {"labels": MARKS}}}},
        {"sparkUIOptions": {"ingressAnnotations": MARKS}},
        {"driverIngressOptions": [{"serviceLabels": MARKS}]},
        {"sparkConf": {f"spark.kubernetes.driver.label.{key}": value for key, value in MARKS.items()}},
        {"sparkConf": {f"spark.kubernetes.executor.annotation.{key}": value for key, value in MARKS.items()}},
        {"sparkConf": {f"spark.kubernetes.driver.service.label.{key}": value for key, value in MARKS.items()}},
    ],
)
def test_no_scheduler_finds_its_labels_on_a_trial_wherever_they_were_set(changes):
    trial = trial_of(changes, {"labels": MARKS})
    assert (
        "theirs" not in str(trial) and "ours" in str(trial["spec"]) and trial["metadata"]["labels"] == {"team": "ours"}
    )


def test_a_label_with_no_value_is_dropped():
    assert trial_of({}, {"labels": {"team": None}})["metadata"]["labels"] == {}


ADMITTED = {
    "labels": {"kueue.x-k8s.io/podset": "executor", "kueue.x-k8s.io/cluster-queue-name": "all"},
    "nodeSelector": {"arch": "arm64", "flavor": "spot"},
    "template": {"spec": {"containers": [{"name": "c"}], "schedulingGates": [{"name": "kueue.x-k8s.io/topology"}]}},
}
OWN_SELECTOR = {"f:spec": {"f:executor": {"f:nodeSelector": {"f:arch": {}}}}}
APPLIED = {
    "kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": {"nodeSelector": {"arch": "arm64"}}})
}


@pytest.mark.parametrize(
    ("metadata", "workload"),
    [
        ({}, {"spec": {"podSets": [{"name": "executor", "template": {"spec": {"nodeSelector": {"arch": "arm64"}}}}]}}),
        ({"managedFields": [{"manager": "OpenAPI-Generator", "fieldsV1": OWN_SELECTOR}]}, None),
        ({"annotations": APPLIED}, None),
    ],
)
def test_what_kueue_added_on_admission_is_not_copied(metadata, workload):
    queue = {"kueue.x-k8s.io/queue-name": "batch"}
    trial = trial_of({"executor": ADMITTED}, metadata | {"labels": queue}, workload)
    assert trial["spec"]["executor"]["nodeSelector"] == {"arch": "arm64"}
    assert "kueue" not in str(trial["spec"]) and trial["metadata"]["labels"] == queue


def test_a_selector_that_kueue_has_not_touched_is_kept():
    assert trial_of({"executor": {"nodeSelector": {"pool": "a"}}})["spec"]["executor"]["nodeSelector"] == {"pool": "a"}


@pytest.mark.parametrize(("own", "deadline"), [({}, 900), ({"activeDeadlineSeconds": 60}, 60)])
def test_the_driver_has_a_deadline_that_kubernetes_enforces(own, deadline):
    changes = {"driver": {"template": {"spec": own}}} if own else {}
    pod = trial_of(changes, most_seconds=900.5)["spec"]["driver"]["template"]["spec"]
    assert pod == {"activeDeadlineSeconds": deadline, "containers": [{"name": "spark-kubernetes-driver"}]}


def test_under_dynamic_allocation_spark_does_not_wait_a_day_for_executors():
    conf = trial_of({"dynamicAllocation": {"enabled": True, "maxExecutors": 8}})["spec"]["sparkConf"]
    assert conf["spark.scheduler.maxRegisteredResourcesWaitingTime"] == "60s"


@pytest.mark.parametrize(
    "changes",
    [
        {"mainClass": "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"},
        {"mainClass": "org.apache.spark.sql.connect.service.SparkConnectServer"},
        {"mainClass": "org.apache.hudi.utilities.streamer.HoodieStreamer", "arguments": ["--continuous"]},
        {"sparkConf": {"spark.sql.streaming.checkpointLocation": "/c"}},
    ],
)
def test_a_server_or_a_stream_is_refused_unless_the_user_says_that_it_ends(changes):
    with pytest.raises(UserError, match="runsToCompletion"):
        plan_for(merge(APPLICATION, changes))
    assert plan_for(merge(APPLICATION, changes), workload={"runsToCompletion": True}).space


def test_a_teams_default_for_streams_does_not_make_a_job_one():
    assert plan_for(merge(APPLICATION, {"sparkConf": {"spark.sql.streaming.fileSource.log.deletion": False}})).space


def test_an_init_container_that_keeps_running_counts_as_a_sidecar():
    container = {"name": "logs", "resources": {"requests": {"cpu": "1", "memory": "2Gi"}}}
    containers = [container | {"restartPolicy": "Always"}, container | {"name": "once"}]
    for executor in ({"initContainers": containers}, {"template": {"spec": {"initContainers": containers}}}):
        assert footprint(application_of(merge(APPLICATION, {"executor": executor}))).total == Resources(13, 28644)


@pytest.mark.parametrize(("limit", "mib"), [("6.5Gi", 6656), ("6.5g", 6656), ("7000m", 7000), ("8589934592", 8192)])
def test_a_memory_limit_is_read_as_kubeflow_reads_it(limit, mib):
    assert (
        footprint(application_of(merge(APPLICATION, {"executor": {"memoryLimit": limit}}))).executor.memory_limit_mib
        == mib
    )


def test_a_core_limit_under_the_request_is_named():
    assert "coreLimit" in plan_for(merge(APPLICATION, {"executor": {"coreLimit": "1200m"}})).constraint_violation({})


def test_the_initial_partitions_are_searched_where_they_override_the_shuffles():
    key = "spark.sql.adaptive.coalescePartitions.initialPartitionNum"
    plan = plan_for(merge(APPLICATION, {"sparkConf": {key: "2000"}}))
    assert key in plan.space and "spark.sql.shuffle.partitions" not in plan.space and key not in plan_for().space


@pytest.mark.parametrize(("file", "version", "value"), [("a.py", "3.5.3", "true"), ("a.jar", "3.5.3", "false")])
def test_pyspark_compresses_rdds_by_default(file, version, value):
    assert application_of({"mainApplicationFile": file, "sparkVersion": version}).value("spark.rdd.compress") == value


def test_a_pod_larger_than_any_node_names_the_remedy_unless_nodes_are_made_to_fit():
    node = {"metadata": {"labels": {}}, "status": {"allocatable": {"cpu": 1, "memory": "64Gi"}}}
    assert "checkNodes" in plan_for(capacity=Capacity([node])).constraint_violation({})
    karpenter = merge(node, {"metadata": {"labels": {"karpenter.sh/nodepool": "default"}}})
    assert not plan_for(capacity=Capacity([karpenter])).constraint_violation({})
