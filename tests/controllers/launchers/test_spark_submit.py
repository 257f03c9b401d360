"""Policies on plain spark-submit, against a real API server with no Spark operator. One test runs the real command."""

import json
import subprocess

import javaproperties
import pytest

from sparktune.backends.local import spark_home
from testbed import SPARKTUNE, eventually
from testbed.launchers import SIZES, Submitter
from testbed.scheduler import LABELS, policy_manifest
from tests.controllers.operator.test_experience import event_log_of_a_spilling_job
from tests.controllers.operator.test_policies import HOLDING, INSTANCES, ONLY_EXECUTORS, status_of

SECRET = {"spark.hadoop.fs.s3a.secret.key": "wJalr=XU tn\\FEMIé"}


def following(team, policy=HOLDING, **options):
    team.apply(policy_manifest(**policy))
    eventually(lambda: status_of(team), "the policy")
    job = Submitter(team.spark, team.name, **options)
    probe = Submitter(team.spark, team.name, "probe", LABELS | {"probe": "yes"})
    # The API server may not have heard of the certificate yet.
    while policy.get("mode") == "Tune" and not changed(submitted := probe.submit()):
        team.kubectl("delete", "pod", submitted[0]["metadata"]["name"], "--force")
    return job


def changed(submitted):
    _, sent, stored = submitted
    return stored["data"]["spark.properties"] != sent or "annotations" in stored["metadata"]


def admissions(operator):
    return operator.count("sparktune_admission_seconds_count")


def test_tune_steps_confirms_and_promotes_and_stores_nothing_of_the_file(team, operator):
    job = following(team, {"mode": "Tune", "parameters": ONLY_EXECUTORS}, conf=SIZES | SECRET)
    runs = [job.run() for _ in range(8)]
    assert [conf[INSTANCES] for conf in runs[:7]] == list("4443343") and all(
        conf.items() >= SECRET.items() for conf in runs
    )
    history = job.history()
    assert history["progress"]["good"]["settings"] == {INSTANCES: "3"} and history["saved"] > 0
    assert [run["purpose"] for run in history["runs"][2:6]] == ["Own", "Step", "Confirmation", "Own"]
    [result] = team.plane.kubectl.get("configmaps", "-n", team.name, "-l", "sparktune.dev/policy")["items"][:1]
    assert (
        result["data"]["flags.txt"] == f"--conf {INSTANCES}=3 --num-executors 3\n"
        and "patch.yaml" not in result["data"]
    )
    assert "wJalr" not in str([history, result, team.list("events", "/api/v1"), operator.log.read_text()])

    _, sent, stored = job.submit()
    assert stored["data"]["spark.properties"].startswith(sent)
    assert f"{INSTANCES}: 4 -> " in stored["metadata"]["annotations"]["sparktune.dev/changes"]
    assert "wJalr" not in str(stored["metadata"])


def test_a_failed_step_is_not_given_to_the_next_run(team):
    job = following(team, {"mode": "Tune", "parameters": ONLY_EXECUTORS})
    for _ in range(3):
        job.run()
    assert job.run(30, 1, "java.lang.IllegalStateException: no\n")[INSTANCES] == "3"
    assert job.history()["runs"][-1]["status"]["cause"] == "JobError" and job.run()[INSTANCES] == "4"


def test_executors_are_followed_though_they_lack_the_labels_and_one_that_is_lost_counts(team):
    job = following(team)
    pod, _, _ = job.submit()
    job.set_status(pod["metadata"]["name"], "driver", 1, None)
    job.until(lambda history: history["runs"] and "driver" in history["runs"][0]["status"])
    job.add_pod("lost", {"spark-app-selector": pod["metadata"]["labels"]["spark-app-selector"]}, "executor", 1, 52)
    team.kubectl("delete", "pod", "lost")
    job.until(lambda history: history["runs"][0]["status"].get("memoryLoss") == "ExecutorHeapFull")
    assert job.finish(pod)["progress"]["need"]["ranOut"]


def test_the_webhook_is_sent_only_what_has_opted_in_and_a_run_starts_while_it_is_down(team, operator):
    job = following(team)
    job.run()
    assert job.run()[INSTANCES] != "4"
    asked = admissions(operator)
    team.kubectl("create", "configmap", "other", "--from-literal=sparktune.dev.tune=true")
    for labels in (
        {"team": "data"},
        LABELS | {"sparktune.dev/tune": "false"},
        LABELS | {"sparkoperator.k8s.io/app-name": "orders"},
        LABELS | {"spark.operator/spark-app-name": "orders"},
    ):
        assert not changed(Submitter(team.spark, team.name, labels=labels).submit())
    assert admissions(operator) == asked
    job.until(lambda history: history["seen"] == 4 and "lack the setting" in history["message"])
    operator.kill()
    try:
        submitted = job.submit()
    finally:
        operator.start()
    assert not changed(submitted)
    history = job.finish(submitted[0])
    assert (history["seen"], history["runs"][-1]["purpose"]) == (5, "Own")


def test_a_launcher_that_is_not_known_is_left_alone_and_named(team):
    job = following(team)
    job.run()
    anchor = json.loads(team.kubectl("create", "configmap", "anchor", "-o", "json"))["metadata"]
    owner = {"apiVersion": "example.org/v1", "kind": "SparkRun", "name": "anchor", "uid": anchor["uid"]}
    assert not changed(job.submit(ownerReferences=[owner]))
    eventually(lambda: "SparkRun of example.org/v1" in status_of(team)["Ready"]["message"], "the message")
    assert job.history()["seen"] == 1


def test_client_mode_gets_advice_from_its_event_log_and_is_told_why(team):
    job = following(team, {"mode": "Tune", "objective": {"minimize": "duration"}, "limits": {"memory": "64Gi"}})
    labels = {"team": "data", "spark-app-selector": "spark-1", "spark-app-name": "orders-2026-01-02"}
    url = {"name": "SPARK_DRIVER_URL", "value": "spark://CoarseGrainedScheduler@airflow-worker:7078"}
    job.add_pod("exec-1", labels, "executor", 1, None, env=[url])
    assert "client mode" in job.until(lambda history: history["state"] == "Advising")["message"]
    (folder := team.plane.folder / "event-logs" / team.name).mkdir(parents=True)
    end = json.dumps({"Event": "SparkListenerApplicationEnd", "Timestamp": 92_000}, separators=(",", ":"))
    (folder / "spark-1").write_text(f"{event_log_of_a_spilling_job(team.name, SIZES)}{end}\n")
    team.kubectl("delete", "pod", "exec-1")
    history = job.until(lambda history: history["finished"] and "ConfigMap" in history["message"])
    assert "client mode" in history["message"] and "decision" not in history and history["cost"] > 0
    advice = team.config_map(history["message"].split()[-1].rstrip("."))["data"]
    assert "spilled" in advice["why.txt"] and "--executor-memory 8192m" in advice["flags.txt"]


def test_the_real_command_gets_the_settings_that_hold_a_deadline(team, tmp_path):
    job = following(team)
    conf = {f"spark.kubernetes.driver.label.{key}": value for key, value in LABELS.items()} | SECRET
    conf |= {"spark.kubernetes.namespace": team.name, "spark.kubernetes.container.image": "spark"}
    conf["spark.kubernetes.submission.waitAppCompletion"] = "false"
    command = [spark_home() / "bin/spark-submit", "--master", f"k8s://{team.plane.url}", "--deploy-mode", "cluster"]
    command += ["--num-executors", "8", "--name", "Orders 2026-01-02", *(f"--conf={k}={v}" for k, v in conf.items())]

    def submit():
        environment = team.plane.kubectl.env | {"SPARK_LOCAL_IP": "127.0.0.1", "LC_ALL": "C.UTF-8"}
        done = subprocess.run([*command, "local:///jobs/orders.py"], env=environment, capture_output=True, text=True)
        assert not done.returncode, done.stderr[-2000:]
        selector = "spark-role=driver,!probe"
        pods = team.plane.kubectl.get("pods", "-n", team.name, "-l", selector)["items"]
        [pod] = [pod for pod in pods if pod["status"]["phase"] == "Pending"]
        [name] = [volume["configMap"]["name"] for volume in pod["spec"]["volumes"] if "configMap" in volume]
        return pod, javaproperties.loads(team.config_map(name)["data"]["spark.properties"])

    first, own = submit()
    job.finish(first)
    second, tuned = submit()
    assert (own[INSTANCES], int(tuned[INSTANCES]) < 8) == ("8", True) and tuned.items() >= SECRET.items()
    assert [run["purpose"] for run in job.finish(second)["runs"]] == ["Own", "Deadline"]


@pytest.mark.parametrize("account", [[], ["--service-account", "spark"]])
def test_doctor_knows_that_no_operator_is_needed(team, account):
    ready = json.dumps({"status": dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), 1)})
    team.plane.kubectl(
        "patch", "-n", "sparktune", "deploy/sparktune", "--subresource=status", "--type=merge", "-p", ready
    )
    done = team.plane.kubectl.run(SPARKTUNE, "doctor", "-n", team.name, "--json", *account, check=False)
    states = {each["check"]: each["state"] for each in json.loads(done.stdout)["checks"]}
    assert (states["A Spark operator"], states["spark-submit"]) == ("warning", "ok")
    assert (done.returncode, states.get("The driver's account")) == ((1, "failed") if account else (0, None))
