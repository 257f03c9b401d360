"""Apache's operator, against a real API server. The operator itself and Spark are scripted."""

import json

import pytest
import yaml

from sparktune.spark.documents import merge
from testbed import SPARKTUNE, eventually
from testbed.launchers import APACHE, APACHE_CHART, APACHE_OPERATOR, APACHE_SPEC, ApacheOperator, Submitter
from testbed.scheduler import policy_manifest
from tests.controllers.operator.test_commands import available
from tests.controllers.operator.test_policies import HOLDING, INSTANCES, changes, injecting

pytestmark = pytest.mark.usefixtures("apache_crd")
needs_source = pytest.mark.skipif(not APACHE_OPERATOR, reason="APACHE_OPERATOR_DIR is not set")
PARTITIONS = "spark.sql.shuffle.partitions"


def test_a_policy_resizes_a_run_with_its_thresholds_and_reads_one_whose_driver_is_gone(team):
    team.apply(policy_manifest(**HOLDING))
    job = ApacheOperator(team.spark, team.name)
    job.run()
    injecting(job)
    run = job.run(120)
    executors = int(run["spec"]["sparkConf"][INSTANCES])
    assert executors < 4 and set(run["spec"]["applicationTolerations"]["instanceConfig"].values()) == {executors}
    assert f"{INSTANCES}: 4 -> {executors}" in changes(run)
    job.run(20, exit_code=1)
    first, second, third = job.history()["runs"]
    assert first["fingerprint"] == second["fingerprint"] and second["status"]["seconds"] == 120
    assert (second["purpose"], third["status"]["outcome"]) == ("Deadline", "Failed")
    assert "hunter2222" not in str([job.history(), team.list("configmaps", "/api/v1")])


def test_init_makes_a_job_whose_result_a_policy_injects_and_apply_patches_in(team):
    launcher, sparktune = ApacheOperator(team.spark, team.name), team.plane.kubectl.run
    application = launcher.create(name="orders", labels={})
    written = sparktune(SPARKTUNE, "init", "-", "--safe-to-rerun", "--json", given=json.dumps(application)).stdout
    team.apply(merge(json.loads(written), {"spec": {"budget": {"steps": 2}}}))
    launched = {}

    def play_until_finished():
        for trial in team.list("sparkapplications", APACHE):
            if (name := trial["metadata"]["name"]) != "orders" and name not in launched:
                launched[name] = trial["spec"]
                launcher.play(trial, 50 if int(trial["spec"]["sparkConf"].get(PARTITIONS, 200)) < 200 else 100)
        return team.status("orders").get("verdict")

    assert eventually(play_until_finished, "the verdict") == "Improved"
    for spec in launched.values():
        assert spec["driverSpec"]["podTemplateSpec"]["spec"]["activeDeadlineSeconds"] <= 86400
        assert "instanceConfig" not in spec["applicationTolerations"]

    # The same job, submitted without any operator, gets that result from a policy.
    team.apply(policy_manifest(mode="Apply", resultOf="orders"))
    submitter = Submitter(team.spark, team.name)
    assert PARTITIONS not in submitter.run() and int(submitter.run(50)[PARTITIONS]) < 200

    patch = yaml.safe_load(team.config_map("orders-tuned")["data"]["patch.yaml"])
    applied = sparktune(SPARKTUNE, "apply", "orders", "-n", team.name, "--yes")
    assert "starts no run" in applied.stderr and "hunter2222" not in applied.stdout
    [stored] = team.list("sparkapplications", APACHE)
    assert stored["spec"] == merge(application, patch)["spec"] and PARTITIONS in stored["spec"]["sparkConf"]


def test_client_mode_is_never_launched(team):
    ApacheOperator(team.spark, team.name, spec=APACHE_SPEC | {"deploymentMode": "ClientMode"}).create(name="orders")
    reference = {"apiGroup": "spark.apache.org", "name": "orders"}
    team.tune(None, workload={"applicationRef": reference, "safeToRerun": True})
    assert "ClusterMode" in team.reason("InvalidApplication")["Stalled"]["message"] and not team.trials()


@needs_source
def test_the_trial_of_each_of_its_examples_passes_its_schema(team):
    refused = {}
    for path in sorted(APACHE_OPERATOR.glob("examples/*.yaml")):
        if "apiVersion: spark.apache.org/v1\nkind: SparkApplication" in path.read_text():
            done = team.plane.kubectl.run(SPARKTUNE, "plan", path, "--json", check=False)
            if trial := (report := json.loads(done.stdout)).get("trial"):
                team.apply(trial, "--dry-run=server", "--validate=strict")
            else:
                refused[path.stem] = report["reason"]
    assert set(refused.values()) == {"NeverEnds"} and not [name for name in refused if name in ("pi", "pi-python")], (
        refused
    )


@needs_source
def test_doctor_reads_its_chart(team):
    def state(namespace):
        done = team.plane.kubectl.run(SPARKTUNE, "doctor", "-n", namespace, "--json", check=False)
        return {each["check"]: f"{each['state']} {each['message']}" for each in json.loads(done.stdout)["checks"]}

    values = f"workloadResources.namespaces.data={{{team.name}}},workloadResources.namespaces.create=false"
    team.plane.kubectl.run("helm", "install", "spark", APACHE_CHART, "-n", team.name, "--skip-crds", "--set", values)
    available(team, team.name, "spark-kubernetes-operator")
    available(team, "sparktune", "sparktune")
    here = state(team.name)
    assert here["Apache's operator"].startswith("ok") and here["The driver's account"].startswith("ok spark ")
    assert state("default")["Apache's operator"] == "failed it does not watch default."
