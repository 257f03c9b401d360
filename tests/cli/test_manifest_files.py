"""Tests `plan`, `init` and `tune` on files with several objects, and on Airflow templates."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from sparktune.cli.main import app
from testbed import ROOT

SPEC = {
    "type": "Python",
    "mode": "cluster",
    "image": "spark:4.0.4",
    "sparkVersion": "4.0.4",
    "mainApplicationFile": "local:///jobs/orders.py",
    "driver": {"cores": 1, "memory": "1g"},
    "executor": {"instances": 3, "cores": 2, "memory": "2g"},
}


def application(name, instances=3, namespace=None, **spec):
    metadata = {key: value for key, value in (("name", name), ("namespace", namespace)) if value}
    own = SPEC | {"executor": SPEC["executor"] | {"instances": instances}} | spec
    return {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": metadata, "spec": own}


def job(name, refers_to, namespace=None, **spec):
    return {
        "apiVersion": "sparktune.dev/v1alpha1",
        "kind": "SparkTuningJob",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"workload": {"applicationRef": {"name": refers_to}, "safeToRerun": True}} | spec,
    }


@pytest.fixture
def run(tmp_path):
    def run(command, content, *flags):
        path = tmp_path / "Daily_Orders.yaml"
        path.write_text(content if isinstance(content, str) else yaml.safe_dump_all(content))
        return json.loads(
            CliRunner().invoke(app, [command, str(path), "--json", *flags], catch_exceptions=False).stdout
        )

    return run


def executors(plan):
    return plan["trial"]["spec"]["executor"]["instances"]


def test_several_applications_are_named_and_one_can_be_chosen(run):
    file = [{"kind": "List", "items": [application("orders"), None, application("refunds", 5)]}]
    for command in ("plan", "init"):
        assert all(word in run(command, file)["error"] for word in ("orders, refunds", "--name"))
        assert "orders, refunds" in run(command, file, "--name", "other")["error"]
    assert executors(run("plan", file, "--name", "refunds")) == 5
    assert run("init", file, "--name", "refunds")["spec"]["workload"]["applicationRef"]["name"] == "refunds"


def test_several_jobs_are_named_and_one_can_be_chosen(run):
    file = [job("a", "orders"), job("b", "refunds", suspend=True), application("orders"), application("refunds", 5)]
    for command in ("plan", "tune"):
        assert all(word in run(command, file)["error"] for word in ("a, b", "--name"))
    assert [executors(run("plan", file, "--name", name)) for name in ("a", "b", "refunds")] == [3, 5, 5]
    assert run("tune", file, "--name", "b")["reason"] == "Suspended"


def test_namesakes_are_told_apart_by_namespace_or_kind(run):
    file = [application("orders", 3, "test"), application("orders", 5, "live")]
    assert "test/orders, live/orders" in run("plan", file, "--name", "orders")["error"]
    assert executors(run("plan", file, "--name", "live/orders")) == 5
    assert executors(run("plan", [job("a", "orders", "live"), *file])) == 5
    scheduled = application("orders", 7)
    scheduled |= {"kind": "ScheduledSparkApplication", "spec": {"template": scheduled["spec"]}}
    assert executors(run("plan", [application("orders"), scheduled], "--name", "ScheduledSparkApplication/orders")) == 7


def test_airflows_template_plans_as_the_application_that_airflow_submits(run):
    sized = {"cpu": {"request": 2, "limit": 3}, "memory": {"limit": "7Gi"}, "gpu": {"name": None, "quantity": 0}}
    inner = application("orders", executor={"instances": 3, "container_resources": sized}, labels={"team": "shop"})
    inner["spec"]["driver"] = {"container_resources": {"cpu": {"request": None}, "memory": {"limit": "1400m"}}}
    inner["apiGroup"], inner["version"] = inner.pop("apiVersion").split("/")
    pods = {"node_selector": {"pool": "spark"}, "env_vars": {"TZ": "UTC"}, "from_env_secret": ["db"], "volumes": []}
    shared = {
        "nodeSelector": {"pool": "spark"},
        "env": [{"name": "TZ", "value": "UTC"}],
        "envFrom": [{"secretRef": {"name": "db"}}],
        "labels": {"team": "shop"},
    }
    executor = {"instances": 3, "cores": 2, "coreLimit": "3", "memory": "5120m"}
    submitted = application("orders", driver={"memory": "1000m"} | shared, executor=executor | shared)
    for command in ("plan", "init"):
        assert "error" not in (expected := run(command, [submitted]))
        assert run(command, [{"spark": inner, "kubernetes": pods}]) == expected


def test_a_bad_airflow_template_is_refused(run):
    spark = application("a", driver={"container_resources": {"memory": {"limit": "lots"}}})
    assert "container_resources" in run("plan", [{"spark": spark}])["error"]


@pytest.mark.parametrize("file", [[{"spark": application(None)}], [application(None)]], ids=["wrapped", "bare"])
def test_an_application_that_airflow_would_name_needs_no_name(run, file):
    assert run("plan", file)["trial"]["metadata"]["name"].startswith("daily-orders-")
    assert executors(run("plan", [job("a", "orders"), *file])) == 3
    written = run("init", file, "--name", "orders")
    assert (written["metadata"]["name"], written["spec"]["workload"]["template"]) == ("orders", SPEC)
    assert executors(run("plan", [written])) == 3


def test_a_broken_manifest_is_not_taken_for_a_conf_file(run):
    text = yaml.safe_dump(application("orders", sparkConf={"spark.note": "NOTE"})).replace("NOTE", "a: [b")
    assert "not valid YAML: line" in run("plan", text)["error"]


def test_whole_numbers_may_have_a_point(run):
    assert run("plan", [application("orders", 3.0)]) == run("plan", [application("orders")])
    assert executors(run("plan", [application("orders")], "--set", "spark.executor.instances=2.0")) == 2


def test_the_hibench_example_is_for_a_supported_spark_and_mounts_nothing(run):
    text = (ROOT / "manifests/hibench-jar.yaml").read_text()
    spec = run("plan", text)["trial"]["spec"]
    assert spec["sparkVersion"] == "3.5.10" and "volumes" not in spec
    assert [entry["name"] for entry in yaml.safe_load(text)["spec"]["workload"]["template"]["driver"]["env"]] == [
        "SPARKBENCH_PROPERTIES_FILES"
    ]


@pytest.mark.parametrize("kind", ["sparktuningjob", "SparkTuningJob.", None])
def test_a_job_with_a_misspelt_kind_is_not_passed_over(run, kind):
    assert "SparkTuningJob" in run("plan", [job("a", "orders") | {"kind": kind}, application("orders")])["error"]
